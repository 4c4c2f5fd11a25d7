"""A joint's speed limit, and which actions are the target positions of which state values."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fastwam.data.episodes import PREVIOUS
from fastwam.data.rotations import FORMATS
from fastwam.data.stats import Stats
from fastwam.data.transforms import (
    RelativeJoints,
    RelativePose,
    RotationFormat,
    WrapAngles,
    build_transforms,
)
from fastwam.policies.layout import Layout

Place = tuple[str, int]  # a key, and a dimension of it

_NO_POSITION = re.compile(r"(?<!le)(?<!swi)(?<!tra)vel|delta|effort|torque|force|wrench", re.I)
_LEAST_OVERLAP = 0.5  # of two ranges, as a share of their union


@dataclass(frozen=True)
class SpeedLimit:
    """Of one dimension of an action.

    Attributes:
        speed: The most that it may change from one step to the next.
        position: The state value that it is the target of, if it is one.
        sag: How far the target lies from that position at rest, as under a load.
        lag: How many steps the position trails a moving target by.
        is_rotation: It may flip its sign or wrap around, and the values between are other
            rotations, so it can have no limit.
        is_missing: It needs a limit, but its checkpoint is older than speed limits.
        is_read: Whether the policy reads the position. If not, callers may give a placeholder for
            it, so no action is moved towards it.
    """

    speed: float = math.inf
    position: Place | None = None
    sag: float = 0.0
    lag: float = 0.0
    is_rotation: bool = False
    is_missing: bool = False
    is_read: bool = True

    @property
    def max_offset(self) -> float:
        """How far a chunk's first action may lie from the position."""
        return self.sag + self.speed * (1 + self.lag)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"speed": self.speed if math.isfinite(self.speed) else None}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SpeedLimit":
        position = stored["position"] and tuple(stored["position"])
        return cls(**{**stored, "speed": stored["speed"] or math.inf, "position": position})


def places(sizes: Mapping[str, int]) -> list[Place]:
    return [(key, index) for key, size in sizes.items() for index in range(size)]


def name_of(place: Place, names: Mapping[str, list[str]]) -> str | None:
    key, index = place
    return names[key][index] if key in names else None


def may_be_position(place: Place, names: Mapping[str, list[str]]) -> bool:
    """Say whether its key and its name allow that, as `qvel` and `x.vel` do not."""
    return not _NO_POSITION.search(f"{place[0]} {name_of(place, names)}")


def position_candidates(layout: Layout) -> list[Place]:
    """Return the state values that may be a joint's measured position."""
    measured = {k: n for k, n in layout.state.items() if not k.startswith((PREVIOUS, "action"))}
    return [place for place in places(measured) if may_be_position(place, layout.names)]


def unread_places(layout: Layout) -> set[Place]:
    """Return the state values that neither the network nor a transform reads."""
    return set(places(layout.state)[layout.state_dims :]) - set(_relative_places(layout).values())


def rotation_places(layout: Layout) -> set[Place]:
    """Return the dimensions of an action that the transforms treat as rotations."""
    origins = {key: places({key: size}) for key, size in layout.action.items()}
    found: set[Place] = set()
    for each in build_transforms(layout.transforms):
        if not isinstance(each, RelativePose | RotationFormat | WrapAngles):
            continue
        own = origins[str(each.key or next(iter(origins)))]
        if isinstance(each, WrapAngles):
            found.update(own if each.dims is None else (own[dim] for dim in each.dims))
        elif isinstance(each, RelativePose):
            found.update(own[each.start + 3 :][: FORMATS[each.rotation].size])
        else:
            span = slice(each.start, each.start + FORMATS[each.source].size)
            found.update(own[span])
            own[span] = [own[each.start]] * FORMATS[each.target].size  # later dimensions move
    return found


def unmeasured_limits(layout: Layout, stats: Stats | None, has_env: bool) -> tuple[SpeedLimit, ...]:
    """Return what a checkpoint without speed limits tells of its joints.

    An action is taken for a target position if it was trained relative to a state value, or if
    the state value with its name, or else in its place, has much the same range.
    """
    candidates, rotations = position_candidates(layout), rotation_places(layout)
    relative, unread = _relative_places(layout), unread_places(layout)
    limits = []
    for joint in places(layout.action):
        name, size = name_of(joint, layout.names), layout.action[joint[0]]
        named = [x for x in candidates if name and name_of(x, layout.names) == name]
        aligned = [x for x in candidates if x[1] == joint[1] and layout.state[x[0]] == size]
        alike = (x for x in named or aligned if _ranges_overlap(stats or {}, joint, x))
        position = relative.get(joint) or next(alike, None)
        if position is None or joint in rotations or not may_be_position(joint, layout.names):
            limits.append(SpeedLimit(is_rotation=joint in rotations))
        else:
            limits.append(
                SpeedLimit(
                    position=position, is_missing=not has_env, is_read=position not in unread
                )
            )
    return tuple(limits)


def _relative_places(layout: Layout) -> dict[Place, Place]:
    pairs: dict[Place, Place] = {}
    for each in build_transforms(layout.transforms):
        if isinstance(each, RotationFormat):
            break  # it renumbers the dimensions
        if isinstance(each, RelativeJoints | RelativePose):
            key = str(each.key or next(iter(layout.action)))
            state_key = str(each.state_key or next(iter(layout.state)))
            if isinstance(each, RelativePose):
                dims = [(each.start + axis, each.state_start + axis) for axis in range(3)]
            else:
                own = range(layout.action[key]) if each.dims is None else each.dims
                dims = list(zip(own, each.state_dims or own, strict=True))
            pairs |= {(key, dim): (state_key, state_dim) for dim, state_dim in dims}
    return pairs


def _ranges_overlap(stats: Stats, joint: Place, state: Place) -> bool:
    ends = []
    for side, (key, index) in (("action", joint), ("state", state)):
        own = stats.get(side, {}).get(key, {})
        if not {"global_min", "global_max"} <= own.keys() or index >= len(own["global_min"]):
            return False
        ends.append([float(own[end][index]) for end in ("global_min", "global_max")])
    lows, highs = np.transpose(ends)
    return bool(highs.min() - lows.max() > _LEAST_OVERLAP * (highs.max() - lows.min()))

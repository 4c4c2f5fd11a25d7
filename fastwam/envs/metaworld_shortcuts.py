"""Cheaper ways to the same numbers, for the parts of Meta-World's step that outweigh its physics.

Each is set on one simulator, so upstream's own envs in the same process stay as they are. The
rewards are 50 functions of upstream's that call its helpers by their global names, so each
simulator gets copies that find ours. Without them, a step of pick-place takes 1.6 times as long.
"""

import math
from collections.abc import Callable
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

_LONG_TAIL_SCALE = math.sqrt(1 / 0.1 - 1)  # the reward is 0.1 at one margin from its bounds


def take_shortcuts(sim: Any) -> None:
    from metaworld.utils import reward_utils

    sim._get_curr_obs_combined_no_goal = partial(_read_scene, sim)
    sim.touching_object = partial(_is_pinched, sim)
    sim.set_xyz_action = partial(_move_hand, sim)
    rewards = {**vars(reward_utils), "tolerance": partial(_tolerance, reward_utils.tolerance)}
    stand_ins = {"Rotation": _Rotation, "reward_utils": SimpleNamespace(**rewards)}
    for name in ("_get_quat_objects", "compute_reward", "_gripper_caging_reward"):
        old = getattr(type(sim), name)
        names = old.__globals__ | stand_ins
        new = FunctionType(old.__code__, names, name, old.__defaults__, old.__closure__)
        setattr(sim, name, partial(new, sim))


class _Rotation:
    """`Rotation.from_matrix(m).as_quat()`, less SciPy's checks, which take most of its time."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._rows = matrix.tolist()

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "_Rotation":
        return cls(matrix)

    def as_quat(self) -> np.ndarray:
        """Markley's (2008) method: the row of 4 q q' with the largest diagonal, normalised."""
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = self._rows
        trace = xx + yy + zz
        rows = (
            (1 - trace + 2 * xx, yx + xy, zx + xz, zy - yz),
            (xy + yx, 1 - trace + 2 * yy, zy + yz, xz - zx),
            (xz + zx, yz + zy, 1 - trace + 2 * zz, yx - xy),
            (zy - yz, xz - zx, yx - xy, 1 + trace),
        )
        sizes = [xx, yy, zz, trace]
        x, y, z, w = row = rows[sizes.index(max(sizes))]
        length = math.sqrt(x * x + y * y + z * z + w * w)
        return np.array([value / length for value in row])


def _tolerance(upstream: Callable[..., float], x: Any, *args: Any, **settings: Any) -> float:
    """Compute the usual case, a long tail at one number, without making arrays."""
    if not args and settings.keys() == {"bounds", "margin", "sigmoid"}:
        (low, high), margin = settings["bounds"], settings["margin"]
        if (
            settings["sigmoid"] == "long_tail"
            and isinstance(x, float)
            and low <= high
            and margin > 0
        ):
            scaled = float(max(low - x, x - high, 0.0) / margin) * _LONG_TAIL_SCALE
            return 1 / (scaled * scaled + 1)
    return upstream(x, *args, **settings)


def _move_hand(sim: Any, action: np.ndarray) -> None:
    """`MetaWorldEnv` has clipped the action already."""
    target = sim.data.mocap_pos + action * sim.action_scale
    sim.data.mocap_pos = np.minimum(np.maximum(target, sim.mocap_low), sim.mocap_high)
    sim.data.mocap_quat[:] = (1, 0, 1, 0)


def _read_scene(sim: Any) -> np.ndarray:
    """Return the hand's position, the gripper's opening and two objects' poses."""
    scene = np.zeros(18)
    scene[:3] = sim.get_endeff_pos()
    gap = sim.data.body("rightclaw").xpos - sim.data.body("leftclaw").xpos
    scene[3] = min(math.sqrt(gap.dot(gap)) / 0.1, 1.0)
    positions = np.reshape(sim._get_pos_objects(), (-1, 3))
    poses = scene[4:].reshape(2, 7)[: len(positions)]
    poses[:, :3], poses[:, 3:] = positions, np.reshape(sim._get_quat_objects(), (-1, 4))
    return scene


def _is_pinched(sim: Any, geom: int) -> bool:
    """Say whether both pads press on `geom`, without making a Python object of each contact."""
    data = sim.data
    contacts = list(zip(data.contact.geom.tolist(), data.contact.efc_address.tolist(), strict=True))
    return all(
        sum(data.efc_force[row] for pair, row in contacts if pad in pair and geom in pair) > 0
        for pad in (data.geom("leftpad_geom").id, data.geom("rightpad_geom").id)
    )

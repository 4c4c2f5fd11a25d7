"""What a column's name says of it: whether it is an action, an observation or bookkeeping."""

import re
from collections.abc import Collection
from itertools import combinations

_SIDE_BY_STEM = {
    "action": "action",
    "actions": "action",
    "observation": "state",
    "state": "state",
    "states": "state",
}
_RECORDER = re.compile(r".*time_?stamp.*|(.*\.)?time(_[mun]?s)?|.*(_is_pad|pad_mask)")
_PROGRESS = re.compile(
    r"index|.*demo_(start|end)_pose|(.*\.)?("
    r"(time_?)?steps?|(episode|frame|step)_(id|idx|index)|stage|(capture|receive)_time"
    r"|rewards?|returns?|discount|dones?|timeouts|terminals?|(termin|trunc)at(ed|ions)"
    r"|(is_)?success(es)?|is_(first|last|terminal))"
)
_EARLIER = {"last", "past", "prev", "previous"}
_JOINT_SPACE, _TASK_SPACE = {"joint", "joints", "qpos"}, {"cartesian", "ee", "eef", "end", "tcp"}
_CHANGE = {"delta", "rel", "relative", "vel", "velocity"}
_VALUE = {"abs", "absolute", "pos", "pose", "position", "positions"}


def side_of(column: str) -> str | None:
    """Return `action` or `state` for a LeRobot or openpi column, or None, as for `timestamp`."""
    return _SIDE_BY_STEM.get(column.partition(".")[0])


def observations(keys: Collection[str]) -> list[str]:
    """Return the keys that a robot can sense while it acts.

    A policy that is shown the recording's clock, its outcome, the next state or a copy of the
    action learns to read that, scores well on held-out data, and cannot be run.
    """

    def is_sensed(key: str) -> bool:
        words, name = _words(key), key.lower()
        is_target = words & {"action", "actions"} and not words & _EARLIER
        present = re.sub(r"\bnext[._]", "", key)
        is_future = present != key and present in keys
        return not (
            is_target or is_future or _RECORDER.fullmatch(name) or _PROGRESS.fullmatch(name)
        )

    return list(filter(is_sensed, keys))


def commands(columns: Collection[str]) -> list[str]:
    """Return the columns that the robot was sent. LeRobot sends `action`, whatever else it has."""
    whole = [name for name in ("action", "actions") if name in columns]
    parts = [name for name in columns if side_of(name) == "action"]
    return whole[:1] or [name for name in parts if not _RECORDER.fullmatch(name.lower())]


def rival_commands(columns: Collection[str]) -> tuple[str, str] | None:
    """Return two columns that move one part of a robot, as its joints and its hand's pose do."""
    forms = _JOINT_SPACE | _TASK_SPACE | _CHANGE | _VALUE | {"action", "actions"}
    for pair in combinations(columns, 2):
        first, second = map(_words, pair)
        spaces = {(bool(x & _JOINT_SPACE), bool(x & _TASK_SPACE)) for x in (first, second)}
        differ = bool(first & _CHANGE) != bool(second & _CHANGE)
        if first - forms == second - forms and (differ or spaces == {(True, False), (False, True)}):
            return pair
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", name.lower()))

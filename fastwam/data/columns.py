"""Which of a LeRobot or openpi data set's columns are actions, and which are state."""

_SIDE_BY_STEM = {
    "action": "action",
    "actions": "action",
    "observation": "state",
    "state": "state",
    "states": "state",
}


def side_of(column: str) -> str | None:
    """Return `action`, `state`, or None for bookkeeping such as `timestamp`."""
    return _SIDE_BY_STEM.get(column.partition(".")[0])

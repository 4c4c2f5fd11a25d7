"""Finds the actions that are target positions, and measures how fast the demonstrations move them.

The limits leave room for every step of the demonstrations, so they change only an action that is
unlike any of those.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastwam.data.episodes import Arrays, Episode
from fastwam.policies.layout import Layout
from fastwam.policies.speed import (
    Place,
    SpeedLimit,
    may_be_position,
    name_of,
    places,
    position_candidates,
    rotation_places,
    unread_places,
)

_HEADROOM = 1.5  # times the largest step
_LEAST_SPEED = 0.1  # of the median joint's, so that one that never moved can still be brought home
_MOST_COMPARED = 20_000  # steps
# The most that a target may differ from its position, as a share of the target's own deviation. It
# is less where neither a name nor the order of the joints suggests the pair.
_EXPECTED_ERROR, _UNEXPECTED_ERROR = 0.8, 0.5
# For a joint that hardly moves, these shares of the others' deviation take the place of its own.
_STILL_NOISE, _STILL_SAG = 0.05, 0.2
_AT_REST, _NEARLY_ALL = 0.1, 0.999  # quantiles of the steps' sizes, and of the tracking errors
_USUAL_STEP, _LEAST_JUMP = 0.9, 10  # a quantile of the steps' sizes, and a multiple of that


def measure_speed_limits(
    episodes: Sequence[Episode], layout: Layout, inherited: Sequence[SpeedLimit] = ()
) -> tuple[SpeedLimit, ...]:
    """Return a limit for each dimension of an action. None is tighter than the `inherited` one."""
    joints, rotations = places(layout.action), rotation_places(layout)
    parents = dict(zip(joints, inherited, strict=False))
    positions = {joint: limit.position for joint, limit in parents.items() if limit.position}
    positions |= _find_positions(episodes, layout)
    angles = {places(layout.state)[index] for index in layout.angles}
    rotations |= {j for j, place in positions.items() if place in angles or _flips(episodes, j)}
    positions = {joint: place for joint, place in positions.items() if joint not in rotations}
    motions = {joint: _motion(episodes, joint, place) for joint, place in positions.items()}
    speeds = {joint: _HEADROOM * float(steps.max()) for joint, (steps, _) in motions.items()}
    moving = [speed for speed in speeds.values() if speed]

    limits = {joint: parents.get(joint, SpeedLimit()) for joint in joints}
    limits |= dict.fromkeys(rotations, SpeedLimit(is_rotation=True))
    for joint, (steps, errors) in motions.items() if moving else ():
        speed = max(speeds[joint], _LEAST_SPEED * float(np.median(moving)))
        sag = float(np.median(errors[steps <= np.quantile(steps, _AT_REST)]))
        error = float(np.quantile(errors, _NEARLY_ALL))
        if (old := limits[joint]).position and np.isfinite(old.speed):
            speed, error = max(speed, old.speed), max(error, old.max_offset - old.speed)
        lag, is_read = max(error - sag, 0.0) / speed, positions[joint] not in unread_places(layout)
        limits[joint] = SpeedLimit(speed, positions[joint], sag, lag, is_read=is_read)
    return tuple(limits.values())


def _flips(episodes: Sequence[Episode], joint: Place) -> bool:
    """Say whether it ever jumps to its negative or by a whole turn, as rotations do.

    A gripper may do that too, but it is at rest otherwise.
    """
    targets = [episode.action[joint[0]][:, joint[1]] for episode in episodes]
    before, after = (np.concatenate([x[part] for x in targets]) for part in np.s_[:-1, 1:])
    steps = np.abs(after - before)
    misses = np.abs([after + before, steps - math.tau, steps - 360]).min(0)
    if not steps.size or not (usual := np.quantile(np.minimum(steps, misses), _USUAL_STEP)):
        return False
    return bool(((steps > _LEAST_JUMP * usual) & (misses < _LEAST_JUMP / 3 * usual)).any())


def _motion(episodes: Sequence[Episode], joint: Place, position: Place) -> tuple[np.ndarray, ...]:
    """Return each step's size, and the position's distance from the stretch that it covers."""
    steps, errors = [], []
    for episode in episodes:
        target = episode.action[joint[0]][:, joint[1]]
        measured = episode.state[position[0]][:, position[1]]
        # Nothing was commanded before the first step, so that one counts as the second does.
        before = np.r_[2 * target[0] - target[:2][-1], target[:-1]]
        steps.append(np.abs(target - before))
        ends = np.minimum(before, target), np.maximum(before, target)
        errors.append(np.abs(measured - measured.clip(*ends)))
    return np.concatenate(steps), np.concatenate(errors)


def _find_positions(episodes: Sequence[Episode], layout: Layout) -> dict[Place, Place]:
    """Pair each action with the state value that follows it. A delta or a velocity has none."""
    names, candidates = layout.names, position_candidates(layout)
    joints = [joint for joint in places(layout.action) if may_be_position(joint, names)]
    if not joints or not candidates:
        return {}
    actions = _columns([episode.action for episode in episodes], joints)
    states = _columns([episode.state for episode in episodes], candidates)
    # Both are (joints, candidates): the mean of their difference, and its deviation.
    offset = np.abs(actions.mean(0)[:, None] - states.mean(0))
    noise = np.stack([(column[:, None] - states).std(0) for column in actions.T])
    deviation = actions.std(0)[:, None]
    error = np.hypot(offset, noise) / np.where(deviation > 0, deviation, np.nan)

    own, theirs = ([name_of(x, names) for x in side] for side in (joints, candidates))
    is_named = np.array([[bool(name) and name == other for other in theirs] for name in own])
    in_order = _in_order(joints, candidates, error)
    is_expected = np.where(is_named.any(1, keepdims=True), is_named, in_order)
    follows = is_expected & (error < _EXPECTED_ERROR)
    if follows.any():
        usual = np.median(deviation[follows.any(1)])
        is_steady = noise < np.maximum(deviation * _EXPECTED_ERROR, _STILL_NOISE * usual)
        follows |= is_expected & is_steady & (offset < _STILL_SAG * usual)
    follows |= ~follows.any(1, keepdims=True) & (error < _UNEXPECTED_ERROR)
    nearest = np.where(follows, np.hypot(offset, noise), np.inf).argmin(1)
    return {joints[j]: candidates[nearest[j]] for j in np.flatnonzero(follows.any(1))}


def _in_order(joints: list[Place], candidates: list[Place], error: np.ndarray) -> np.ndarray:
    """Mark the run of state values that best matches each action key, if most of it does."""
    marks = np.zeros(error.shape, bool)
    gain = np.nan_to_num(_EXPECTED_ERROR - error).clip(min=0)
    for key in dict(joints):
        rows = np.flatnonzero([joint[0] == key for joint in joints])
        shifts = range(1 - len(rows), len(candidates))
        shift = max(shifts, key=gain[rows].trace)
        moving = np.isfinite(error[rows, 0]).sum()
        if 2 * (gain[rows] > 0).trace(shift) >= max(moving, 1):
            marks[rows] = np.eye(len(rows), len(candidates), shift, bool)
    return marks


def _columns(episodes: Sequence[Arrays], chosen: Sequence[Place]) -> np.ndarray:
    pooled = {key: np.concatenate([each[key] for each in episodes]) for key in dict(chosen)}
    stride = len(next(iter(pooled.values()))) // _MOST_COMPARED + 1
    return np.stack([pooled[key][::stride, index] for key, index in chosen], 1, dtype=np.float64)

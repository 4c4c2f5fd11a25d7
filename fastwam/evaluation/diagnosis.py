"""Says in plain words, from held-out episodes, whether a policy is worth a try on the robot."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.policies.policy import Policy

_MOST_CHUNKS = 400
_USES_CAMERA = 1.1  # times the error, with frames from other episodes
_SETS_OFF = 0.3  # of the distance that the person covers
_CLOSES = 0.5  # of the times that the person does
_GRIPPER = re.compile(r"grip|jaw|claw", re.IGNORECASE)


class Check(NamedTuple):
    name: str
    passed: bool
    text: str


def diagnose(held_out: HeldOutEvaluator, policy: Policy) -> list[Check]:
    steps = held_out.steps
    rows = np.setdiff1d(steps.spaced(_MOST_CHUNKS), steps.starts)
    truth = held_out.true_chunks(rows)
    error = np.abs(held_out.predict(policy, rows, True) - truth).mean()
    still = np.abs(held_out.true_chunks(rows - 1)[:, :1] - truth).mean()
    verb = "beats" if error < still else "is no better than"
    text = f"It {verb} repeating the last action: its error is {error:.3g}, against {still:.3g}."
    return [
        Check("baseline", bool(error < still), text),
        *_cameras(held_out, policy, rows, error),
        *_start(held_out, policy),
        *_grippers(held_out, policy),
    ]


def describe_checks(checks: list[Check]) -> str:
    lines = [f"  {'ok  ' if check.passed else 'POOR'}  {check.text}" for check in checks]
    return "\n".join(["On held-out episodes:", *lines])


def _cameras(
    held_out: HeldOutEvaluator, policy: Policy, rows: np.ndarray, error: float
) -> Iterator[Check]:
    """The other frames are from the same moment of the next episode, so the scene differs."""
    steps, truth = held_out.steps, held_out.true_chunks(rows)
    owners, lengths = steps.owners(rows), np.array([e.length for e in steps.episodes])
    others = (owners + 1) % len(lengths)
    progress = (rows - steps.starts[owners]) / lengths[owners] + 0.5 * (len(lengths) == 1)
    elsewhere = steps.starts[others] + (progress % 1 * lengths[others]).astype(int)
    errors = {
        camera: np.abs(held_out.predict(policy, rows, True, {camera: elsewhere}) - truth).mean()
        for camera in policy.spec.cameras
    }
    looks = bool(max(errors.values(), default=0.0) > _USES_CAMERA * error)  # one camera is enough
    for camera, swapped in errors.items():
        verb = "uses" if swapped > _USES_CAMERA * error else "hardly uses"
        other = "episode" if len(lengths) > 1 else "moment"
        change = f"frames from another {other} change its error from {error:.3g} to {swapped:.3g}"
        yield Check(camera, looks, f"It {verb} {camera}: {change}.")


def _start(held_out: HeldOutEvaluator, policy: Policy) -> Iterator[Check]:
    """At an episode's first step, the policy's history shows no motion to go on with."""
    rows = held_out.steps.starts
    truth, ours = held_out.true_chunks(rows), held_out.predict(policy, rows, True)
    theirs, own = (x[:, -1] - truth[:, 0] for x in (truth, ours))
    if distance := np.square(theirs).sum():
        share = float((own * theirs).sum() / distance)
        verb = "sets off" if share > _SETS_OFF else "may never set off"
        way = f"its first chunk goes {max(share, 0):.0%} as far along the way as the person's"
        yield Check("start", share > _SETS_OFF, f"It {verb} from the start pose: {way}.")


def _grippers(held_out: HeldOutEvaluator, policy: Policy) -> Iterator[Check]:
    """Look half a chunk before each time that the person's gripper crosses its middle."""
    steps, spec = held_out.steps, policy.spec
    actions = held_out.true_chunks(np.arange(len(steps)))[:, 0]
    for joint, name in ((i, x) for i, x in enumerate(spec.joints) if _GRIPPER.search(x)):
        middle = np.quantile(actions[:, joint], [0.02, 0.98]).mean()
        side = actions[:, joint] > middle
        crossings = np.setdiff1d(np.flatnonzero(np.diff(side)) + 1, steps.starts)[:_MOST_CHUNKS]
        if not crossings.size:
            continue
        rows = np.maximum(crossings - spec.horizon // 2, steps.starts[steps.owners(crossings)])
        planned = held_out.predict(policy, rows, True)[..., joint] > middle
        count = int(((planned[:, 0] == side[rows]) & (planned[:, -1] == side[crossings])).sum())
        text = f"{name} closes or opens when the person's did, {count} times of {len(crossings)}."
        yield Check(name, count > _CLOSES * len(crossings), text)

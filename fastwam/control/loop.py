"""Drives a robot at a fixed rate."""

import time
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from .connections import Ask, Spec
from .planner import Planner


class Robot(Protocol):
    def observe(self) -> Mapping[str, Any]:
        """Return each of the spec's inputs, or the joints and the cameras by LeRobot's names."""

    def act(self, action: np.ndarray, /) -> object: ...

    def hold(self) -> object:
        """Stay still: keep the last target if actions are positions, or else command zero."""


class Pacer:
    """Keeps a loop to `rate` steps a second. After a stall, it does not race to catch up."""

    def __init__(self, rate: float) -> None:
        self._period, self._tick = 1 / rate, time.monotonic()

    def wait(self) -> None:
        self._tick = max(self._tick + self._period, time.monotonic())
        time.sleep(max(self._tick - time.monotonic(), 0))


def control(
    robot: Robot,
    spec: Spec,
    ask: Ask,
    rate: float,
    steps: int,
    lead: int,
    check_cameras: bool = True,
) -> int:
    """Take so many steps, and return for how many of them the robot had to hold still.

    However it ends, the robot is told to hold. `Planner` explains the other arguments.
    """
    planner, pacer, held = Planner(spec, ask, rate, lead, check_cameras), Pacer(rate), 0
    try:
        for _ in range(steps):
            if (action := planner.step(robot.observe(), patience=0.5 / rate)) is None:
                robot.hold()
                held += 1
            else:
                robot.act(action)
            pacer.wait()
    finally:
        robot.hold()
    planner.close()
    return held

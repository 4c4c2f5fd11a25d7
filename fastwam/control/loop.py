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
    planner, held, tick = Planner(spec, ask, rate, lead, check_cameras), 0, time.monotonic()
    try:
        for _ in range(steps):
            if (action := planner.step(robot.observe(), patience=0.5 / rate)) is None:
                robot.hold()
                held += 1
            else:
                robot.act(action)
            tick = max(tick + 1 / rate, time.monotonic())  # after a stall, do not race to catch up
            time.sleep(max(tick - time.monotonic(), 0))
    finally:
        robot.hold()
    planner.close()
    return held

"""Takes a robot's readings for a policy, and stops the robot where a sensor has failed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .connections import Observation, Spec

_BLACK = 12  # of 255, which a covered lens or a dead sensor stays below
_BLACK_SHARE = 0.999  # of the pixels, as a few may be stuck
_MOVED = 0.05  # of a joint's range in training


class Sensors:
    """Checks one episode's readings.

    A real camera never gives the same bytes twice. A simulated one does while nothing moves, so a
    camera counts as frozen only once the joints have moved.

    Args:
        patience: The steps for which a camera may repeat its frame. None checks no camera.
    """

    def __init__(self, spec: Spec, patience: int | None) -> None:
        self._inputs, self._patience = spec.get("inputs", {}), patience
        self._cameras = spec.get("cameras", ()) if patience is not None else ()
        self._since: dict[str, tuple[int, Observation]] = {}  # each camera's last new frame
        self._step = 0

    def read(self, readings: Mapping[str, Any]) -> Observation:
        """Return a copy, as a driver may write its next readings into the same arrays."""
        seen = {name: np.array(x) for name, x in self._as_inputs(readings).items()}
        for name, reading in seen.items():
            if reading.dtype.kind == "f" and not np.isfinite(reading).all():
                raise ValueError(f"The robot's {name} holds a NaN or an infinity.")
        for camera in (camera for camera in self._cameras if camera in seen):
            self._check(camera, seen)
        self._step += 1
        return seen

    def _as_inputs(self, readings: Mapping[str, Any]) -> dict[str, Any]:
        """LeRobot's robots give each joint under its own name, and a camera under a short one."""
        given = dict(readings)
        for name, facts in ((k, x) for k, x in self._inputs.items() if k not in readings):
            if "names" in facts and all(joint in readings for joint in facts["names"]):
                given[name] = np.array([given.pop(joint) for joint in facts["names"]], np.float32)
            elif facts.get("dtype") == "uint8" and (short := name.rpartition(".")[2]) in readings:
                given[name] = given.pop(short)
        return given

    def _check(self, camera: str, seen: Observation) -> None:
        frame = seen[camera]
        if frame.dtype == np.uint8 and (frame[::4, ::4] < _BLACK).mean() > _BLACK_SHARE:
            raise ValueError(f"The camera {camera} gives a black frame.")
        step, then = self._since.setdefault(camera, (self._step, seen))
        if not np.array_equal(then[camera], frame):
            self._since[camera] = self._step, seen
        elif self._step - step > (self._patience or 0) and self._has_moved(then, seen):
            raise ValueError(f"The camera {camera} has frozen: its frame stays as the robot moves.")

    def _has_moved(self, then: Observation, now: Observation) -> bool:
        for name, facts in self._inputs.items():
            if "low" in facts and name in now:
                ranges = np.subtract(facts["high"], facts["low"])
                if (np.abs(now[name] - then[name]) > _MOVED * ranges)[ranges > 0].any():
                    return True
        return False

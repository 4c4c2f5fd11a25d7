"""Turns a policy's chunks, which take time to come, into one command for each step."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from .blending import blend
from .connections import EPISODE_START, Ask, Observation, Spec
from .sensors import Sensors

_MOST_LATE_ANSWERS = 3  # in a row
_FROZEN_SECONDS = 0.5


class Planner:
    """Plans one episode.

    Action i of a chunk is meant for i steps after its observation, so those that are past when the
    answer comes are dropped. The rest fade in from the chunk before.

    Args:
        rate: Steps a second.
        lead: The steps that an answer may take. The next chunk is asked for so long before this one
            runs out.
        check_cameras: Raise where a camera is black or frozen.
        executor: Runs the requests, by default on a thread. A simulator's can count its own time.
    """

    def __init__(
        self,
        spec: Spec,
        ask: Ask,
        rate: float,
        lead: int,
        check_cameras: bool = True,
        executor: Executor | None = None,
    ) -> None:
        self._spec, self._ask, self._rate, self._lead = spec, ask, rate, lead
        self._sensors = Sensors(spec, round(_FROZEN_SECONDS * rate) if check_cameras else None)
        limits = spec.get("action", {})
        # Where there is no limit, these hold a NaN, which fmax and fmin pass over.
        self._limits = [
            np.array(limits.get(key, np.nan), float) for key in ("low", "high", "speed")
        ]
        self._history: deque[Observation] = deque(maxlen=spec["history"])
        self._plan = np.empty((0, 0))  # from this step on
        self._pool = executor or ThreadPoolExecutor(1)
        self._request: Future[np.ndarray] | None = None
        self._last: np.ndarray | None = None  # command
        self._step = self._asked_at = self._ask_at = self._late_answers = 0

    def step(self, readings: Mapping[str, Any], patience: float) -> np.ndarray | None:
        """Return this step's command, or None if none comes within `patience` seconds."""
        seen = self._previous_actions() | self._sensors.read(readings)
        history = self._history
        history.extend([seen] * (1 if history else self._spec["history"]))
        if self._request is None and self._step >= self._ask_at:
            stacked = {name: np.stack([each[name] for each in history]) for name in seen}
            start = {} if self._step else {EPISODE_START: np.array(True)}
            self._request = self._pool.submit(
                self._ask, (stacked if len(history) > 1 else seen) | start
            )
            self._asked_at = self._step
        if self._request and wait([self._request], 0 if len(self._plan) else patience).done:
            chunk, self._request = np.array(self._request.result()), None
            self._take(chunk)
        due, self._plan, self._step = self._plan[:1], self._plan[1:], self._step + 1
        if not len(due):
            return None
        self._last = self._within_limits(due[0])
        return self._last.copy()

    def close(self) -> None:
        """Wait for the answer that is under way, so that the next episode's is its own."""
        self._pool.shutdown()

    def _take(self, chunk: np.ndarray) -> None:
        """A chunk may be too short to last until the next answer, as one action from RL is.

        If it came within `lead` steps, its last action stands for as long again as it took.
        """
        if not np.isfinite(chunk).all():
            raise ValueError("The policy gave an action that is NaN or infinite.")
        delay = self._step - self._asked_at
        length = max(len(chunk), 2 * delay + 1) if delay <= self._lead else len(chunk)
        fresh = chunk[np.arange(delay, length).clip(max=len(chunk) - 1)]
        is_position = np.isfinite(self._limits[2]) & (len(chunk) > 1)
        self._plan = blend(self._plan, fresh, is_position, self._rate)
        self._ask_at = self._asked_at + min(self._spec["execute"], len(chunk) - self._lead)
        self._last = chunk[0] if self._last is None else self._last  # it lies near the robot
        self._late_answers = 0 if len(fresh) else self._late_answers + 1
        if self._late_answers == _MOST_LATE_ANSWERS:
            raise TimeoutError(
                f"The answers are too slow: they take {delay / self._rate:.3g} s, and every action "
                "is past by then. Allow a longer latency to take late actions."
            )

    def _within_limits(self, action: np.ndarray) -> np.ndarray:
        """Keep to the speed limit between chunks. The policy does not know the last command."""
        (low, high, speed), last = self._limits, self._last
        if last is None or not np.isfinite(speed).any():
            return action
        lowest = np.fmax(np.minimum(low, last), last - speed)
        highest = np.fmin(np.maximum(high, last), last + speed)
        return np.asarray(np.fmin(np.fmax(action, lowest), highest), action.dtype)

    def _previous_actions(self) -> Observation:
        """Return the inputs that hold the last command, where the spec has a first one for them."""
        firsts = {k: x["first"] for k, x in self._spec.get("inputs", {}).items() if "first" in x}
        if self._last is None or not firsts:
            return {name: np.array(first, np.float32) for name, first in firsts.items()}
        ends = np.cumsum([len(first) for first in firsts.values()])[:-1]
        return dict(zip(firsts, np.split(self._last, ends), strict=True))

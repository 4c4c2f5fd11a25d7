"""Settings that change during training. SB3 calls each with the progress that remains, 1 to 0."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.errors import InputError, require_number

Schedule = Callable[[float], float]


@dataclass(frozen=True)
class LinearSchedule:
    """`start` until `start_fraction` of training is done, `end` from `end_fraction` on."""

    start: float
    end: float
    start_fraction: float = 0.0
    end_fraction: float = 1.0

    def __post_init__(self) -> None:
        require_number("start", self.start)
        require_number("end", self.end)
        require_number("start_fraction", self.start_fraction, 0.0, 1.0)
        require_number("end_fraction", self.end_fraction, self.start_fraction, 1.0)

    def __call__(self, progress_remaining: float) -> float:
        done = 1.0 - progress_remaining
        if done >= self.end_fraction:
            return float(self.end)
        if done <= self.start_fraction:
            return float(self.start)
        share = (done - self.start_fraction) / (self.end_fraction - self.start_fraction)
        return self.start + share * (self.end - self.start)


@dataclass(eq=False)
class AdaptiveSchedule:
    """A value that each evaluation raises or lowers, according to one of its metrics.

    Args:
        metric: `success_final`, `success_any`, `return_mean`, or a `MetricWrapper`'s metric.
        incr_threshold: Above this, the value is multiplied by `incr_factor`.
        decr_threshold: Below this, by `decr_factor`. None means minus `incr_threshold`.
        invert: Swap the two factors.
        initial_value: Where the value starts. It stays from `min_value` to `max_value`.
    """

    metric: str
    incr_threshold: float
    decr_threshold: float | None = None
    invert: bool = False
    initial_value: float = 1.0
    min_value: float = 1e-10
    max_value: float = 1e10
    incr_factor: float = 1.4
    decr_factor: float = 0.7
    value: float = field(init=False)

    def __post_init__(self) -> None:
        require_number("incr_threshold", self.incr_threshold)
        if self.decr_threshold is None:
            self.decr_threshold = -self.incr_threshold
        if self.decr_threshold > self.incr_threshold:
            raise InputError(
                f"decr_threshold ({self.decr_threshold}) exceeds "
                f"incr_threshold ({self.incr_threshold})."
            )
        require_number("initial_value", self.initial_value, self.min_value, self.max_value)
        require_number("incr_factor", self.incr_factor, least=0.0)
        require_number("decr_factor", self.decr_factor, least=0.0)
        self.value = float(self.initial_value)

    def adapt(self, x: float) -> None:
        """Respond to a new value of the metric."""
        up, down = self.incr_factor, self.decr_factor
        if self.invert:
            up, down = down, up
        if x > self.incr_threshold:
            self.value *= up
        elif x < (-math.inf if self.decr_threshold is None else self.decr_threshold):
            self.value *= down
        self.value = float(min(max(self.value, self.min_value), self.max_value))

    def __call__(self, progress_remaining: float = 1.0) -> float:
        return self.value


@dataclass
class ScheduledSetting:
    """A setting that SB3 does not schedule itself, such as the noise's scale."""

    name: str
    schedule: Schedule
    apply: Callable[[float], object]
    value: float | None = None


class ScheduleCallback(BaseCallback):
    """Keeps each setting at its schedule's value, and logs it as `schedule/<name>`."""

    def __init__(self, settings: Sequence[ScheduledSetting]) -> None:
        super().__init__()
        self._settings = settings

    def _on_training_start(self) -> None:
        self._drive()

    def _on_step(self) -> bool:
        self._drive()
        return True

    def _drive(self) -> None:
        remaining = 1.0 - self.num_timesteps / self.model._total_timesteps
        for setting in self._settings:
            value = setting.schedule(remaining)
            if value != setting.value:
                setting.apply(value)
                setting.value = value
            self.logger.record(f"schedule/{setting.name}", value)

"""Wrappers that measure each step, for evaluation to aggregate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastwam.envs.types import Env, Info, Reset, Step, Wrapper, layers_of
from fastwam.envs.wrappers import ActionRepeat
from fastwam.errors import InputError, suggest

REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "std": np.std,
    "sum": np.sum,
}
RAW = "raw"


class MetricWrapper(Wrapper, ABC):
    """Base class: declare `AGGREGATIONS` and implement `metrics`.

    Attributes:
        AGGREGATIONS: Each metric's name, with one or more of min, max, mean, std, sum and raw.
        metric_aggregations: The same for this wrapper and all those inside it.
        info: The `info` of the step being measured.
    """

    AGGREGATIONS: Mapping[str, str | Sequence[str]] = {}

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.info: Info = {}
        self.metric_aggregations: dict[str, list[str]] = {}
        if env.has_wrapper_attr("metric_aggregations"):
            self.metric_aggregations.update(env.get_wrapper_attr("metric_aggregations"))
        for name, declared in self.AGGREGATIONS.items():
            if name in self.metric_aggregations:
                raise InputError(f"Two wrappers of one env declare the metric {name}.")
            kinds = [declared] if isinstance(declared, str) else list(declared)
            for kind in kinds:
                if kind != RAW and kind not in REDUCTIONS:
                    hint = suggest(kind, [*REDUCTIONS, RAW])
                    raise InputError(f"The metric {name} has no aggregation {kind}. {hint}")
            self.metric_aggregations[name] = kinds

    @abstractmethod
    def metrics(self, action: Any, obs: Any, reward: float, done: bool) -> Mapping[str, Any]:
        """Measure the step that `action` just caused. None or NaN means no value this time."""

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.info = info
        values = self.metrics(action, obs, float(reward), terminated or truncated)
        info = {**info, "metrics": {**info.get("metrics", {}), **values}}
        return obs, reward, terminated, truncated, info


class ActionSize(MetricWrapper):
    """`action_size`: the action's Euclidean norm."""

    AGGREGATIONS = {"action_size": ("mean", "max")}

    def metrics(self, action: Any, obs: Any, reward: float, done: bool) -> Mapping[str, Any]:
        return {"action_size": float(np.linalg.norm(action))}


class ActionSmoothness(MetricWrapper):
    """`action_change`: the distance from the episode's previous action. Lower is smoother."""

    AGGREGATIONS = {"action_change": ("mean", "max")}
    _previous: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._previous = None
        return self.env.reset(seed=seed, options=options)

    def metrics(self, action: Any, obs: Any, reward: float, done: bool) -> Mapping[str, Any]:
        previous, self._previous = self._previous, np.array(action, dtype=np.float64)
        change = None if previous is None else float(np.linalg.norm(self._previous - previous))
        return {"action_change": change}


class InfoMetric(MetricWrapper):
    """Makes a metric of each of `keys` in the env's `info`, at every step of a repeated action.

    Args:
        optional: Those of `keys` that a whole episode may lack. Any other is then refused.
    """

    def __init__(
        self,
        env: Env,
        keys: Sequence[str],
        aggregations: str | Sequence[str] = "mean",
        optional: Sequence[str] | None = None,
    ) -> None:
        if isinstance(keys, str) or not keys:
            raise InputError(f"keys must be a list of the env's info keys, but is {keys!r}.")
        self.AGGREGATIONS, self._optional = dict.fromkeys(keys, aggregations), optional or ()
        super().__init__(env)
        for layer in layers_of(env):
            if isinstance(layer, ActionRepeat):
                layer.metric_keys += keys

    def metrics(self, action: Any, obs: Any, reward: float, done: bool) -> Mapping[str, Any]:
        given = (key for key in self.AGGREGATIONS if key in self.info or key in self._optional)
        return {key: self.info.get(key) for key in given}

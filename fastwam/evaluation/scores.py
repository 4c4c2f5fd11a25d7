"""From episodes to numbers: means, 95% intervals, and the metrics' aggregations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from fastwam.envs.metrics import REDUCTIONS
from fastwam.errors import FastwamError
from fastwam.evaluation.runner import Rollout
from fastwam.intervals import student_interval, wilson_interval

SUCCESS_FIELDS = ("success_any", "success_final")
SCORE_FIELDS = ("return_mean", "reward_max_mean", *SUCCESS_FIELDS)


@dataclass(frozen=True)
class Evaluation:
    """The episodes of one evaluation."""

    rollouts: Sequence[Rollout]

    def __post_init__(self) -> None:
        for rollout in self.rollouts:
            if not math.isfinite(rollout.total_reward):
                raise FastwamError(
                    f"A reward is NaN or infinite in the episode with seed {rollout.seed}."
                )

    @property
    def has_success(self) -> bool:
        return any(rollout.success_any is not None for rollout in self.rollouts)

    def columns(self) -> dict[str, list[float]]:
        """Return each episode's value of each score. Success is absent without a signal."""
        columns = {"return_mean": [rollout.total_reward for rollout in self.rollouts]}
        columns["reward_max_mean"] = [rollout.max_reward for rollout in self.rollouts]
        for name in SUCCESS_FIELDS if self.has_success else ():
            columns[name] = [float(bool(getattr(rollout, name))) for rollout in self.rollouts]
        return columns

    def scores(self) -> dict[str, float]:
        return {name: float(np.mean(values)) for name, values in self.columns().items()}

    def task_scores(self) -> dict[str, dict[str, float]]:
        """Return each task's scores, if there are several. They have equally many episodes."""
        tasks: dict[str, list[Rollout]] = {}
        for rollout in self.rollouts:
            tasks.setdefault(str(rollout.task), []).append(rollout)
        return {name: Evaluation(own).scores() for name, own in tasks.items() if len(tasks) > 1}

    def intervals(self) -> dict[str, tuple[float, float] | None]:
        """Return each score's 95% interval: Wilson's for success, and Student's for the rest."""
        columns = self.columns().items()
        shares = {k: wilson_interval(fmean(x), len(x)) for k, x in columns if k in SUCCESS_FIELDS}
        return {name: shares.get(name) or student_interval(values) for name, values in columns}

    def metric_values(self, name: str) -> np.ndarray:
        """Return a metric at every step of every episode, leaving out None and NaN."""
        values = [v for rollout in self.rollouts for v in rollout.metrics.get(name, ())]
        array = np.array([value for value in values if value is not None], dtype=np.float64)
        return array[~np.isnan(array).all(axis=tuple(range(1, array.ndim)))]

    def aggregate(self, declared: Mapping[str, Sequence[str]]) -> dict[str, dict[str, float]]:
        """Apply each metric's declared aggregations, where it has a value and they are finite."""
        results: dict[str, dict[str, float]] = {}
        for name, kinds in declared.items():
            values = self.metric_values(name).ravel()
            values = values[~np.isnan(values)]
            for kind in kinds if values.size else ():
                if kind in REDUCTIONS and math.isfinite(result := REDUCTIONS[kind](values)):
                    results.setdefault(name, {})[kind] = float(result)
        return results


def describe_scores(scores: Mapping[str, Any]) -> str:
    """Put scores in one short line."""
    if "return_mean" not in scores:
        ours, held = (scores["metrics"][name]["mean"] for name in ("action_error", "repeat_error"))
        nearest = scores["metrics"]["action_error"].get("nearest")
        closest = "" if nearest is None else f", nearest sample {nearest:.4g}"
        return f"held-out action error {ours:.4g}{closest} (repeating the last action: {held:.4g})"
    text = f"return {scores['return_mean']:.1f}"
    if "success_final" in scores:
        return (
            f"success {scores['success_final']:.0%} (any step {scores['success_any']:.0%}), {text}"
        )
    return text


def describe_tasks(scores: Mapping[str, Any]) -> str:
    """Give each task a line, to follow the line of their mean."""
    tasks = scores.get("tasks", {})
    width = max(map(len, tasks), default=0)
    return "".join(f"\n    {name:{width}}  {describe_scores(own)}" for name, own in tasks.items())

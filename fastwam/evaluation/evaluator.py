"""Scores a policy on the same seeded episodes each time, and says whether it solves the task."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fastwam.envs.curriculum import final_success
from fastwam.envs.metrics import RAW
from fastwam.envs.reward_signal import no_success
from fastwam.envs.types import Info
from fastwam.errors import InputError, suggest
from fastwam.evaluation.runner import EpisodeRunner, Rollout, declared_aggregations
from fastwam.evaluation.scores import SCORE_FIELDS, SUCCESS_FIELDS, Evaluation
from fastwam.evaluation.stopping import SuccessTest
from fastwam.policies.policy import Predictor
from fastwam.runs.seeds import first_evaluation_seed

_ALIASES = {"success": "success_final", "return": "return_mean"}
_RECENT_EPISODES = 5

Rank = tuple[bool, float, float]
WORST: Rank = (False, -math.inf, -math.inf)


@runtime_checkable
class MetricSchedule(Protocol):
    """A schedule that follows a metric, such as `AdaptiveSchedule`."""

    metric: str
    value: float

    def adapt(self, x: float) -> None: ...


@dataclass(frozen=True)
class EvalResult:
    """What one evaluation found.

    Attributes:
        scores: Those of `SCORE_FIELDS`, where there is an env.
        metrics: As `{metric: {aggregation: value}}`.
        extras: Further scalars for the logger, by their full names.
        tasks: Each one's scores, where there are several. `scores` is then their mean.
    """

    scores: dict[str, float]
    metrics: dict[str, dict[str, float]]
    solved: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    tasks: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def rank(self) -> Rank:
        """Orders evaluations. A confirmed one is the best, since more episodes speak for it."""
        if not self.scores:
            error = self.metrics["action_error"]
            return False, 0.0, -error.get("nearest", error["mean"])
        return self.solved, self.scores.get("success_final", 0.0), self.scores["return_mean"]

    def record(self) -> dict[str, Any]:
        """Return it as `evaluations.jsonl` has it."""
        return {**self.scores, "metrics": self.metrics} | (
            {"tasks": self.tasks} if self.tasks else {}
        )

    def scalars(self) -> dict[str, float]:
        named = {f"{name}/{k}": x for name, kinds in self.metrics.items() for k, x in kinds.items()}
        own = {f"eval_{k}/{task}": x for task, of in self.tasks.items() for k, x in of.items()}
        return {f"eval/{name}": x for name, x in (self.scores | named).items()} | own | self.extras


class Evaluator:
    """Plays `episodes` to score a policy, and has a `SuccessTest` on others say if it is solved.

    Without `confirm_episodes`, the scored episodes decide that.

    Args:
        runners: One for each task. Every task must be solved.
        raw_folder: Receives a `.npy` for each `raw` metric at each evaluation.

    Attributes:
        schedules: Those that each evaluation adapts, by name.
        needs_success: The setting, if any, that cannot do without a success signal.
    """

    def __init__(
        self,
        runners: Sequence[EpisodeRunner],
        seed: int,
        episodes: int,
        stop_at: float | None,
        confirm_episodes: int,
        raw_folder: Path | None,
    ) -> None:
        self.runners, self.stop_at, self._raw_folder = runners, stop_at, raw_folder
        self._first_seed, self._episodes = first_evaluation_seed(seed), episodes
        self._test = None
        if stop_at and confirm_episodes:
            self._test = SuccessTest(stop_at, confirm_episodes, self._first_seed + episodes)
        self._recent: deque[bool] = deque(maxlen=_RECENT_EPISODES)  # training's successes
        self.aggregations = declared_aggregations(runners[0].envs)
        self.schedules: Mapping[str, MetricSchedule] = {}
        self.needs_success: str | None = None

    def follow(self, schedules: Mapping[str, MetricSchedule]) -> None:
        """Adapt `schedules` from now on, or refuse one whose metric is unknown."""
        self.schedules = schedules
        for name, schedule in schedules.items():
            metric = _ALIASES.get(schedule.metric, schedule.metric)
            problem = f"The schedule of {name} watches {metric}"
            if metric not in (known := [*SCORE_FIELDS, *self.aggregations]):
                hint = suggest(metric, known)
                raise InputError(f"{problem}, which evaluation does not give. {hint}")
            if metric in SUCCESS_FIELDS:
                self.needs_success = problem

    def check_metrics(self, policy: Predictor) -> None:
        """Play one episode of each task if that can show a missing metric before training does."""
        for runner in self.runners if self.aggregations or self.needs_success else ():
            self._require_success([*runner.play(policy, self._first_seed, 1)])

    def _require_success(self, rollouts: Sequence[Rollout]) -> None:
        if self.needs_success and not Evaluation(rollouts).has_success:
            raise no_success(self.needs_success, rollouts[0].task or "the env")

    def state_dict(self) -> dict[str, Any]:
        test = {} if self._test is None else self._test.state_dict()
        return {**test, "recent": list(self._recent)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._recent.extend(state.get("recent", ()))
        if self._test is not None and "tries" in state:
            self._test.load_state_dict(state)

    def note_training_step(self, dones: np.ndarray, infos: Sequence[Info]) -> None:
        outcomes = (final_success(infos[env]) for env in np.flatnonzero(dones).tolist())
        self._recent.extend(bool(success) for success in outcomes if success is not None)

    def is_promising(self) -> bool:
        """Say whether a check is worth its time: one of the last training episodes succeeded."""
        return self.stop_at is not None and any(self._recent)

    def evaluate(
        self, policy: Predictor, step: int, only_if_solved: bool, is_last: bool = False
    ) -> EvalResult | None:
        """With `only_if_solved`, this is a check, which gives None unless the task is solved."""
        if only_if_solved and self._test is not None and not self._passes(policy, step):
            return None
        scored = (runner.play(policy, self._first_seed, self._episodes) for runner in self.runners)
        evaluation = Evaluation([rollout for rollouts in scored for rollout in rollouts])
        scores, tasks = evaluation.scores(), evaluation.task_scores()
        if self.stop_at is None or not evaluation.has_success:
            solved = False
        elif self._test is None:
            solved = all(
                x["success_final"] >= self.stop_at - 1e-9 for x in [scores, *tasks.values()]
            )
        else:
            if is_last:
                self._test.stop_waiting()
            is_near = scores["success_final"] >= self.stop_at / 2
            solved = only_if_solved or (is_near and self._passes(policy, step))
        if only_if_solved and not solved:
            return None
        if self.schedules:
            self._require_success(evaluation.rollouts)
        self._save_raw_metrics(evaluation, step)
        extras = {"eval/length_mean": float(np.mean([r.length for r in evaluation.rollouts]))}
        extras |= self._adapt_schedules(evaluation)
        return EvalResult(scores, evaluation.aggregate(self.aggregations), solved, extras, tasks)

    def _passes(self, policy: Predictor, step: int) -> bool:
        def play(runner: EpisodeRunner, seed: int, alone: bool) -> list[Rollout]:
            return list(runner.play(policy, seed, 1 if alone else runner.batch_size))

        assert self._test is not None
        return self._test.passes([partial(play, runner) for runner in self.runners], step)

    def _save_raw_metrics(self, evaluation: Evaluation, step: int) -> None:
        for name, kinds in self.aggregations.items():
            if RAW in kinds and self._raw_folder is not None:
                self._raw_folder.mkdir(parents=True, exist_ok=True)
                file = f"{name.replace('/', '_')}_{step:09d}.npy"
                np.save(self._raw_folder / file, evaluation.metric_values(name))

    def _adapt_schedules(self, evaluation: Evaluation) -> dict[str, float]:
        means = evaluation.aggregate(dict.fromkeys(self.aggregations, ("mean",)))
        watched = {name: result["mean"] for name, result in means.items()} | evaluation.scores()
        for schedule in self.schedules.values():
            if (value := watched.get(_ALIASES.get(schedule.metric, schedule.metric))) is not None:
                schedule.adapt(value)
        return {f"schedule/{name}": schedule.value for name, schedule in self.schedules.items()}


def crosses(start: int, end: int, period: int) -> bool:
    """Say whether a multiple of `period` lies after `start`, up to `end`. 0 has none."""
    return period > 0 and end // period > start // period

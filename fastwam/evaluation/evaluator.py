"""Scores a policy on the same seeded episodes each time, and says whether it solves the task."""

import math
from collections import Counter
from collections.abc import Mapping, Reversible
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from fastwam.envs.metrics import RAW
from fastwam.errors import InputError, suggest
from fastwam.evaluation.player import Player, Rollout
from fastwam.evaluation.scores import SCORE_FIELDS, SUCCESS_FIELDS, Evaluation
from fastwam.policies.policy import Predictor
from fastwam.runs.seeds import first_evaluation_seed

_ALIASES = {"success": "success_final", "return": "return_mean"}
_RECENT_EPISODES = 5

Rank = tuple[bool, float, float]
WORST: Rank = (False, -math.inf, -math.inf)


@runtime_checkable
class Watcher(Protocol):
    """A schedule that follows a metric, such as `AdaptiveSchedule`."""

    metric: str
    value: float

    def adapt(self, x: float) -> None: ...


@dataclass(frozen=True)
class Verdict:
    """What one evaluation found.

    Attributes:
        scores: Those of `SCORE_FIELDS`, where there is an env.
        metrics: As `{metric: {aggregation: value}}`.
        extras: Further scalars for the logger, by their full names.
    """

    scores: dict[str, float]
    metrics: dict[str, dict[str, float]]
    solved: bool = False
    extras: dict[str, float] = field(default_factory=dict)

    @property
    def rank(self) -> Rank:
        """Orders evaluations. A confirmed one is the best, since more episodes speak for it."""
        if not self.scores:
            return False, 0.0, -self.metrics["action_error"]["mean"]
        return self.solved, self.scores.get("success_final", 0.0), self.scores["return_mean"]

    def scalars(self) -> dict[str, float]:
        named = {f"{name}/{k}": x for name, kinds in self.metrics.items() for k, x in kinds.items()}
        return {f"eval/{name}": x for name, x in (self.scores | named).items()} | self.extras


class Evaluator:
    """Plays `episodes` to score a policy, and `confirm_episodes` more to call it solved.

    Args:
        raw_folder: Receives a `.npy` for each `raw` metric at each evaluation.

    Attributes:
        schedules: Those that each evaluation adapts, by name.
    """

    def __init__(
        self,
        player: Player,
        seed: int,
        episodes: int,
        stop_at: float | None,
        confirm_episodes: int,
        raw_folder: Path | None,
    ) -> None:
        self.player, self.stop_at, self._raw_folder = player, stop_at, raw_folder
        first, wave = first_evaluation_seed(seed), player.envs.num_envs
        self._scored = range(first, first + episodes, wave)  # each wave's first seed
        self._confirming = range(self._scored.stop, self._scored.stop + confirm_episodes, wave)
        self._played: dict[int, list[Rollout]] = {}
        self._failures: Counter[int] = Counter()  # so far, by seed
        self._rests_until = 0  # the step before which a failed confirmation is not tried again
        self.aggregations = declared_aggregations(player.envs)
        self.schedules: Mapping[str, Watcher] = {}

    def watch(self, schedules: Mapping[str, Watcher], policy: Predictor) -> None:
        """Adapt `schedules` from now on, or refuse one whose metric will never come."""
        self.schedules = schedules
        for name, schedule in schedules.items():
            metric = _ALIASES.get(schedule.metric, schedule.metric)
            problem = f"The schedule of {name} watches {metric}"
            if metric not in (known := [*SCORE_FIELDS, *self.aggregations]):
                hint = suggest(metric, known)
                raise InputError(f"{problem}, which evaluation does not give. {hint}")
            trial = self.player.play(policy, self._scored.start, 1)
            if metric in SUCCESS_FIELDS and not Evaluation([*trial]).has_success:
                raise InputError(f"{problem}, but the env has no success signal.")

    def state_dict(self) -> dict[str, Any]:
        return {"failures": dict(self._failures), "rests_until": self._rests_until}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._failures, self._rests_until = Counter(state["failures"]), state["rests_until"]

    def is_promising(self, training_successes: Reversible[Any] | None) -> bool:
        """Say whether a check is worth its time: one of the last training episodes succeeded."""
        recent = islice(reversed(training_successes or ()), _RECENT_EPISODES)
        return self.stop_at is not None and any(recent)

    def evaluate(
        self, policy: Predictor, step: int, only_if_solved: bool, is_last: bool = False
    ) -> Verdict | None:
        """With `only_if_solved`, this is a check, which gives None as soon as it cannot pass."""
        self._played = {}
        if is_last:
            self._rests_until = 0
        if only_if_solved and not self._confirm(policy, step):
            return None
        waves = [self._wave(policy, seed, self._scored.stop) for seed in self._scored]
        evaluation = Evaluation([rollout for wave in waves for rollout in wave])
        self._save_raw_metrics(evaluation, step)
        extras = {"eval/length_mean": float(np.mean([r.length for r in evaluation.rollouts]))}
        extras |= self._adapt_schedules(evaluation)
        metrics = evaluation.aggregate(self.aggregations)
        return Verdict(evaluation.scores(), metrics, self._confirm(policy, step), extras)

    def _wave(self, policy: Predictor, seed: int, end: int) -> list[Rollout]:
        """Play an episode on each env, with the seeds from `seed` up, once in an evaluation."""
        if seed not in self._played:
            episodes = min(self.player.envs.num_envs, end - seed)
            self._played[seed] = list(self.player.play(policy, seed, episodes))
            self._failures[seed] += sum(not played.success_final for played in self._played[seed])
        return self._played[seed]

    def _confirm(self, policy: Predictor, step: int) -> bool:
        """Say whether the task is solved. A failure costs steps, and as many pass before the next.

        A policy that is nearly there fails late, so trying each time would outweigh training.
        """
        if step < self._rests_until:
            return False
        known = set(self._played)
        if self._is_solved(policy):
            return True
        fresh = (wave for seed, wave in self._played.items() if seed not in known)
        self._rests_until = step + sum(rollout.length for wave in fresh for rollout in wave)
        return False

    def _is_solved(self, policy: Predictor) -> bool:
        """Say whether the scored episodes reach `stop_at`, and the confirming ones do too.

        A few episodes cannot tell 80% from 95%. This gives up as soon as too many have failed, and
        gets there sooner by playing earlier failures first.
        """
        if self.stop_at is None:
            return False
        groups = (self._scored, self._confirming)
        allowed = {g: math.floor((1 - self.stop_at) * (g.stop - g.start) + 1e-9) for g in groups}
        waves = [(seed, group) for group in groups for seed in group]
        waves.sort(key=lambda wave: (wave[0] not in self._played, -self._failures[wave[0]]))
        for seed, group in waves:
            rollouts = self._wave(policy, seed, group.stop)
            allowed[group] -= sum(not rollout.success_final for rollout in rollouts)
            if allowed[group] < 0:
                return False
        return Evaluation([r for wave in self._played.values() for r in wave]).has_success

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


def declared_aggregations(envs: VecEnv) -> dict[str, list[str]]:
    """Return what the `MetricWrapper`s inside `envs` declare."""
    if not envs.has_attr("metric_aggregations"):
        return {}
    declared: dict[str, list[str]] = envs.get_attr("metric_aggregations", 0)[0]
    return declared

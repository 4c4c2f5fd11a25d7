"""Evaluation during training."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from fastwam.envs.metrics import RAW
from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.types import Env
from fastwam.errors import InputError, require_count, suggest
from fastwam.evaluation.policy import Policy, Predictor
from fastwam.evaluation.rollouts import MAX_EPISODE_STEPS, Player, Rollout
from fastwam.evaluation.scores import SCORE_FIELDS, SUCCESS_FIELDS, Evaluation
from fastwam.runs.seeds import first_evaluation_seed

_ALIASES = {"success": "success_final", "return": "return_mean"}
_RECENT_EPISODES = 5  # of training, one of which must have succeeded for a check to be worth it


@runtime_checkable
class Watcher(Protocol):
    """A schedule that follows a metric, such as `AdaptiveSchedule`."""

    metric: str
    value: float

    def adapt(self, x: float) -> None: ...


class EvalMetricCallback(EvalCallback):
    """An `EvalCallback` that plays the same seeded episodes each time, and aggregates metrics.

    The positional arguments are SB3's, with three differences. `eval_freq` counts agent steps,
    however many envs train. `log_path` receives a `.npy` for each `raw` metric at each evaluation.
    The best model is ranked by final-step success, then return, and is saved with its
    `vecnormalize.pkl`.

    Args:
        seed: Decides the episodes.
        schedules: Adaptive schedules by name. Those that the model holds, as its learning rate or
            clip range, are found anyway, and so are the copies that SB3's `load` makes of them.
        stop_at: Stop training once final-step success reaches this.
        confirm_episodes: Before stopping, reach `stop_at` on this many further episodes too.
        evaluate_at_end: Also evaluate after the last update.
        max_episode_steps: Where an episode is cut off if the env has no time limit.
        check_freq: Agent steps between checks for `stop_at`, or 0 for none between evaluations. A
            check is made only while training episodes succeed, ends as soon as it cannot pass, and
            counts as an evaluation only if it does.

    Attributes:
        scores: Of the latest evaluation: `return_mean`, `success_any` and `success_final`.
        metrics: Its aggregations, as `{metric: {aggregation: value}}`.
        solved: Whether it reached `stop_at`, and confirmed it.
    """

    def __init__(
        self,
        eval_env: Env | VecEnv,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10_000,
        log_path: str | Path | None = None,
        best_model_save_path: str | Path | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 0,
        warn: bool = True,
        *,
        seed: int = 0,
        schedules: Mapping[str, Watcher] | None = None,
        stop_at: float | None = None,
        confirm_episodes: int = 0,
        evaluate_at_end: bool = False,
        max_episode_steps: int = MAX_EPISODE_STEPS,
        check_freq: int = 0,
    ) -> None:
        require_count("n_eval_episodes", n_eval_episodes)
        super().__init__(
            eval_env if isinstance(eval_env, VecEnv) else EpisodeMonitor(eval_env),
            callback_on_new_best,
            callback_after_eval,
            n_eval_episodes,
            eval_freq,
            deterministic=deterministic,
            verbose=verbose,
            warn=warn,
        )
        # The policy normalises with the training env's statistics, so the episodes stay raw.
        normalized = unwrap_vec_normalize(self.eval_env)
        raw_envs = self.eval_env if normalized is None else normalized.venv
        self._player = Player(raw_envs, deterministic, max_episode_steps, render)
        self._raw_folder = None if log_path is None else Path(log_path)
        self._best_folder = None if best_model_save_path is None else Path(best_model_save_path)
        first, wave = first_evaluation_seed(seed), raw_envs.num_envs
        self._scored = range(first, first + n_eval_episodes, wave)  # each wave's first seed
        self._confirming = range(self._scored.stop, self._scored.stop + confirm_episodes, wave)
        self._played: dict[int, list[Rollout]] = {}
        self._given_schedules = dict(schedules or {})
        self._stop_at = stop_at
        self._check_freq = check_freq
        self._failures: Counter[int] = Counter()  # so far, by seed
        self._evaluate_at_end = evaluate_at_end
        self.aggregations = declared_aggregations(raw_envs)
        self.scores: dict[str, float] = {}
        self.metrics: dict[str, dict[str, float]] = {}
        self.solved = False
        self.last_step = -1
        self.best_rank = (False, -math.inf, -math.inf)
        self.seconds = 0.0

    def _init_callback(self) -> None:
        self._schedules = dict(self._given_schedules)
        for name, value in vars(self.model).items():
            while hasattr(value, "value_schedule"):  # SB3's FloatSchedule, once more per load
                value = value.value_schedule
            if isinstance(value, Watcher) and all(value is not s for s in self._schedules.values()):
                self._schedules[f"model.{name}" if name in self._schedules else name] = value
        for name, schedule in self._schedules.items():
            self._check_metric(name, _ALIASES.get(schedule.metric, schedule.metric))
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def _check_metric(self, setting: str, metric: str) -> None:
        problem = f"The schedule of {setting} watches {metric}"
        if metric not in (known := [*SCORE_FIELDS, *self.aggregations]):
            raise InputError(f"{problem}, which evaluation does not give. {suggest(metric, known)}")
        if metric in SUCCESS_FIELDS and not self._has_success():
            raise InputError(f"{problem}, but the env has no success signal.")

    def is_due_within(self, steps: int) -> bool:
        """Say whether episodes are to be played in the model's next `steps` agent steps."""
        start = self.model.num_timesteps
        return self._is_scored(start, steps) or self._is_checked(start, steps)

    def _is_scored(self, start: int, steps: int) -> bool:
        return self.eval_freq > 0 and crosses(start, steps, self.eval_freq)

    def _is_checked(self, start: int, steps: int) -> bool:
        if self._stop_at is None or self.eval_freq <= 0 or self._check_freq <= 0:
            return False
        recent = islice(reversed(self.model.ep_success_buffer or ()), _RECENT_EPISODES)
        return crosses(start, steps, self._check_freq) and any(recent)

    def _on_step(self) -> bool:
        if self._evaluate_at_end and self.num_timesteps >= self.model._total_timesteps:
            return True  # one more update is coming
        stretch = (self.num_timesteps - self.model.n_envs, self.model.n_envs)
        if self._is_scored(*stretch):
            return self._evaluate()
        return not self._is_checked(*stretch) or self._evaluate(only_if_solved=True)

    def _on_training_end(self) -> None:
        self.num_timesteps = self.model.num_timesteps
        if self._evaluate_at_end and self.eval_freq > 0 and self.last_step != self.num_timesteps:
            self._evaluate()

    def _evaluate(self, only_if_solved: bool = False) -> bool:
        started, self._played = time.perf_counter(), {}
        if only_if_solved and not self._is_solved():
            self.seconds += time.perf_counter() - started
            return True
        waves = [self._wave(seed, self._scored.stop) for seed in self._scored]
        evaluation = Evaluation([rollout for wave in waves for rollout in wave])
        self.scores, self.metrics = evaluation.scores(), evaluation.aggregate(self.aggregations)
        self.solved = self._is_solved()
        self.last_mean_reward = self.scores["return_mean"]
        self.last_step = self.num_timesteps
        self._record(evaluation)
        self._adapt_schedules(evaluation)
        self.seconds += time.perf_counter() - started

        carry_on = self._keep_if_best()
        carry_on = self._on_event() and carry_on
        self.logger.dump(self.num_timesteps)
        return carry_on and not self.solved

    def _policy(self) -> Predictor:
        if not isinstance(self.model.policy, BasePolicy):
            return self.model  # an imitation agent takes raw observations itself
        normalizer = ObservationNormalizer.of(self.model.get_vec_normalize_env())
        return Policy(self.model.policy, normalizer, self._player.envs.observation_space)

    def _has_success(self) -> bool:
        return Evaluation([*self._player.play(self._policy(), self._scored.start, 1)]).has_success

    def _wave(self, seed: int, end: int) -> list[Rollout]:
        """Play an episode on each env, with the seeds from `seed` up, once for each policy."""
        if seed not in self._played:
            episodes = min(self._player.envs.num_envs, end - seed)
            self._played[seed] = list(self._player.play(self._policy(), seed, episodes))
            self._failures[seed] += sum(not played.success_final for played in self._played[seed])
        return self._played[seed]

    def _is_solved(self) -> bool:
        """Say whether the scored episodes reach `stop_at`, and the confirming ones do too.

        A few episodes cannot tell 80% from 95%. This gives up as soon as too many have failed, and
        gets there sooner by playing earlier failures first.
        """
        if self._stop_at is None:
            return False
        groups = (self._scored, self._confirming)
        allowed = {g: math.floor((1 - self._stop_at) * (g.stop - g.start) + 1e-9) for g in groups}
        waves = [(seed, group) for group in groups for seed in group]
        waves.sort(key=lambda wave: (wave[0] not in self._played, -self._failures[wave[0]]))
        for seed, group in waves:
            rollouts = self._wave(seed, group.stop)
            allowed[group] -= sum(not rollout.success_final for rollout in rollouts)
            if allowed[group] < 0 or not Evaluation(rollouts).has_success:
                return False
        return True

    def _record(self, evaluation: Evaluation) -> None:
        for name, value in self.scores.items():
            self.logger.record(f"eval/{name}", value)
        self.logger.record("eval/length_mean", np.mean([r.length for r in evaluation.rollouts]))
        for name, results in self.metrics.items():
            for kind, value in results.items():
                self.logger.record(f"eval/{name}/{kind}", value)
        for name, kinds in self.aggregations.items():
            if RAW in kinds and self._raw_folder is not None:
                self._raw_folder.mkdir(parents=True, exist_ok=True)
                file = f"{name.replace('/', '_')}_{self.num_timesteps:09d}.npy"
                np.save(self._raw_folder / file, evaluation.metric_values(name))

    def _adapt_schedules(self, evaluation: Evaluation) -> None:
        means = evaluation.aggregate(dict.fromkeys(self.aggregations, ("mean",)))
        watched = {name: result["mean"] for name, result in means.items()} | self.scores
        for name, schedule in self._schedules.items():
            if (value := watched.get(_ALIASES.get(schedule.metric, schedule.metric))) is not None:
                schedule.adapt(value)
            self.logger.record(f"schedule/{name}", schedule.value)

    def _keep_if_best(self) -> bool:
        if (candidate := rank(self.scores, self.solved)) <= self.best_rank:
            return True
        self.best_rank, self.best_mean_reward = candidate, self.last_mean_reward
        if self._best_folder is not None:
            self._best_folder.mkdir(parents=True, exist_ok=True)
            self.model.save(self._best_folder / "best_model")
            if (normalized := self.model.get_vec_normalize_env()) is not None:
                normalized.save(str(self._best_folder / "vecnormalize.pkl"))
        return self.callback_on_new_best is None or self.callback_on_new_best.on_step()


def rank(scores: Mapping[str, Any], solved: bool = False) -> tuple[bool, float, float]:
    """Order evaluations. A confirmed one is the best, since more episodes speak for it."""
    return solved, scores.get("success_final", 0.0), scores["return_mean"]


def crosses(start: int, steps: int, period: int) -> bool:
    """Say whether a multiple of `period` lies in the `steps` after `start`."""
    return (start + steps) // period > start // period


def declared_aggregations(envs: VecEnv) -> dict[str, list[str]]:
    """Return what the `MetricWrapper`s inside `envs` declare."""
    if not envs.has_attr("metric_aggregations"):
        return {}
    declared: dict[str, list[str]] = envs.get_attr("metric_aggregations", 0)[0]
    return declared

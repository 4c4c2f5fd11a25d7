"""Decides when to evaluate and when to stop, for `train.py` and for your own SB3 script."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback, EvalCallback, EventCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.types import Env
from fastwam.errors import require_count
from fastwam.evaluation.evaluator import WORST, EvalResult, Evaluator, MetricSchedule, crosses
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.evaluation.runner import MAX_EPISODE_STEPS, EpisodeRunner
from fastwam.policies.actors import StepActor
from fastwam.policies.policy import Policy, Predictor


class EvalMetricCallback(EvalCallback):
    """An `EvalCallback` that plays the same seeded episodes each time, and aggregates metrics.

    The positional arguments are SB3's, with three differences. `eval_freq` counts agent steps,
    however many envs train. `log_path` receives a `.npy` for each `raw` metric at each evaluation.
    The best model is ranked by final-step success, then return, and is saved with its
    `vecnormalize.pkl`.

    Args:
        eval_env: An env. In its place, an `Evaluator` brings its own tasks, episodes, schedules and
            rule for stopping, and a `HeldOutEvaluator` scores demonstrations.
        seed: Decides the episodes.
        schedules: Adaptive schedules by name. Those that the model holds, as its learning rate or
            clip range, are found anyway, and so are the copies that SB3's `load` makes of them.
        stop_at: Stop training once final-step success reaches this.
        confirm_episodes: Stop only once a `SuccessTest` on fresh episodes passes, whose first try
            needs so many successes in a row. With 0, the scored episodes decide.
        evaluate_at_start: Also evaluate before the first step.
        evaluate_at_end: Also evaluate after the last update.
        max_episode_steps: Where an episode is cut off if the env has no time limit.
        check_freq: Agent steps between checks for `stop_at`, or 0 for none between evaluations. A
            check is made only while training episodes succeed, ends as soon as it cannot pass, and
            counts as an evaluation only if it does.
        policy: Returns what to evaluate, where that is more than the model's own policy.

    Attributes:
        result: The latest evaluation's.
        scores: Its `return_mean`, `success_any` and `success_final`.
        metrics: Its aggregations, as `{metric: {aggregation: value}}`.
        solved: Whether it reached `stop_at`, and confirmed it.
        eval_seconds: Those that evaluations have taken.
        earlier_seconds: Those that a resumed run had trained for.
    """

    def __init__(
        self,
        eval_env: Env | VecEnv | Evaluator | HeldOutEvaluator,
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
        schedules: Mapping[str, MetricSchedule] | None = None,
        stop_at: float | None = None,
        confirm_episodes: int = 0,
        evaluate_at_end: bool = False,
        max_episode_steps: int = MAX_EPISODE_STEPS,
        check_freq: int = 0,
        evaluate_at_start: bool = False,
        policy: Callable[[], Predictor] | None = None,
    ) -> None:
        require_count("n_eval_episodes", n_eval_episodes)
        self._own_evaluator: Evaluator | None = None
        self._evaluator: Evaluator | HeldOutEvaluator
        if isinstance(eval_env, Evaluator | HeldOutEvaluator):
            EventCallback.__init__(self, callback_after_eval, verbose)
            self._evaluator, self.eval_freq = eval_env, eval_freq
            self.best_mean_reward = self.last_mean_reward = -math.inf
            self.callback_on_new_best = callback_on_new_best
            if callback_on_new_best is not None:
                callback_on_new_best.parent = self
        else:
            super().__init__(
                eval_env if isinstance(eval_env, VecEnv) else EpisodeMonitor(eval_env),
                *(callback_on_new_best, callback_after_eval, n_eval_episodes, eval_freq),
                deterministic=deterministic,
                verbose=verbose,
                warn=warn,
            )
            # The policy normalises with the training env's statistics, so the episodes stay raw.
            normalized = unwrap_vec_normalize(self.eval_env)
            raw_envs = self.eval_env if normalized is None else normalized.venv
            runner = EpisodeRunner(raw_envs, deterministic, max_episode_steps, render)
            raw_folder = None if log_path is None else Path(log_path)
            self._evaluator = self._own_evaluator = Evaluator(
                [runner], seed, n_eval_episodes, stop_at, confirm_episodes, raw_folder
            )
            self.aggregations = self._evaluator.aggregations
        self._best_folder = None if best_model_save_path is None else Path(best_model_save_path)
        self._given_schedules, self._policy = dict(schedules or {}), policy or self._models_policy
        self._check_freq = check_freq
        self._at_start, self._at_end = evaluate_at_start, evaluate_at_end
        self.result, self.solved = EvalResult({}, {}), False
        self.last_step, self.best_rank = -1, WORST
        self.eval_seconds = self.earlier_seconds = 0.0
        self._started = time.perf_counter()
        self._paused: float | None = None  # when the evaluation that is under way began

    @property
    def scores(self) -> dict[str, float]:
        return self.result.scores

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return self.result.metrics

    @property
    def train_seconds(self) -> float:
        """How long the model has learned for, without its evaluations."""
        elapsed = (self._paused or time.perf_counter()) - self._started
        return self.earlier_seconds + elapsed - self.eval_seconds

    def due_between(self, start: int, end: int) -> tuple[bool, bool]:
        """Say whether an evaluation is due after `start`, up to `end`, and whether a check is."""
        checks = self.eval_freq > 0 and crosses(start, end, self._check_freq)
        is_promising = checks and self._evaluator.is_promising()
        return crosses(start, end, self.eval_freq), is_promising

    def _init_callback(self) -> None:
        if self._own_evaluator is not None:
            schedules = dict(self._given_schedules)
            for name, value in vars(self.model).items():
                while hasattr(value, "value_schedule"):  # SB3's FloatSchedule, once more per load
                    value = value.value_schedule
                if isinstance(value, MetricSchedule) and all(
                    value is not s for s in schedules.values()
                ):
                    schedules[f"model.{name}" if name in schedules else name] = value
            self._own_evaluator.follow(schedules)
            self._own_evaluator.check_metrics(self._policy())
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)
        self._started, self.eval_seconds = time.perf_counter(), 0.0

    def _on_training_start(self) -> None:
        super()._on_training_start()
        is_due = self._at_start and self.eval_freq > 0 and self.last_step < 0
        self._stops_at_once = is_due and not self._evaluate()

    def _on_step(self) -> bool:
        if self._stops_at_once:
            return False
        if self._at_end and self.num_timesteps >= self.model._total_timesteps:
            return True  # one more update is coming
        scores, checks = self.due_between(
            self.num_timesteps - self.model.n_envs, self.num_timesteps
        )
        if isinstance(self._evaluator, Evaluator) and "dones" in self.locals:
            self._evaluator.note_training_step(self.locals["dones"], self.locals["infos"])
        return self._evaluate(only_if_solved=not scores) if scores or checks else True

    def _on_training_end(self) -> None:
        self.num_timesteps = self.model.num_timesteps
        is_scored = self._stops_at_once or self.last_step == self.num_timesteps
        if self._at_end and self.eval_freq > 0 and not is_scored:
            self._evaluate(is_last=True)

    def _evaluate(self, only_if_solved: bool = False, is_last: bool = False) -> bool:
        """Return whether training goes on."""
        self._paused = began = time.perf_counter()
        try:
            step = self.num_timesteps
            result = self._evaluator.evaluate(self._policy(), step, only_if_solved, is_last)
            return result is None or self._report(result)
        finally:
            self._paused, self.eval_seconds = None, self.eval_seconds + time.perf_counter() - began

    def _report(self, result: EvalResult) -> bool:
        self.result, self.solved, self.last_step = result, result.solved, self.num_timesteps
        self.last_mean_reward = result.rank[-1]
        for name, value in result.scalars().items():
            self.logger.record(name, value)
        carry_on = True
        if result.rank > self.best_rank:
            self.best_rank, self.best_mean_reward = result.rank, self.last_mean_reward
            carry_on = self._keep_best()
        carry_on = self._on_event() and carry_on
        self.logger.dump(self.num_timesteps)
        return carry_on and not self.solved

    def _models_policy(self) -> Predictor:
        if not isinstance(self.model.policy, BasePolicy):
            return self.model  # an imitation agent takes raw observations itself
        assert isinstance(self._evaluator, Evaluator)
        normalizer = ObservationNormalizer.of(self.model.get_vec_normalize_env())
        actor = StepActor(self.model.policy, normalizer)
        return Policy.of(actor.spec(self._evaluator.runners[0].envs.observation_space), actor)

    def _keep_best(self) -> bool:
        if self._best_folder is not None:
            self._best_folder.mkdir(parents=True, exist_ok=True)
            self.model.save(self._best_folder / "best_model")
            if (normalized := self.model.get_vec_normalize_env()) is not None:
                normalized.save(str(self._best_folder / "vecnormalize.pkl"))
        return self.callback_on_new_best is None or self.callback_on_new_best.on_step()

"""Evaluation during training, for somebody's own SB3 script."""

from collections.abc import Mapping
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.types import Env
from fastwam.errors import require_count
from fastwam.evaluation.evaluator import WORST, Evaluator, Watcher, crosses
from fastwam.evaluation.player import MAX_EPISODE_STEPS, Player
from fastwam.policies.actors import StepActor
from fastwam.policies.policy import Policy, Predictor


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
        player = Player(raw_envs, deterministic, max_episode_steps, render)
        raw_folder = None if log_path is None else Path(log_path)
        self._evaluator = Evaluator(
            [player], seed, n_eval_episodes, stop_at, confirm_episodes, raw_folder
        )
        self._best_folder = None if best_model_save_path is None else Path(best_model_save_path)
        self._given_schedules = dict(schedules or {})
        self._check_freq, self._evaluate_at_end = check_freq, evaluate_at_end
        self.aggregations = self._evaluator.aggregations
        self.scores: dict[str, float] = {}
        self.metrics: dict[str, dict[str, float]] = {}
        self.solved = False
        self.last_step = -1
        self.best_rank = WORST

    def _init_callback(self) -> None:
        schedules = dict(self._given_schedules)
        for name, value in vars(self.model).items():
            while hasattr(value, "value_schedule"):  # SB3's FloatSchedule, once more per load
                value = value.value_schedule
            if isinstance(value, Watcher) and all(value is not s for s in schedules.values()):
                schedules[f"model.{name}" if name in schedules else name] = value
        self._evaluator.watch(schedules)
        self._evaluator.rehearse(self._policy())
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def is_due_within(self, steps: int) -> bool:
        """Say whether an evaluation falls in the model's next `steps` agent steps."""
        return crosses(self.model.num_timesteps, self.model.num_timesteps + steps, self.eval_freq)

    def _on_step(self) -> bool:
        if self._evaluate_at_end and self.num_timesteps >= self.model._total_timesteps:
            return True  # one more update is coming
        span = (self.num_timesteps - self.model.n_envs, self.num_timesteps)
        if crosses(*span, self.eval_freq):
            return self._evaluate()
        checks = self.eval_freq > 0 and crosses(*span, self._check_freq)
        is_promising = checks and self._evaluator.is_promising(self.model.ep_success_buffer)
        return not is_promising or self._evaluate(only_if_solved=True)

    def _on_training_end(self) -> None:
        self.num_timesteps = self.model.num_timesteps
        if self._evaluate_at_end and self.eval_freq > 0 and self.last_step != self.num_timesteps:
            self._evaluate(is_last=True)

    def _evaluate(self, only_if_solved: bool = False, is_last: bool = False) -> bool:
        step = self.num_timesteps
        verdict = self._evaluator.evaluate(self._policy(), step, only_if_solved, is_last)
        if verdict is None:
            return True
        self.scores, self.metrics, self.solved = verdict.scores, verdict.metrics, verdict.solved
        self.last_mean_reward, self.last_step = self.scores["return_mean"], self.num_timesteps
        for name, value in verdict.scalars().items():
            self.logger.record(name, value)
        carry_on = True
        if verdict.rank > self.best_rank:
            self.best_rank, self.best_mean_reward = verdict.rank, self.last_mean_reward
            carry_on = self._keep_best()
        carry_on = self._on_event() and carry_on
        self.logger.dump(self.num_timesteps)
        return carry_on and not self.solved

    def _policy(self) -> Predictor:
        if not isinstance(self.model.policy, BasePolicy):
            return self.model  # an imitation agent takes raw observations itself
        normalizer = ObservationNormalizer.of(self.model.get_vec_normalize_env())
        actor = StepActor(self.model.policy, normalizer)
        return Policy.of(actor.spec(self._evaluator.players[0].envs.observation_space), actor)

    def _keep_best(self) -> bool:
        if self._best_folder is not None:
            self._best_folder.mkdir(parents=True, exist_ok=True)
            self.model.save(self._best_folder / "best_model")
            if (normalized := self.model.get_vec_normalize_env()) is not None:
                normalized.save(str(self._best_folder / "vecnormalize.pkl"))
        return self.callback_on_new_best is None or self.callback_on_new_best.on_step()

"""The live objects of one run: built from its config, captured for a checkpoint, and restored."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from gymnasium.wrappers import TransformAction
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from fastwam.agents.guard import LossGuard, VecFiniteGuard, check_weights
from fastwam.agents.saver import Saver
from fastwam.agents.schedules import AdaptiveSchedule, ScheduleCallback
from fastwam.agents.state import capture_agent, complete_step, restore_agent, restore_randomness
from fastwam.data.stats_file import load_stats
from fastwam.envs.normalize import capture_normalizer, restore_normalizer
from fastwam.envs.rendering import open_camera
from fastwam.envs.spaces import describe
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.evaluation.callback import EvalMetricCallback, rank
from fastwam.evaluation.scores import describe_scores
from fastwam.runs.checkpoint import Checkpoint, locate, save_checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.progress import ProgressDisplay
from fastwam.runs.signals import StopRequest
from fastwam.workflows.build_agent import check_agent, make_agent
from fastwam.workflows.build_env import EnvRecipe
from fastwam.workflows.build_normalizer import find_stats, normalize
from fastwam.workflows.build_schedules import driven_settings, make_schedules
from fastwam.workflows.checkpoints import policy_files
from fastwam.workflows.config import Config, flatten
from fastwam.workflows.settings import TrainSettings

log = logging.getLogger(__name__)

Snapshot = tuple[dict[str, Any], dict[str, Any]]  # a checkpoint's files, and its manifest's facts


class Training:
    """Builds everything that a run needs, and writes nothing until `learn`.

    Args:
        config: The run's, for its checkpoints.
        settings: The same, typed.
        run: Where to write.
        last: The checkpoint to go on from, if any.
        cleanup: Takes the envs, to close them.
    """

    def __init__(
        self,
        config: Config,
        settings: TrainSettings,
        run: RunFolder,
        last: Checkpoint | None,
        cleanup: ExitStack,
    ) -> None:
        self.config, self.settings, self.run = config, settings, run
        self.recipe = EnvRecipe(settings.env, settings.wrapper, run.path)
        raw = self.recipe.training_envs(settings.n_envs, settings.subprocess)
        self.envs = cleanup.enter_context(closing(VecFiniteGuard(raw)))
        eval_env = cleanup.enter_context(closing(self.recipe.evaluation_env()))
        self._check_evaluation_env(eval_env)
        check_agent(settings, self.envs)
        self.schedules = make_schedules(config)

        if last is None:
            self.stats = find_stats(settings.normalizer, self.recipe, raw.observation_space)
        else:
            self.stats = load_stats(last.path / "stats.json") if "stats.json" in last else None
        upright = BaseAlgorithm._wrap_env(self.envs)  # images channels first, before the normalizer
        envs = normalize(upright, settings.normalizer, self.stats, settings.algo.get("gamma", 0.99))
        self.model = make_agent(settings, envs, self.schedules)
        self.model.set_logger(Logger(None, []))

        self.stop = StopRequest()
        self.evaluator = self._make_evaluator(eval_env)
        self.saver = Saver(
            settings.checkpoint.every,
            self.capture,
            self.save_last,
            self.evaluator.is_due_within,
            self.stop,
        )
        self.evaluator.init_callback(self.model)  # refuses an unknown metric before anything runs
        self.latest: dict[str, Any] = {}  # the last evaluation's record
        self.saved_steps = 0
        self.log_sizes: dict[str, int] = {}
        self._state: dict[str, Any] | None = None
        self._seconds_before, self._started = 0.0, time.perf_counter()
        if last is not None:
            self._restore(last)

    def learn(self, logger: Logger, plain_progress: bool) -> None:
        """Train to `steps`, or until the task is solved, and save `last/`."""
        model, total = self.model, self.settings.steps
        model.set_logger(logger)
        if locate(self.run.best) is not None:  # it may be newer than last/
            self.evaluator.best_rank = rank(Checkpoint.open(self.run.best).manifest["scores"])
        progress = ProgressDisplay(total, model.num_timesteps, self._latest_score, plain_progress)
        callbacks = [
            _Hook(on_start=self._begin, on_step=lambda: progress.update(model.num_timesteps)),
            LossGuard(),
            self.saver,
            self.evaluator,
            ScheduleCallback(driven_settings(self.schedules, model, self.envs)),
        ]
        with self.stop.listening(), progress:
            try:
                remaining = 0 if self.evaluator.solved else max(total - model.num_timesteps, 0)
                if remaining:
                    model.learn(remaining, callbacks, reset_num_timesteps=False)
                    if self.evaluator.solved and model.num_timesteps < total:
                        complete_step(model, self.evaluator.locals)
                    logger.dump(model.num_timesteps)
                    self.save_last(self.capture())
            except ValueError:
                check_weights(model)  # PyTorch's distributions refuse a NaN before we see the loss
                raise

    def progress(self) -> dict[str, Any]:
        """Return how far the run has come. Its clock leaves evaluation out."""
        seconds = (
            self._seconds_before + time.perf_counter() - self._started - self.evaluator.seconds
        )
        return {
            "step": self.model.num_timesteps,
            "sim_steps": self.envs.sim_steps,
            "train_seconds": round(seconds, 3),
        }

    def capture(self) -> Snapshot:
        normalized = self.model.get_vec_normalize_env()
        logger = self.model.logger
        state = {
            "agent": capture_agent(self.model),
            "episodes": self.envs.env_method("journal"),
            "normalizer": None if normalized is None else capture_normalizer(normalized),
            "schedules": {key: schedule.value for key, schedule in self._adaptive().items()},
            "evaluation": self.latest,
            "solved": self.evaluator.solved,
            "logs": self.run.log_sizes(),
            "unlogged": {
                k: (v, logger.name_to_excluded[k]) for k, v in logger.name_to_value.items()
            },
        }
        return {**self._policy_files(), "resume.pt": state}, self.progress()

    def save_last(self, snapshot: Snapshot) -> None:
        files, facts = snapshot
        check_weights(self.model)
        save_checkpoint(self.run.last, files, facts)
        self.saved_steps, self.latest = facts["step"], files["resume.pt"]["evaluation"]

    def _restore(self, last: Checkpoint) -> None:
        self._state = state = last.read("resume.pt")
        before, now = dict(flatten(last.read("config.yaml"))), dict(flatten(self.config))
        changed = {key for key in before | now if before.get(key) != now.get(key)}
        self.model.policy.load_state_dict(last.read("weights.pt"))
        restore_agent(self.model, state["agent"])
        if (normalized := self.model.get_vec_normalize_env()) is not None:
            restore_normalizer(normalized, state["normalizer"])
        for key, schedule in self._adaptive().items():
            if key in state["schedules"] and f"{key}.initial_value" not in changed:
                schedule.value = state["schedules"][key]
        for index, journal in enumerate(state["episodes"]):
            if not self.envs.env_method("replay", journal, indices=index)[0]:
                log.warning(
                    "Env %d did not repeat its episode from the seed and the actions, so the run "
                    "will differ from an unbroken one.",
                    index,
                )
        self.envs.steps = self.saved_steps = last.manifest["step"]
        self.envs.sim_steps = last.manifest["sim_steps"]
        self._seconds_before = last.manifest["train_seconds"]
        self.latest, self.log_sizes = state["evaluation"], state["logs"]
        self.evaluator.last_step = self.latest.get("step", -1)
        self.evaluator.solved = state["solved"] and not changed & {"steps", "eval.stop_at"}

    def _begin(self) -> None:
        self._started = time.perf_counter()
        if self._state is not None:
            restore_randomness(self.model, self._state["agent"])
            for name, (value, excluded) in self._state["unlogged"].items():
                self.model.logger.record(name, value, excluded)
            self._state = None  # it holds a copy of the replay buffer

    def _check_evaluation_env(self, env: Env) -> None:
        for space in ("observation_space", "action_space"):
            ours, theirs = describe(getattr(self.envs, space)), describe(getattr(env, space))
            if ours != theirs:
                raise InputError(
                    f"The {space} is {ours} under env.wrappers, but {theirs} under "
                    "env.eval_wrappers."
                )
        if self.settings.video.episodes:
            open_camera(env, self.settings.video.resolution, self.settings.video.camera).close()

    def _make_evaluator(self, env: Env) -> EvalMetricCallback:
        settings = self.settings.eval
        if self._adaptive() and not settings.every:
            raise InputError(
                f"{', '.join(self._adaptive())} adapts to evaluation, but eval.every=0."
            )

        def interruptible(action: Any) -> Any:
            self.saver.stop_if_asked()
            return action

        return EvalMetricCallback(
            TransformAction(env, interruptible, None),
            callback_on_new_best=_Hook(on_step=self._save_best),
            callback_after_eval=_Hook(on_step=self._record_evaluation),
            n_eval_episodes=settings.episodes,
            eval_freq=settings.every,
            log_path=self.run.metrics,
            deterministic=settings.deterministic,
            seed=self.settings.seed,
            schedules=self._adaptive(),
            stop_at=settings.stop_at,
            confirm_episodes=settings.confirm_episodes,
            evaluate_at_end=True,
            max_episode_steps=settings.max_steps,
        )

    def _save_best(self) -> None:
        check_weights(self.model)
        facts = {**self.progress(), "scores": self.evaluator.scores}
        save_checkpoint(self.run.best, self._policy_files(), facts)

    def _record_evaluation(self) -> None:
        self.latest = {
            **self.progress(),
            **self.evaluator.scores,
            "metrics": self.evaluator.metrics,
        }
        self.run.add_evaluation(self.latest)
        log.info("Step %s: %s", f"{self.model.num_timesteps:,}", self._latest_score())

    def _latest_score(self) -> str:
        return describe_scores(self.latest) if self.latest else ""

    def _policy_files(self) -> dict[str, Any]:
        return policy_files(self.model, self.config, self.envs.observation_space, self.stats)

    def _adaptive(self) -> dict[str, AdaptiveSchedule]:
        return {k: s for k, s in self.schedules.items() if isinstance(s, AdaptiveSchedule)}


class _Hook(BaseCallback):
    """Calls plain functions at a callback's moments."""

    def __init__(
        self, on_step: Callable[[], None], on_start: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__()
        self._call_on_step, self._call_on_start = on_step, on_start

    def _on_training_start(self) -> None:
        self._call_on_start()

    def _on_step(self) -> bool:
        self._call_on_step()
        return True

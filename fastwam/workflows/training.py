"""What every kind of run does once it is built: learn, be captured, and be restored."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from gymnasium.wrappers import TransformAction
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from fastwam.agents.guard import LossGuard, check_weights
from fastwam.agents.saver import Saver
from fastwam.agents.schedules import AdaptiveSchedule
from fastwam.agents.state import capture_agent, restore_agent, restore_randomness
from fastwam.data.stats import content_digest
from fastwam.envs.rendering import open_camera
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.evaluation.callback import EvalMetricCallback
from fastwam.evaluation.scores import describe_scores
from fastwam.imitation.held_out import HeldOutCallback
from fastwam.runs.checkpoint import Checkpoint, locate, save_checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.progress import ProgressDisplay
from fastwam.runs.signals import StopRequest
from fastwam.workflows.build_data import load_data
from fastwam.workflows.build_env import EnvRecipe
from fastwam.workflows.build_schedules import make_schedules
from fastwam.workflows.config import Config, flatten
from fastwam.workflows.settings import TrainSettings

log = logging.getLogger(__name__)

Snapshot = tuple[dict[str, Any], dict[str, Any]]  # a checkpoint's files, and its manifest's facts


class Training(ABC):
    """The live objects of one run. Nothing is written until `learn`.

    Args:
        config: The run's, for its checkpoints.
        settings: The same, typed.
        run: Where to write.
        last: The checkpoint to go on from, if any.
        cleanup: Takes the envs, to close them.
    """

    model: BaseAlgorithm
    evaluator: EvalMetricCallback | HeldOutCallback
    scores_choose = True  # whether evaluation may pick best/ and stop the run

    def __init__(
        self,
        config: Config,
        settings: TrainSettings,
        run: RunFolder,
        last: Checkpoint | None,
        cleanup: ExitStack,
    ) -> None:
        self.config, self.settings, self.run = config, settings, run
        env = settings.env
        self.recipe = None if env is None else EnvRecipe(env, settings.wrapper, run.path)
        self.schedules = make_schedules(config)
        self.demonstrations = load_data(settings.data) if settings.data.paths else None
        self._data_digest = self.demonstrations and content_digest(self.demonstrations)
        self.latest: dict[str, Any] = {}  # the last evaluation's record
        self.saved_steps = 0
        self.log_sizes: dict[str, int] = {}
        self._seconds_before, self._started = 0.0, time.perf_counter()
        self._state: dict[str, Any] | None = None if last is None else last.read("resume.pt")
        if self._state is not None and self._state["data"] != self._data_digest:
            raise InputError(f"data.path={settings.data.path} no longer holds this run's data.")

        self._build(last, cleanup)
        self.model.set_logger(Logger(None, []))
        self.stop = StopRequest()
        every, due = settings.checkpoint.every, self.evaluator.is_due_within
        self.saver = Saver(every, self._capture, self._save_last, due, self.stop)
        self.evaluator.init_callback(self.model)  # refuses an unknown metric before anything runs
        if last is not None and self._state is not None:
            self._restore(last, self._state)

    @abstractmethod
    def _build(self, last: Checkpoint | None, cleanup: ExitStack) -> None:
        """Make `model` and `evaluator`."""

    @abstractmethod
    def _policy_files(self) -> dict[str, Any]:
        """Return the files, by name, that replaying the policy takes."""

    def learn(self, logger: Logger, plain_progress: bool) -> None:
        """Train to `steps`, or until the task is solved, and save `last/`."""
        model, total = self.model, self.settings.steps
        model.set_logger(logger)
        if self.evaluator.solved or model.num_timesteps >= total:
            return
        if locate(self.run.best) is not None:  # it may be newer than last/
            _, success, score = Checkpoint.open(self.run.best).manifest["rank"]
            self.evaluator.best_rank = (False, success, score)
        progress = ProgressDisplay(total, model.num_timesteps, self._latest_score, plain_progress)
        hook = _Hook(on_start=self._begin, on_step=lambda: progress.update(model.num_timesteps))
        with self.stop.listening(), progress:
            try:
                self._learn(
                    total - model.num_timesteps, [hook, LossGuard(), self.saver, self.evaluator]
                )
            except ValueError:
                check_weights(model)  # PyTorch's distributions refuse a NaN before we see the loss
                raise
            logger.dump(model.num_timesteps)
            self._save_last(self._capture())

    def _learn(self, steps: int, callbacks: list[BaseCallback]) -> None:
        self.model.learn(steps, callbacks, reset_num_timesteps=False)

    def progress(self) -> dict[str, Any]:
        """Return how far the run has come. Its clock leaves evaluation out."""
        seconds = time.perf_counter() - self._started - self.evaluator.seconds
        return {
            "step": self.model.num_timesteps,
            "sim_steps": 0,
            "train_seconds": round(self._seconds_before + seconds, 3),
        }

    def _capture(self) -> Snapshot:
        logger = self.model.logger
        state = {
            "agent": capture_agent(self.model),
            "data": self._data_digest,
            "schedules": {key: schedule.value for key, schedule in self._adaptive().items()},
            "evaluation": self.latest,
            "solved": self.evaluator.solved,
            "logs": self.run.log_sizes(),
            "unlogged": {
                k: (v, logger.name_to_excluded[k]) for k, v in logger.name_to_value.items()
            },
        }
        return {**self._policy_files(), "resume.pt": state}, self.progress()

    def _restore(self, last: Checkpoint, state: dict[str, Any]) -> None:
        before, now = dict(flatten(last.read("config.yaml"))), dict(flatten(self.config))
        changed = {key for key in before | now if before.get(key) != now.get(key)}
        self.model.policy.load_state_dict(last.read("weights.pt"))
        restore_agent(self.model, state["agent"])
        for key, schedule in self._adaptive().items():
            if key in state["schedules"] and f"{key}.initial_value" not in changed:
                schedule.value = state["schedules"][key]
        self.saved_steps, self._seconds_before = (
            last.manifest["step"],
            last.manifest["train_seconds"],
        )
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

    def _rollout_evaluator(self, env: Env) -> EvalMetricCallback:
        settings, video = self.settings.eval, self.settings.video
        if self._adaptive() and not settings.every:
            raise InputError(f"{', '.join(self._adaptive())} follows evaluation, but eval.every=0.")
        if video.episodes:
            open_camera(env, video.resolution, video.camera).close()

        def interruptible(action: Any) -> Any:
            self.saver.stop_if_asked()
            return action

        return EvalMetricCallback(
            TransformAction(env, interruptible, None),
            callback_on_new_best=_Hook(on_step=self._save_best) if self.scores_choose else None,
            callback_after_eval=_Hook(on_step=self._record_evaluation),
            n_eval_episodes=settings.episodes,
            eval_freq=settings.every,
            log_path=self.run.metrics,
            deterministic=settings.deterministic,
            seed=self.settings.seed,
            schedules=self._adaptive(),
            stop_at=settings.stop_at if self.scores_choose else None,
            confirm_episodes=settings.confirm_episodes,
            check_freq=settings.check_every,
            evaluate_at_end=True,
            max_episode_steps=settings.max_steps,
        )

    def _save_last(self, snapshot: Snapshot) -> None:
        files, facts = snapshot
        check_weights(self.model)
        save_checkpoint(self.run.last, files, facts)
        self.saved_steps, self.latest = facts["step"], files["resume.pt"]["evaluation"]

    def _save_best(self) -> None:
        check_weights(self.model)
        facts = {**self.progress(), "scores": self._scores(), "rank": self.evaluator.best_rank}
        save_checkpoint(self.run.best, self._policy_files(), facts)

    def _record_evaluation(self) -> None:
        self.latest = {**self.progress(), **self._scores()}
        self.run.add_evaluation(self.latest)
        log.info("Step %s: %s", f"{self.model.num_timesteps:,}", self._latest_score())

    def _scores(self) -> dict[str, Any]:
        return {**self.evaluator.scores, "metrics": self.evaluator.metrics}

    def _latest_score(self) -> str:
        return describe_scores(self.latest) if self.latest else ""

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

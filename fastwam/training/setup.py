"""What the builders of a run share: its settings, its data, its parent and its evaluation envs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fastwam.config.nodes import Config, flatten
from fastwam.config.settings import TrainSettings
from fastwam.data.episodes import Demonstrations
from fastwam.data.tasks import distinct_tasks
from fastwam.envs.contract import require_fixed_observations
from fastwam.envs.rate import control_rate
from fastwam.envs.rendering import open_camera
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper, layers_of
from fastwam.envs.video import VideoRecorder
from fastwam.errors import InputError
from fastwam.evaluation.evaluator import Evaluator
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.policies.policy import Policy
from fastwam.policies.stored import read_policy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.seeds import own_randomness
from fastwam.runs.signals import StopRequest
from fastwam.training.data import load_data
from fastwam.training.envs import EnvFactory
from fastwam.training.schedules import Schedules

_CHECKED_STARTS = 5


@dataclass(frozen=True)
class Setup:
    """What every kind of run is built from. Each property follows from these fields alone.

    Attributes:
        config: The run's, for its checkpoints.
        settings: The same, typed.
        last: The checkpoint to go on from, if any.
        cleanup: Takes the envs, to close them.
    """

    config: Config
    settings: TrainSettings
    folder: RunFolder
    last: Checkpoint | None
    cleanup: ExitStack
    stop: StopRequest = field(default_factory=StopRequest)

    @cached_property
    def changed(self) -> set[str]:
        """The keys that differ from those of `last`."""
        now = dict(flatten(self.config))
        before = now if self.last is None else dict(flatten(self.last.read("config.yaml")))
        return {key for key in before | now if before.get(key) != now.get(key)}

    @cached_property
    def factory(self) -> EnvFactory | None:
        env, wrapper = self.settings.env, self.settings.wrapper
        return None if env is None else EnvFactory(env, wrapper, self.folder.path)

    @cached_property
    def schedules(self) -> Schedules:
        return Schedules(self.config, self.changed)

    @cached_property
    def demonstrations(self) -> Demonstrations | None:
        if not (data := self.settings.data).paths:
            return None
        if self.factory is None:
            return load_data(data, with_validation=True)
        return load_data(data, env_tasks=self.tasks or self.factory.tasks)

    @cached_property
    def source(self) -> Checkpoint | None:
        """The checkpoint whose policy the run goes on with: its own last, or else its parent."""
        init = self.settings.init
        return self.last or (None if init is None else Checkpoint.open(Path(init).expanduser()))

    @cached_property
    def inherited(self) -> Policy | None:
        """Under `init=`, that policy. It has all that the run keeps of its parent."""
        if self.settings.init is None or self.source is None:
            return None
        own = None if self.last is None else self.config  # `Parent` has vetted a parent's
        return read_policy(self.source, "cpu", trust=True, config=own)

    @cached_property
    def tasks(self) -> list[str]:
        """Those that the policy is told apart by the env's name, or by its parent's choice."""
        played = [] if self.factory is None else self.factory.tasks
        if self.inherited is None:
            return played if played[1:] else []
        known = list(self.inherited.spec.tasks)
        new = distinct_tasks([*known, *played])[len(known) :]
        if new and (known or played[1:]):
            has = f"the tasks {', '.join(known)}" if known else "no tasks"
            raise InputError(f"The policy in init= has {has}, but this run has {', '.join(new)}.")
        return known

    @cached_property
    def evaluation_envs(self) -> tuple[list[Env], dict[str, object]]:
        """Each task's, and their layers."""
        assert self.factory is not None
        envs, layers = self.factory.stacks("eval_wrappers")
        envs = [self.cleanup.enter_context(closing(env)) for env in envs]
        if self.last is None:
            require_fixed_observations(envs[0])
        return envs, layers

    @cached_property
    def rate(self) -> float | None:
        """The env's actions a second, if it says."""
        return None if self.factory is None else control_rate(self.evaluation_envs[0][0])

    @cached_property
    def is_simulator(self) -> bool:
        """False wherever the env may be hardware."""
        factory = self.factory
        return factory is not None and all(map(factory.is_simulator, self.evaluation_envs[0]))

    @property
    def checked_seeds(self) -> range:
        """Those of the episodes whose starts a check looks at. A reset may move hardware."""
        return range(1 if self.factory and self.factory.is_real else _CHECKED_STARTS)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Use the evaluation envs for a check, which records no video and changes no result."""
        layers = [layer for env in self.evaluation_envs[0] for layer in layers_of(env)]
        recorders = [x for x in layers if isinstance(x, VideoRecorder) and x.enabled]
        for recorder in recorders:
            recorder.enabled = False
        with own_randomness(0):
            yield
        for recorder in recorders:
            recorder.enabled = True

    def evaluator(
        self, may_stop: bool = True, on_reset: Callable[[], None] = lambda: None
    ) -> Evaluator:
        assert self.factory is not None
        envs, _ = self.evaluation_envs
        rules, video = self.settings.eval, self.settings.video
        if (adaptive := self.schedules.adaptive) and not rules.every:
            raise InputError(f"{', '.join(adaptive)} follows evaluation, but eval.every=0.")
        if video.episodes:
            open_camera(envs[0], video.resolution, video.camera).close()

        played = (SideBySide([_EvaluationEnv(env, self.stop, on_reset)]) for env in envs)
        copier = self.factory.copier(envs[0], self.cleanup)
        return Evaluator(
            [
                EpisodeRunner(
                    env, rules.deterministic, rules.max_steps, task=task, make_copy=copier
                )
                for env, task in zip(played, self.factory.tasks, strict=True)
            ],
            self.settings.seed,
            rules.episodes,
            rules.stop_at if may_stop else None,
            rules.confirm_episodes,
            self.folder.metrics,
        )

    def check_metrics(self, evaluator: Evaluator, policy: Policy, may_act: bool) -> None:
        """Refuse a schedule's metric that evaluation lacks, by playing an episode if that is safe.

        What may be hardware is moved only by a policy that is about to move it anyway. That rules
        out an untrained imitation policy, and a resumed one, whose weights come later.
        """
        evaluator.follow(self.schedules.adaptive)
        assert self.factory is not None
        if self.last is None and not self.factory.is_real and (self.is_simulator or may_act):
            with self.checking():
                evaluator.check_metrics(policy)


def task_name(settings: TrainSettings) -> str:
    if settings.env is None:
        return "+".join(path.stem for path in settings.data.paths[:2])
    return EnvFactory(settings.env, settings.wrapper, Path()).name


class _EvaluationEnv(Wrapper):
    """Lets a run stop in the middle of an evaluation, and tells it of each reset."""

    def __init__(self, env: Env, stop: StopRequest, on_reset: Callable[[], None]) -> None:
        super().__init__(env)
        self._stop, self._on_reset = stop, on_reset

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._on_reset()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        self._stop.raise_if_safe()
        return self.env.step(action)

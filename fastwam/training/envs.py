"""Builds envs and their wrapper stacks from a config."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from fastwam.agents.task_weights import MIXTURE
from fastwam.config.tasks import task_key, task_names
from fastwam.data.tasks import find_task
from fastwam.envs.contract import require_learnable_spaces
from fastwam.envs.curriculum import CurriculumSettings
from fastwam.envs.hardware import is_known_simulator, open_hardware
from fastwam.envs.journal import EpisodeJournal
from fastwam.envs.mixture import TaskMixture
from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.spaces import describe
from fastwam.envs.success import SuccessFromKey
from fastwam.envs.types import Env
from fastwam.envs.workers import WorkerVecEnv
from fastwam.envs.wrappers import RoundedActions
from fastwam.errors import InputError, suggest
from fastwam.evaluation.side_by_side import can_play_side_by_side
from fastwam.runs.signals import StopRequest
from fastwam.training.layers import build_layer, build_simulator
from fastwam.training.schedules import at_start, is_schedule

STACKS = ("wrappers", "eval_wrappers")
ABOUT_ENV = ("real", "success")  # keys of any env's config, which its class is not given

OuterWrapper = Callable[[Env, int], Env]  # also takes the index of the env's task


@dataclass(frozen=True)
class EnvFactory:
    """The `env` and `wrapper` configs, and the folder under which wrappers write.

    Where `env` names several tasks, what builds one env builds the first one's.
    """

    env: Mapping[str, Any]
    wrapper: Mapping[str, Any]
    folder: Path

    def __post_init__(self) -> None:
        for stack in STACKS:
            names = self.env.get(stack)
            if not isinstance(names, list):
                raise InputError(f"env.{stack} must be a list such as [time_limit], not {names!r}.")
            for name in names:
                if str(name) not in self.wrapper:
                    hint = suggest(name, self.wrapper)
                    raise InputError(f"env.{stack} lists {name}, which is not a wrapper. {hint}")
        if not isinstance(real := self.env.get("real"), bool | None):
            raise InputError(f"env.real must be true, false or null, not {real!r}.")
        if (key := self.env.get("success")) is True or not isinstance(key, str | bool | None):
            raise InputError(f"env.success must be a key of the env's info or false, not {key!r}.")
        if self.tasks[1:] and real:
            raise InputError(f"env.real=true opens one env. Choose one of {', '.join(self.tasks)}.")

    @property
    def is_real(self) -> bool:
        """Whether the env is declared to be hardware."""
        return self.env.get("real") is True

    def is_simulator(self, env: Env) -> bool:
        """Say whether an env of this factory is surely a simulator. Any other may be hardware."""
        if self.env.get("real") is None:
            return is_known_simulator(self.env["_target_"], env)
        return not self.is_real

    @cached_property
    def tasks(self) -> list[str]:
        return task_names(self.env)

    @property
    def name(self) -> str:
        """The task, such as push-v3 or Pendulum-v1, or a short name for several."""
        if not isinstance(given := self.env.get(task_key(self.env)), list):
            return str(given)
        return "+".join(self.tasks[:2]) + (f"+{len(given) - 2}" if given[2:] else "")

    @property
    def each(self) -> list["EnvFactory"]:
        """A factory for each task."""
        key = task_key(self.env)
        if not isinstance(given := self.env.get(key), list) and len(self.tasks) == 1:
            return [self]
        listed = given if isinstance(given, list) else self.tasks
        return [replace(self, env={**self.env, key: task}) for task in listed]

    @property
    def simulator(self) -> dict[str, Any]:
        """What builds the env inside the wrappers."""
        return {k: x for k, x in self.each[0].env.items() if k not in (*STACKS, *ABOUT_ENV)}

    def training_env(
        self,
        outer: OuterWrapper = lambda env, _: env,
        policy_tasks: Sequence[str] = (),
        curriculum: CurriculumSettings | None = None,
    ) -> EpisodeJournal:
        """With `policy_tasks`, each observation says which of those its episode is."""
        (envs, layers), curriculum = self.stacks("wrappers"), curriculum or CurriculumSettings()
        if not policy_tasks:
            return EpisodeJournal(outer(envs[0], 0), layers, curriculum)
        indices = [find_task(name, policy_tasks) for name in self.tasks]
        wrapped = {index: outer(env, index) for index, env in zip(indices, envs, strict=True)}
        mixture = TaskMixture(wrapped, len(policy_tasks))
        return EpisodeJournal(mixture, {**layers, MIXTURE: mixture}, curriculum)

    def evaluation_env(self) -> Env:
        return self.stack("eval_wrappers")[0]

    def copier(self, env: Env, cleanup: ExitStack) -> Callable[[], Env] | None:
        """Return what builds copies of an evaluation env, if they can play side by side with it.

        Several tasks would need too many simulators, and a schedule would not reach the copies.
        """
        settings = (x for name in self.env["eval_wrappers"] for x in self.wrapper[name].items())
        has_schedule = any(is_schedule(*setting) for setting in settings)
        if self.tasks[1:] or has_schedule or self.is_real or not can_play_side_by_side(env):
            return None
        return lambda: cleanup.enter_context(closing(self.evaluation_env()))

    def training_envs(
        self,
        count: int,
        subprocess: bool,
        outer: OuterWrapper,
        policy_tasks: Sequence[str],
        curriculum: CurriculumSettings,
        stop: StopRequest,
    ) -> VecEnv:
        make = partial(self.training_env, outer, policy_tasks, curriculum)
        if not subprocess:
            return DummyVecEnv([make] * count)
        with closing(make()):
            pass  # a mistake in the config is reported here, not as a dead worker
        return WorkerVecEnv([make] * count, stop)

    def without_recorders(self) -> "EnvFactory":
        """Return the factory less the wrappers that write files."""
        stacks = {
            stack: [name for name in self.env[stack] if "save_dir" not in self.wrapper[name]]
            for stack in STACKS
        }
        return replace(self, env={**self.env, **stacks})

    def at(self, scheduled: Mapping[str, float]) -> "EnvFactory":
        """Return the factory with those of its schedules at these values, by dotted key."""

        def settled(key: str, value: Any) -> Any:
            return scheduled[key] if key in scheduled and is_schedule(key, value) else value

        wrappers = {
            name: {key: settled(f"wrapper.{name}.{key}", value) for key, value in node.items()}
            for name, node in self.wrapper.items()
        }
        return replace(self, wrapper=wrappers)

    def stacks(self, stack: str) -> tuple[list[Env], dict[str, object]]:
        """Return each task's env, and by each wrapper's name what sets its attributes in all."""
        with ExitStack() as on_failure:
            built = []
            for factory in self.each:
                built.append(factory.stack(stack))
                env, first = on_failure.enter_context(closing(built[-1][0])), built[0][0]
                theirs, ours = (
                    f"{describe(x.observation_space)} to {x.action_space}" for x in (first, env)
                )
                if ours != theirs:
                    both = f"{self.tasks[0]} maps {theirs}, and {factory.name} {ours}"
                    raise InputError(f"The tasks' spaces must agree, but {both}.")
            on_failure.pop_all()
        layers = {name: _InEveryTask([own[name] for _, own in built]) for name in self.env[stack]}
        return [env for env, _ in built], {**layers}

    def stack(self, stack: str) -> tuple[Env, dict[str, Env]]:
        make = partial(build_simulator, self.simulator)
        env = source = open_hardware(self.simulator, make) if self.is_real else make()
        if (key := self.env.get("success")) is not None:
            env = SuccessFromKey(env, key or None)
        layers = {}
        for name in self.env[stack]:
            where = f"wrapper.{name}"
            settings = at_start(where, self.wrapper[name])
            if "save_dir" in settings:
                settings["save_dir"] = str(self.folder / settings["save_dir"])
            env = layers[name] = build_layer(where, _whole_counts(settings), env)
            source = env if isinstance(env, EpisodeMonitor) else source  # the return is taken there
            for key, value in self.wrapper[name].items():
                if is_schedule(f"{where}.{key}", value) and not hasattr(env, key):
                    raise InputError(f"{where}.{key} takes no schedule: it is not an attribute.")
        require_learnable_spaces(env)
        if isinstance(env.action_space, gym.spaces.Box) and env.action_space.dtype.kind in "biu":
            env = RoundedActions(env)
        return (env if isinstance(env, EpisodeMonitor) else EpisodeMonitor(env, source)), layers


class _InEveryTask:
    """Passes an assignment on to the same wrapper of each task."""

    def __init__(self, layers: Sequence[Env]) -> None:
        vars(self)["layers"] = layers

    def __setattr__(self, name: str, value: Any) -> None:
        for layer in vars(self)["layers"]:
            setattr(layer, name, value)


def with_wrappers(env: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return an env's config with those of `names` that it lacks, in that order.

    They go outermost, where a camera draws once for each agent step, but inside any later name.
    """
    stacks = {stack: list(env[stack]) for stack in STACKS if isinstance(env.get(stack), list)}
    for listed in stacks.values():
        place = len(listed)
        for name in reversed(names):
            if name not in listed:
                listed.insert(place, name)
            place = listed.index(name)
    return {**env, **stacks}


def _whole_counts(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn 2.0 into 2: schedules give floats, and some parameters count steps."""
    return {
        k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in settings.items()
    }

"""Finds the schedules that a config mounts, and connects each to its setting."""

import inspect
from collections.abc import Collection, Mapping
from functools import partial, reduce
from typing import Any

from hydra.utils import get_object
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from fastwam.agents.noise import set_noise_std
from fastwam.agents.schedules import AdaptiveSchedule, Schedule, ScheduledSetting
from fastwam.config.nodes import Config, build, flatten, root_cause
from fastwam.errors import InputError

_SCHEDULED_BY_SB3 = ("algo.learning_rate", "algo.clip_range", "algo.clip_range_vf")
_SCHEDULABLE = (*_SCHEDULED_BY_SB3, "noise.std")


class Schedules:
    """A run's schedules. The adaptive ones have state.

    Attributes:
        live: Those that the algorithm is given, by its argument's name.
        adaptive: By their settings' dotted keys.
    """

    def __init__(self, config: Config, changed: Collection[str]) -> None:
        self._changed = changed
        self._all: dict[str, Schedule] = {}
        for key in (k.removesuffix("._target_") for k, _ in flatten(config) if "._target_" in k):
            node = reduce(dict.__getitem__, key.split("."), config)
            if is_schedule(key, node):
                _check_schedulable(key, (config["env"] or {}).get("wrappers", []))
                self._all[key] = build(key, node)
        self.live = {
            k.removeprefix("algo."): s for k, s in self._all.items() if k in _SCHEDULED_BY_SB3
        }
        self.adaptive = {k: s for k, s in self._all.items() if isinstance(s, AdaptiveSchedule)}

    def driven(
        self, model: BaseAlgorithm, envs: VecEnv, eval_layers: Mapping[str, object]
    ) -> list[ScheduledSetting]:
        """Return the scheduled settings that SB3 does not see to itself."""

        def apply(key: str, value: float) -> None:
            if key == "noise.std":
                set_noise_std(model.action_noise, value)
            else:
                _, wrapper, parameter = key.split(".")
                envs.env_method("set_parameter", wrapper, parameter, value)
                if wrapper in eval_layers:
                    setattr(eval_layers[wrapper], parameter, value)

        ours = {key: each for key, each in self._all.items() if key not in _SCHEDULED_BY_SB3}
        return [ScheduledSetting(key, each, partial(apply, key)) for key, each in ours.items()]

    def state_dict(self) -> dict[str, float]:
        return {key: schedule.value for key, schedule in self.adaptive.items()}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        for key, schedule in self.adaptive.items():
            if key in state and f"{key}.initial_value" not in self._changed:
                schedule.value = state[key]


def is_schedule(key: str, node: object) -> bool:
    """Say whether `node` is an object where only a number or a schedule can stand.

    Elsewhere, it is one if it is called as SB3 calls one: with the progress that remains.
    """
    if not isinstance(node, Mapping) or "_target_" not in node or key in ("env", "algo"):
        return False
    if key in _SCHEDULABLE or (key.startswith("wrapper.") and key.count(".") == 1):
        return key in _SCHEDULABLE
    try:
        call = inspect.getattr_static(get_object(node["_target_"]), "__call__", None)
    except ImportError as error:
        problem = f"{key}._target_={node['_target_']} cannot be imported"
        raise InputError(f"{problem}. {root_cause(error)}") from error
    names = list(inspect.signature(call).parameters)[1:] if inspect.isfunction(call) else []
    return len(names) == 1 and ("progress" in names[0] or "remaining" in names[0])


def at_start(where: str, node: Mapping[str, Any]) -> dict[str, Any]:
    """Return `node` with each schedule in it replaced by the value that it starts at."""
    keys = {key: f"{where}.{key}" for key in node}
    return {
        key: build(keys[key], value)(1.0) if is_schedule(keys[key], value) else value
        for key, value in node.items()
    }


def _check_schedulable(key: str, wrappers: list[str]) -> None:
    group, *rest = key.split(".")
    if group == "wrapper" and len(rest) == 2:
        if rest[0] not in wrappers:
            raise InputError(f"{key} has a schedule, but {rest[0]} is not in env.wrappers.")
    elif key not in _SCHEDULABLE:
        raise InputError(
            f"{key} takes no schedule. These do: {', '.join(_SCHEDULABLE)}, "
            "and a wrapper's parameter."
        )

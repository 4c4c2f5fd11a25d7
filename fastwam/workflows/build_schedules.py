"""Finds the schedules that a config mounts, and connects each to its setting."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from fastwam.agents.noise import set_noise_std
from fastwam.agents.schedules import DrivenSetting, Schedule
from fastwam.errors import InputError
from fastwam.workflows.config import Config, build, flatten

SCHEDULED_BY_SB3 = ("algo.learning_rate", "algo.clip_range", "algo.clip_range_vf")


def is_schedule(node: object) -> bool:
    return isinstance(node, Mapping) and str(node.get("_target_")).endswith("Schedule")


def make_schedules(config: Config) -> dict[str, Schedule]:
    """Return each mounted schedule under its setting's dotted key."""
    schedules = {}
    for key, target in flatten(config):
        if key.endswith("._target_") and is_schedule({"_target_": target}):
            setting = key.removesuffix("._target_")
            node: Any = config
            for part in setting.split("."):
                node = node[part]
            _check_schedulable(setting, (config["env"] or {}).get("wrappers", []))
            schedules[setting] = build(setting, node)
    return schedules


def at_start(where: str, node: Mapping[str, Any]) -> dict[str, Any]:
    """Return `node` with each schedule in it replaced by the value that it starts at."""
    return {
        key: build(f"{where}.{key}", value)(1.0) if is_schedule(value) else value
        for key, value in node.items()
    }


def driven_settings(
    schedules: Mapping[str, Schedule], model: BaseAlgorithm, envs: VecEnv
) -> list[DrivenSetting]:
    """Return the scheduled settings that SB3 does not see to itself."""
    driven = []
    for key, schedule in schedules.items():
        if key == "noise.std":
            driven.append(
                DrivenSetting(key, schedule, lambda x: set_noise_std(model.action_noise, x))
            )
        elif key.startswith("wrapper."):
            _, wrapper, parameter = key.split(".")
            apply = partial(envs.env_method, "set_parameter", wrapper, parameter)
            driven.append(DrivenSetting(key, schedule, apply))
    return driven


def _check_schedulable(key: str, wrappers: list[str]) -> None:
    group, *rest = key.split(".")
    if group == "wrapper" and len(rest) == 2:
        if rest[0] not in wrappers:
            raise InputError(f"{key} has a schedule, but {rest[0]} is not in env.wrappers.")
    elif key not in (*SCHEDULED_BY_SB3, "noise.std"):
        raise InputError(
            f"{key} takes no schedule. These do: {', '.join(SCHEDULED_BY_SB3)}, noise.std, "
            "and a wrapper's parameter."
        )

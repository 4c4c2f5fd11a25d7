"""Builds a simulator, batched or not, or a wrapper from its node of the config."""

import inspect
from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from fastwam.config.nodes import build
from fastwam.envs.batched import Batch
from fastwam.envs.contract import check_first_calls
from fastwam.envs.first_of_batch import FirstOfBatch
from fastwam.envs.types import Env
from fastwam.errors import InputError

_FOR_ONE_ENV = {
    "VecFrameStack": "frame_stack in env.wrappers",
    "VecNormalize": "normalizer=running, and normalizer.rewards=true for its norm_reward",
    "VecMonitor": "episode_monitor, which every stack already ends with",
    "VecVideoRecorder": "video_recorder in env.wrappers",
    "SubprocVecEnv": "n_envs and subprocess=true",
    "DummyVecEnv": "n_envs",
}


def build_simulator(node: Mapping[str, Any]) -> Env:
    """Return one env. Of a batched simulator, that is a batch of one."""
    _refuse_class("env", node, VecEnv)
    built = build("env", node, **{"num_envs": 1} if _takes(node, "num_envs") else {})
    if isinstance(built, gym.vector.VectorEnv):
        built = FirstOfBatch(built, partial(build_batch, node, 1), _takes(node, "seed"))
    return _checked("env", built)


def build_batch(node: Mapping[str, Any], count: int, seed: int) -> Batch:
    """Pass `count` as `num_envs`, and `seed`, to a batched simulator that takes them."""
    given = {"num_envs": count, "seed": seed}
    batch: Batch = build("env", node, **{key: x for key, x in given.items() if _takes(node, key)})
    return batch


def build_layer(where: str, node: Mapping[str, Any], inner: Env) -> Env:
    _refuse_class(where, node, VecEnv, gym.vector.VectorEnv)
    return _checked(where, build(where, node, inner))


def _checked(where: str, layer: object) -> Env:
    if not isinstance(layer, gym.Env):
        raise InputError(f"{where}._target_ gave a {type(layer).__name__}, not a gymnasium env.")
    check_first_calls(layer)
    return layer


def _target(node: Mapping[str, Any]) -> Any:
    try:
        return resolve_name(str(node["_target_"]))
    except Exception:  # an import can raise anything, which building the layer then reports
        return None


def _takes(node: Mapping[str, Any], argument: str) -> bool:
    target = _target(node)
    return argument in node or (
        callable(target) and argument in inspect.signature(target).parameters
    )


def _refuse_class(where: str, node: Mapping[str, Any], *batched: type) -> None:
    if "_target_" not in node:
        raise InputError(f"{where}._target_= is required: the class to build.")
    if isinstance(found := _target(node), type) and issubclass(found, batched):
        instead = _FOR_ONE_ENV.get(found.__name__, "a gymnasium class for one env")
        raise InputError(
            f"{where}._target_={node['_target_']} works on a batch of envs (a VecEnv), but envs "
            f"and wrappers are built one env at a time. Use {instead}."
        )

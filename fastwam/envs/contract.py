"""Names the layer of a user's env that breaks gymnasium's contract, or SB3's."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import RewardWrapper, spaces
from gymnasium.wrappers import NormalizeReward

from fastwam.envs.spaces import describe
from fastwam.envs.types import Env, layers_of
from fastwam.errors import InputError

_RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)


def check_first_calls(layer: Env) -> None:
    """Have `layer` check what its first `reset` and its first `step` return.

    This plays no step of its own, which could move a real robot. Nor is it a wrapper, which would
    come between a user's wrapper and the env whose attributes that reads.
    """
    name = type(layer).__name__
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(layer, space, None), spaces.Space):
            raise InputError(f"{name}.{space} must be one of gymnasium's spaces.")
    try:
        inspect.signature(layer.reset).bind(seed=0, options=None)
    except TypeError as error:
        raise InputError(
            f"{name}.reset must take seed= and options=, as in gymnasium: {error}."
        ) from error
    for method in _RESULTS:
        _check_first_call(layer, method)


def require_learnable_spaces(env: Env) -> None:
    """Refuse the spaces on which SB3 fails in mid-run, or acts wrongly without a word."""
    observed = env.observation_space
    parts = dict(observed) if isinstance(observed, spaces.Dict) else {"": observed}
    named = {f"The observation {key}".strip(): part for key, part in parts.items()}
    if not isinstance(env.action_space, _ARRAY_SPACES):
        advice = "Make it one array, as gymnasium's TransformAction can."
        raise InputError(
            f"The action is {describe(env.action_space)}, which SB3 cannot give. {advice}"
        )
    for name, space in named.items():
        if not isinstance(space, _ARRAY_SPACES):
            advice = "Make it one array, or a flat dict of arrays."
            raise InputError(f"{name} is {describe(space)}, which SB3 cannot read. {advice}")
    for name, space in {**named, "The action": env.action_space}.items():
        if isinstance(space, spaces.Box) and not space.shape:
            raise InputError(f"{name} has the shape (), which SB3 cannot batch. Make it (1,).")
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
            raise InputError(f"{name} is {space}, but SB3 counts from 0.")


def require_fixed_observations(env: Env) -> None:
    """Refuse a wrapper that normalises observations by running statistics, as gymnasium's does.

    Each env would gather its own, and the checkpoint would have none.
    """
    for layer in layers_of(env)[1:]:
        is_for_rewards = isinstance(layer, NormalizeReward | RewardWrapper)
        if is_for_rewards or not getattr(layer, "update_running_mean", True):
            continue
        if any(map(_has_running_mean, (layer, *vars(layer).values()))):
            raise InputError(
                f"{type(layer).__name__} keeps running statistics, which evaluation would not "
                "share and a checkpoint cannot hold. Remove that wrapper, and train with "
                "normalizer=running, which does the same and is saved with the policy."
            )


def _has_running_mean(holder: object) -> bool:
    named = {name.strip("_"): value for name, value in getattr(holder, "__dict__", {}).items()}
    counts = any(isinstance(named.get(name), Real) for name in ("count", "n"))
    return counts and any(name.endswith("mean") and np.ndim(x) for name, x in named.items())


def _check_first_call(layer: Env, method: str) -> None:
    call, is_first = getattr(layer, method), True

    def checked(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_first
        result = call(*args, **kwargs)
        if is_first:
            is_first = False
            _check_result(layer, method, result)
            if getattr(layer, method) is checked:  # unless a monitor has since taken its place
                setattr(layer, method, call)
        return result

    setattr(layer, method, checked)


def _check_result(layer: Env, method: str, result: Any) -> None:
    fields = _RESULTS[method]
    where = f"{type(layer).__name__}.{method}"
    has_fields = isinstance(result, tuple | list) and len(result) == len(fields)
    if not has_fields or not isinstance(result[-1], Mapping):
        raise InputError(f"{where} must return ({', '.join(fields)}), with a dict as info.")
    if method == "step" and np.ndim(result[1]):
        raise InputError(f"{where} must return one number as its reward, not {result[1]!r}.")
    if not _has_shape(layer.observation_space, result[0]):
        raise InputError(
            f"{where} returns an observation of shape {_shape(result[0])}, but its "
            f"observation_space is {describe(layer.observation_space)}."
        )


def _has_shape(space: spaces.Space[Any], obs: Any) -> bool:
    if isinstance(space, spaces.Dict):
        has_keys = isinstance(obs, Mapping) and set(space.keys()) <= set(obs)
        return has_keys and all(_has_shape(part, obs[key]) for key, part in space.items())
    return not isinstance(space, spaces.Box) or np.shape(obs) == space.shape


def _shape(obs: Any) -> object:
    return (
        {k: _shape(part) for k, part in obs.items()} if isinstance(obs, Mapping) else np.shape(obs)
    )

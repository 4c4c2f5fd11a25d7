"""Captures an object's attributes as plain data, and restores them to one that is built alike.

SB3 would pickle them, and loading a pickle runs code. This walks into whatever an algorithm holds,
so one of the user's own resumes without knowing of it.
"""

import logging
import random
import re
import threading
from collections import deque
from collections.abc import Collection, Mapping
from copy import deepcopy
from enum import Enum
from functools import partial
from inspect import isroutine
from io import IOBase
from pathlib import PurePath
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from fastwam.errors import InputError

# These have no state, or state that is not the agent's.
_KEPT = (type, Enum, ModuleType, PurePath, partial, range, torch.device, torch.dtype, np.dtype)
_FOREIGN = (gym.Env, VecEnv, Logger, logging.Logger, IOBase, re.Pattern, type(threading.Lock()))
_SEQUENCES = {kind.__name__: kind for kind in (bytes, deque, frozenset, list, set, tuple)}
_GENERATORS: dict[type, tuple[Any, Any]] = {
    gym.Space: (lambda x: x.np_random.bit_generator.state, None),
    np.random.Generator: (lambda x: x.bit_generator.state, None),
    np.random.RandomState: (lambda x: x.get_state(legacy=False), "set_state"),
    random.Random: (lambda x: x.getstate(), "setstate"),
    torch.Generator: (lambda x: x.get_state(), "set_state"),
}

State = tuple[str, Any]  # a kind, and its content


def capture_attributes(owner: object, skip: Collection[str] = (), path: Any = ()) -> State:
    """Arrays and tensors are copied, but not a replay buffer's rows, which only ever grow."""
    path = (*path, owner)
    if isinstance(owner, BaseBuffer):
        stored: Any = owner.__getstate__()
        return "attributes", {k: _capture_rows(v, owner, path) for k, v in stored.items()}
    return "attributes", {k: capture(v, path) for k, v in vars(owner).items() if k not in skip}


def capture(value: Any, path: Any = ()) -> State:
    """`path` holds the objects that lead to `value`, so that a circle ends."""
    if isinstance(value, _KEPT + _FOREIGN) or isroutine(value) or any(value is x for x in path):
        return "kept", None
    if isinstance(value, np.generic):
        return "scalar", np.array(value)
    if value is None or type(value) in (bool, int, float, str):
        return "value", value
    if isinstance(value, torch.Tensor):
        return "tensor", value.detach().clone()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return "value", value.copy()
    if hasattr(value, "state_dict"):
        return "state_dict", deepcopy(value.state_dict())
    for kind, (get_state, _) in _GENERATORS.items():
        if isinstance(value, kind):
            return "generator", get_state(value)
    if isinstance(value, dict):
        return "dict", [(capture(k), capture(item, (*path, value))) for k, item in value.items()]
    for name, kind in _SEQUENCES.items():
        if isinstance(value, kind):
            items = [capture(item, (*path, value)) for item in value]
            return name, (items, getattr(value, "maxlen", None))
    if hasattr(value, "__dict__"):
        return capture_attributes(value, path=path)
    return "lost", type(value).__name__


def restore(current: Any, state: State, name: str) -> Any:
    """Return what `state` was captured from. That is `current`, where it can change in place."""
    kind, content = state
    if kind in ("value", "scalar"):
        return content[()] if kind == "scalar" else content
    if kind == "tensor":
        if not isinstance(current, torch.Tensor) or current.shape != content.shape:
            return content
        current.data.copy_(content)  # an optimiser may hold this very tensor
    elif kind == "rows":
        current[: len(content)] = content
    elif kind == "dict":
        old = current if isinstance(current, dict) else {}
        items = [(restore(None, key, name), item) for key, item in content]
        new = {key: restore(old.get(key), item, f"{name}.{key}") for key, item in items}
        old.clear()
        old.update(new)
        return old
    elif kind in _SEQUENCES:
        olds = iter(current if isinstance(current, list | tuple) else ())
        values = [restore(next(olds, None), item, name) for item in content[0]]
        if kind == "deque":
            return deque(values, content[1])
        return getattr(current, "_make", _SEQUENCES[kind])(values)
    elif kind == "kept" or isinstance(current, _KEPT + _FOREIGN):
        return current
    elif kind == "lost" or current is None:
        raise InputError(
            f"{name} cannot be restored, so the run would not go on as it was. Build it in "
            "__init__, as an object with state_dict and load_state_dict, or name it in the "
            "algorithm's _excluded_save_params to have it start afresh."
        )
    elif kind == "state_dict":
        current.load_state_dict(content)
    elif kind == "generator":
        _restore_generator(current, content)
    elif kind == "attributes":
        excluded = current._excluded_save_params() if isinstance(current, BaseAlgorithm) else ()
        for key, item in content.items():
            if item[0] != "kept" and key not in excluded:
                vars(current)[key] = restore(vars(current).get(key), item, f"{name}.{key}")
    return current


def _restore_generator(generator: Any, state: Mapping[str, Any]) -> None:
    setter = next(name for kind, (_, name) in _GENERATORS.items() if isinstance(generator, kind))
    if setter is None:
        getattr(generator, "np_random", generator).bit_generator.state = state
    else:
        getattr(generator, setter)(state)


def _capture_rows(value: Any, buffer: BaseBuffer, path: Any) -> State:
    if isinstance(value, dict):
        return "dict", [(capture(k), _capture_rows(v, buffer, path)) for k, v in value.items()]
    if isinstance(value, np.ndarray) and value.shape[:2] == (buffer.buffer_size, buffer.n_envs):
        return "rows", value[: buffer.size()]
    return capture(value, path)

"""The one place that knows how an env reports success."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from fastwam.envs.types import Env, Info, Step, Wrapper
from fastwam.errors import InputError, suggest

log = logging.getLogger(__name__)

SUCCESS_KEYS = ("is_success", "success")  # of `info`, in the order in which they count
_LINKS = ("env", "_env", "rs_env", "_rs_env", "wrapped_env", "unwrapped")
_METHODS = ("is_success", "_check_success")
_MOST_LAYERS = 200  # a property may make a new layer each time that it is read
_HINT = (
    "Name the flag in its info, as in env.success=success.grasp, or set env.success=false to go "
    "without one."
)


class SuccessSignal:
    """Reads success from a step's `info`, or else from a method on some layer of `env`.

    Args:
        strict: Refuse a signal that is not one flag. An inner wrapper passes over it, because an
            outer one may yet replace it.
    """

    def __init__(self, env: object = None, strict: bool = True) -> None:
        layers = islice(_layers(env), _MOST_LAYERS)
        methods = (_attribute(layer, name) for layer in layers for name in _METHODS)
        self._method: Callable[[], Any] | None = next(filter(_takes_nothing, methods), None)
        self._strict = strict

    def now(self, info: Info) -> bool | None:
        """Say whether the task is solved after this step. None means that there is no signal."""
        try:
            value = next((info[key] for key in SUCCESS_KEYS if info.get(key) is not None), None)
            return _flag(self._ask() if value is None else value)
        except InputError:
            if self._strict:
                raise
            return None

    def _ask(self) -> Any:
        try:
            return self._method and self._method()
        except NotImplementedError:  # a base class's way to say that there is none
            self._method = None
            return None
        except Exception as error:
            raise InputError(f"Asking the env for its success raised {error!r}. {_HINT}") from error

    def during(self, info: Info) -> bool | None:
        """Say whether it was solved at any moment of this step, which may be a repeated action."""
        return info["success_in_repeat"] if "success_in_repeat" in info else self.now(info)


class SuccessFromKey(Wrapper):
    """Takes success from `key` of `info` alone, as `env.success` asks.

    Args:
        key: A dot reaches into a dict or a list. None means that the env has no signal.
    """

    def __init__(self, env: Env, key: str | None) -> None:
        super().__init__(env)
        self._key = key

    def is_success(self) -> None:
        """Hide the methods of the layers inside."""

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        rest = {key: value for key, value in info.items() if key not in SUCCESS_KEYS}
        if self._key is not None:
            rest["is_success"] = find_flag(info, self._key)
        return obs, reward, terminated, truncated, rest


def find_flag(info: Info, key: str) -> bool | None:
    value: Any = info
    for name in [key] if key in info else key.split("."):
        parts = dict(enumerate(value)) if isinstance(value, list | tuple | np.ndarray) else value
        named = {str(k): part for k, part in parts.items()} if hasattr(parts, "items") else {}
        if name not in named:
            hint = suggest(name, named)
            raise InputError(f"env.success={key}, but a step's info has no {name}. {hint}")
        value = named[name]
    return _flag(value)


def _flag(value: Any) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    flag = np.asarray(value.get("task") if isinstance(value, Mapping) else value, object)
    if flag.size != 1 or flag.item() not in (0, 1):
        raise InputError(f"The env's success is {value!r:.80}, which is not one flag. {_HINT}")
    return bool(flag.item())


def either(first: bool | None, second: bool | None) -> bool | None:
    """Join two readings by "or", where None is no reading."""
    return first if second is None else bool(first) or second


def _layers(env: object) -> Iterator[object]:
    """Yield `env` and all that it wraps, outermost first, each once."""
    seen: dict[int, object] = {}  # holds the layers, so that their ids stay unique
    queue = deque([env])
    while queue:
        layer = queue.popleft()
        if layer is not None and id(layer) not in seen:
            seen[id(layer)] = layer
            yield layer
            queue.extend(_attribute(layer, link) for link in _LINKS)


def _attribute(layer: object, name: str) -> Any:
    try:
        return getattr(layer, name, None)
    except Exception as error:  # from a property, or from a `__getattr__` that forwards
        log.debug("Reading %s.%s raised %r.", type(layer).__name__, name, error)
        return None


def _takes_nothing(method: Any) -> bool:
    """A goal env's `is_success(achieved, desired)` is not ours to call."""
    try:
        inspect.signature(method).bind()
    except TypeError:
        return False
    except ValueError:  # compiled code has no signature
        return True
    return True

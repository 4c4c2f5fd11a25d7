"""The one place that knows how an env reports success."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from fastwam.envs.types import Info

log = logging.getLogger(__name__)

_LINKS = ("env", "_env", "rs_env", "_rs_env", "wrapped_env", "unwrapped")
_METHODS = ("is_success", "_check_success")
_MOST_LAYERS = 200  # a property may make a new layer each time that it is read


class SuccessSignal:
    """Reads success from a step's `info`, or else from a method on some layer of `env`.

    The env never asked to be searched, so what cannot be read gives a warning and no signal.
    """

    def __init__(self, env: object = None) -> None:
        layers = islice(_layers(env), _MOST_LAYERS)
        methods = (_attribute(layer, name) for layer in layers for name in _METHODS)
        self._method: Callable[[], Any] | None = next(filter(_takes_nothing, methods), None)
        self._has_warned = False

    def now(self, info: Info) -> bool | None:
        """Say whether the task is solved after this step. None means that there is no signal."""
        value = info.get("is_success", info.get("success"))
        if value is None and self._method is not None:
            try:
                value = self._method()
            except Exception as error:  # such as a base class's NotImplementedError
                log.warning("The env's success is not read, because asking raised %r.", error)
                self._method = None
        if value is None or isinstance(value, bool | float | int):
            return None if value is None else bool(value)
        flag = np.asarray(value.get("task") if isinstance(value, Mapping) else value)
        if flag.size == 1 and flag.dtype.kind in "biuf":
            return bool(flag.item())
        if not self._has_warned:
            self._has_warned = True
            log.warning("The env's success is not read: it is %.80r, and not one flag.", value)
        return None

    def during(self, info: Info) -> bool | None:
        """Say whether it was solved at any moment of this step, which may be a repeated action."""
        return info["success_in_repeat"] if "success_in_repeat" in info else self.now(info)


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

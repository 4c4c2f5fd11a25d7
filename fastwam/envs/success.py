"""The one place that knows how an env reports success."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastwam.envs.types import Info

_LINKS = ("env", "_env", "rs_env", "_rs_env", "wrapped_env", "unwrapped")
_METHODS = ("is_success", "_check_success")


class SuccessSignal:
    """Reads success from a step's `info`, or else from a method on some layer of `env`."""

    def __init__(self, env: object = None) -> None:
        methods = (getattr(layer, name, None) for layer in _layers(env) for name in _METHODS)
        self._method: Callable[[], Any] | None = next(filter(callable, methods), None)

    def now(self, info: Info) -> bool | None:
        """Say whether the task is solved after this step. None means that there is no signal."""
        value = info.get("is_success", info.get("success"))
        if value is None and self._method is not None:
            value = self._method()
        if isinstance(value, Mapping):
            value = value["task"]
        return None if value is None else bool(value)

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
            queue.extend(getattr(layer, link, None) for link in _LINKS)

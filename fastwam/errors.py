"""The failures that fastwam reports as one message, without a traceback."""

import difflib
import math
from collections.abc import Iterable
from importlib.util import find_spec
from numbers import Integral, Real

__all__ = ["FastwamError", "InputError", "NonFiniteError"]


class FastwamError(Exception):
    """A failure whose message is all that the user needs."""


class InputError(FastwamError, ValueError):
    """A setting, an argument or a file cannot be used."""


class NonFiniteError(FastwamError, FloatingPointError):
    """Training met a NaN or an infinity."""

    def __init__(self, quantity: str, step: int) -> None:
        super().__init__(quantity, step)

    def __str__(self) -> str:
        quantity, step = self.args
        return f"Training stopped at step {step}: {quantity} is NaN or infinite."


def suggest(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice closest to `name`, or else all of them."""
    names = sorted(choices)
    if closest := difflib.get_close_matches(str(name), names, n=1, cutoff=0.7):
        return f"Did you mean {closest[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, but is {value!r}.")


def require_number(
    name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> None:
    """Refuse anything but a finite number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, but is {value!r}.")
    if not least <= float(value) <= most:
        bounds = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be {bounds}, but is {value!r}.")


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on without the modules that one of the package's extras installs."""
    for module in modules:
        if find_spec(module) is None:
            raise FastwamError(f"This needs {module}. Install it with: pip install '.[{extra}]'")

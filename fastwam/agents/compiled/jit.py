"""How the kernels are compiled, and kept on disk."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, extending, njit

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# The flags leave out "nnan" and "ninf", so that a NaN reaches the loss and stops the run.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def inner(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, njit(**_INNER_OPTIONS)(function))


def intrinsic(typer: Callable[..., Any]) -> Any:
    """Define a function by the LLVM instructions that it becomes. Callers omit the first `_`."""
    return extending.intrinsic(typer)


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    # Numba watches only the function's own file, and would miss a change to what it calls. It names
    # the cache's files after the function.
    function.__qualname__ += f"_{hashlib.sha256(_SOURCES).hexdigest()[:12]}"
    kernel: Any = njit(nogil=True, **_OPTIONS)(function)
    try:
        kernel.enable_caching()
    except RuntimeError as error:  # no folder is writable, so each process compiles for itself
        log.debug("%s", error)
    return cast(Function, kernel)

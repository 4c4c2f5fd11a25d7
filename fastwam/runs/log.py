"""A command's log, on the console and in its folder."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging.handlers import MemoryHandler
from pathlib import Path
from types import TracebackType
from typing import Any, TextIO

from fastwam.runs.secrets import redact

AT_ONCE = {"at_once": True}  # as a message's `extra`: it tells of a wait, so it is not held back


class _Console:
    """Stands for stdout, and discards what is written once its pipe or its terminal has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return partial(self._attempt, found) if name in ("write", "flush") else found

    def _attempt(self, write: Callable[..., Any], *args: Any) -> Any:
        try:
            return write(*args)
        except OSError:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            return write(*args)


class _ConsoleHandler(logging.Handler):
    """Prints to the `sys.stdout` of the moment, which a progress bar replaces while it is up."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = "Warning: " if record.levelno == logging.WARNING else ""
        print(warning + redact(record.getMessage()), file=sys.stdout, flush=True)


class _FileHandler(logging.FileHandler):
    """Raises if the file cannot be written. `logging` would print a traceback for each message."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        if isinstance(error := sys.exception(), OSError):
            raise error
        super().handleError(record)


def _is_urgent(record: logging.LogRecord) -> bool:
    return hasattr(record, "at_once")


class RunLog:
    """Collects fastwam's messages for the length of a `with` block.

    Until `open`, they are held back: a mistake in the settings then prints only its own message,
    and the log can begin with its header.
    """

    def __init__(self) -> None:
        self._logger = logging.getLogger("fastwam")
        self._held = MemoryHandler(capacity=sys.maxsize, flushLevel=sys.maxsize)
        self._early = _ConsoleHandler(logging.INFO)
        self._early.addFilter(_is_urgent)
        self._handlers: list[logging.Handler] = [self._held, self._early]

    def __enter__(self) -> "RunLog":
        self._before = (self._logger.level, self._logger.propagate)
        self._stdout, sys.stdout = sys.stdout, sys.stdout and _Console(sys.stdout)
        self._logger.setLevel(logging.DEBUG)
        self._logger.propagate = False
        for handler in self._handlers:
            self._logger.addHandler(handler)
        return self

    def open(self, path: Path, header: str) -> None:
        """Start writing to the console and to `path`, which is appended to."""
        file = _FileHandler(path, encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        console = _ConsoleHandler(logging.INFO)
        console.addFilter(lambda record: record.levelno < logging.ERROR)  # the CLI prints errors
        for handler in self._handlers:
            self._logger.removeHandler(handler)
        for handler in (file, console):
            self._logger.addHandler(handler)
            self._handlers.append(handler)
        self._logger.info("%s", header)
        for record in self._held.buffer:
            (file if _is_urgent(record) else self._logger).handle(record)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for handler in self._handlers:
            self._logger.removeHandler(handler)
            with suppress(OSError):  # the write that failed has raised already
                handler.close()
        sys.stdout = self._stdout
        level, self._logger.propagate = self._before
        self._logger.setLevel(level)

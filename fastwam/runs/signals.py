"""Turns SIGINT and SIGTERM into a request that training answers at a safe moment."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A scheduler and a sweep may each send the signal, so only a much later one means "do not wait".
_PATIENCE_SECONDS = 10.0


class Interrupted(SystemExit):
    """Ends the process with the shell's exit code for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


class StopRequest:
    """Holds the number of the signal that asked to stop, if one has."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._since = 0.0

    @contextmanager
    def listening(self) -> Iterator[None]:
        previous = {number: signal.signal(number, self._receive) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._since = number, time.monotonic()
        elif time.monotonic() - self._since > _PATIENCE_SECONDS:
            raise Interrupted(number)

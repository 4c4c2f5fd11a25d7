"""Turns SIGINT, SIGTERM and SIGHUP into a request that is answered at a safe moment."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import NoReturn

STOP_SIGNALS = [sign for sign in signal.Signals if sign.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# A scheduler and a sweep may each send the signal, so only a much later one means "do not wait".
_PATIENCE_SECONDS = 10.0


class Interrupted(SystemExit):
    """Ends the process with the shell's exit code for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


class StopRequest:
    """Holds the number of the signal that asked to stop, if one has.

    Attributes:
        is_safe: Whether stopping right now would lose nothing.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self.is_safe, self._since = False, 0.0

    def raise_if_safe(self) -> None:
        if self.signal is not None and self.is_safe:
            raise Interrupted(self.signal)

    def listening(self) -> AbstractContextManager[None]:
        return handling_stops(self._receive)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._since = number, time.monotonic()
        elif time.monotonic() - self._since > _PATIENCE_SECONDS:
            raise Interrupted(number)


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Handle the stop signals for a block. Under `nohup`, SIGHUP stays ignored."""
    may_handle = threading.current_thread() is threading.main_thread()
    previous = {
        sign: signal.signal(sign, handler)
        for sign in STOP_SIGNALS
        if may_handle and (sign.name != "SIGHUP" or signal.getsignal(sign) != signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for sign, before in previous.items():
            signal.signal(sign, before)


def interrupt(number: int, frame: FrameType | None = None) -> NoReturn:
    """A handler that stops at once, but unlike the system's lets each block clear up."""
    raise Interrupted(number)


@contextmanager
def stopping_afterwards() -> Iterator[None]:
    """Let a block finish before a signal ends the process."""
    request = StopRequest()
    with request.listening():
        yield
    if request.signal is not None:
        raise Interrupted(request.signal)

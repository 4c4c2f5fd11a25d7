"""Progress through a run: a bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from fastwam.runs.log import AT_ONCE

log = logging.getLogger(__name__)

_SECONDS_PER_REDRAW = 0.25
_SECONDS_PER_LINE = 15.0


class ProgressDisplay:
    """Shows steps, speed, time left and the latest score, for the length of a `with` block."""

    def __init__(
        self, total: int, start: int, score: Callable[[], str], plain: bool, unit: str = "steps"
    ) -> None:
        self._total, self._start, self._score, self._unit = total, start, score, unit
        self._bar: Progress | None = None
        if sys.stdout and sys.stdout.isatty() and not plain:
            self._bar = Progress(
                BarColumn(bar_width=20),
                TextColumn("{task.description}", markup=False),
                console=Console(soft_wrap=True),
                auto_refresh=False,  # a drawing thread would fight the update for the GIL
                transient=True,
            )
            self._task = self._bar.add_task("", total=total, completed=start)
        self._began = self._shown = time.perf_counter()

    def __enter__(self) -> "ProgressDisplay":
        if self._bar is not None:
            self._bar.start()
        return self

    def update(self, step: int) -> None:
        now = time.perf_counter()
        if now - self._shown < (_SECONDS_PER_LINE if self._bar is None else _SECONDS_PER_REDRAW):
            return
        self._shown = now
        speed = max(step - self._start, 1) / (now - self._began)
        left = timedelta(seconds=round(max(self._total - step, 0) / speed))
        rate = f"{speed:.0f} {self._unit}/s"
        text = f"{step:,}/{self._total:,}  {rate}  {left} left  {self._score()}"
        if self._bar is None:
            log.info("%s", text.rstrip(), extra=AT_ONCE)
        else:
            self._bar.update(self._task, completed=step, description=text, refresh=True)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._bar is not None:
            self._bar.stop()

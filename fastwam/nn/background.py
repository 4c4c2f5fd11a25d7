"""One job at a time on a thread of its own."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class Background:
    """Runs a job while its caller goes on. A copy or a pickle of it is an idle one."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)  # its thread starts with the first job
        self._job: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        self.wait()
        self._job = self._pool.submit(job)

    def wait(self) -> None:
        """Return once no job is under way, and raise what the last one raised."""
        if self._job is not None:
            self._job.result()
            self._job = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Background, ()

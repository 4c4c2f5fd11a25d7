"""Envs in subprocesses, whose death is an error and whose hang is reported."""

import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import wait

import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fastwam.envs.types import Env
from fastwam.errors import FastwamError
from fastwam.runs.signals import STOP_SIGNALS, Interrupted, StopRequest

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 5
_WARN_SECONDS = 60


class WorkerVecEnv(SubprocVecEnv):
    """A `SubprocVecEnv` whose workers leave the stop signals to the training process.

    A terminal and a scheduler both signal the whole process group, and the trainer needs its envs
    in order to save. The workers come from a fork server, so none inherits a GL context.
    """

    def __init__(self, factories: Sequence[Callable[[], Env]], stop: StopRequest) -> None:
        self.processes, self._stop = [], stop
        with self._naming_dead_workers():
            super().__init__([partial(_start_worker, factory) for factory in factories])

    def reset(self) -> VecEnvObs:
        with self._naming_dead_workers():
            return super().reset()

    def step_async(self, actions: np.ndarray) -> None:
        with self._naming_dead_workers():
            super().step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        with self._naming_dead_workers():
            self._await_replies()
            return super().step_wait()

    def _await_replies(self) -> None:
        """Name a worker that takes long, and give up on it once the run is asked to stop."""
        for index, remote in enumerate(self.remotes):
            seconds = 0
            while not remote.poll(1):
                seconds += 1
                stopping = self._stop.signal is not None and seconds >= _CLOSE_SECONDS
                if stopping or seconds % _WARN_SECONDS == 0:
                    log.warning("Env worker %d has not finished its step in %d s.", index, seconds)
                if stopping:
                    raise Interrupted(self._stop.signal or 0)

    def close(self) -> None:
        # Unlike SB3's, this reads no reply, so it also ends after an interrupted step.
        for remote, process in zip(self.remotes, self.processes, strict=True):
            if not remote.closed and process.is_alive() and not self.waiting:
                remote.send(("close", None))
                process.join(_CLOSE_SECONDS)
            process.kill()
            remote.close()
        self.closed = True

    @contextmanager
    def _naming_dead_workers(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            ended = wait([process.sentinel for process in self.processes], _CLOSE_SECONDS)
            dead = [
                f"worker {index} (exit code {process.exitcode})"
                for index, process in enumerate(self.processes)
                if process.sentinel in ended
            ]
            for process in self.processes:
                process.kill()
                process.join()
            raise FastwamError(f"An env's process died: {', '.join(dead)}.") from error


def _start_worker(factory: Callable[[], Env]) -> Env:
    for sign in STOP_SIGNALS:
        signal.signal(sign, signal.SIG_IGN)
    return factory()

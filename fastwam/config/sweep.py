"""Runs each job of a sweep in a process of its own, under any of Hydra's launchers.

A job then gives the result that it gives alone, and not even a hard crash reaches the others.
"""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import FrameType

import psutil
from omegaconf import OmegaConf

from fastwam.config.request import Request
from fastwam.errors import FastwamError
from fastwam.runs.files import explaining_disk_errors, to_yaml, write_text
from fastwam.runs.folder import RunFolder, RunInUseError
from fastwam.runs.machine import CORES_VARIABLE, usable_cores
from fastwam.runs.secrets import print_traceback, redact
from fastwam.runs.signals import STOP_SIGNALS, Interrupted, handling_stops

Job = Callable[[Request], float | None]

_MODULE = "fastwam.config.sweep"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS")


def cores_per_job(threads: int, n_envs: int, subprocess: bool) -> int:
    """Return a parallel job's cores. A second job uses a core better than a learner's thread."""
    return max(threads, n_envs if subprocess else 1, 1)


def gpus_per_job(device: str, overrides: Iterable[str], *requested: object) -> int | None:
    """Return the GPUs to ask a launcher for, unless they are `requested` in another way.

    All jobs get the same, and `device` is the default while the `overrides` sweep over it.
    """
    devices = [str(device), *(text for text in overrides if text.startswith("device="))]
    indices = re.findall(r"cuda(?::(\d+))?", " ".join(devices))
    return None if any(requested) else max((int(i or 0) + 1 for i in indices), default=None)


OmegaConf.register_new_resolver("gpus_per_job", gpus_per_job, replace=True)
OmegaConf.register_new_resolver("cores_per_job", cores_per_job, replace=True)
OmegaConf.register_new_resolver(
    "jobs_that_fit", lambda *job: max(usable_cores() // cores_per_job(*job), 1), replace=True
)


def run_job(job: Job, request: Request) -> float | None:
    """Return `job(request)` from a child process. If it fails, say so at once and raise."""
    environment = {
        **os.environ,
        **dict.fromkeys(_THREAD_VARIABLES, str(request.config["threads"])),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    if request.is_parallel:
        needs = (request.config[key] for key in ("threads", "n_envs", "subprocess"))
        environment[CORES_VARIABLE] = str(cores_per_job(*needs))
    with tempfile.TemporaryDirectory() as scratch:
        mailbox = Path(scratch, "job.pickle")  # private to this process and its child
        mailbox.write_bytes(pickle.dumps((job, request)))
        command = [sys.executable, "-m", _MODULE, str(mailbox)]
        # However this block is left, closing the child's input tells it to save and stop.
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as child:
            try:
                child.wait()
            except KeyboardInterrupt:
                child.communicate()
                raise
        outcome = pickle.loads(mailbox.read_bytes())

    if isinstance(outcome, tuple):  # still the request
        if abs(child.returncode) % 128 in STOP_SIGNALS and child.returncode not in STOP_SIGNALS:
            raise FastwamError(f"The job in {request.sweep_dir} was interrupted.")
        outcome = FastwamError(f"Its process died with exit code {child.returncode}.")
        _record_failure(request, outcome, crashed=True)
    if isinstance(outcome, FastwamError):
        message = f"The job in {request.sweep_dir} failed. {outcome}"
        print(message, file=sys.stderr, flush=True)
        raise FastwamError(message)
    objective: float | None = outcome
    return objective


def stopping_jobs_on_signal() -> AbstractContextManager[None]:
    """Make a stop signal end the whole sweep, once its jobs on this machine have saved."""

    def stop(number: int, frame: FrameType | None) -> None:
        jobs = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # it ended by itself meanwhile
                if _MODULE in process.cmdline():
                    process.terminate()
                    jobs.append(process)
        psutil.wait_procs(jobs)
        print("Sweep interrupted. Repeat it with the same hydra.sweep.dir to go on.", flush=True)
        raise Interrupted(number)

    return handling_stops(stop)


@contextmanager
def recording_refusal(request: Request) -> Iterator[None]:
    """Let a block that prepares one of a sweep's jobs fail as that job would."""
    try:
        yield
    except Exception as error:
        if request.sweep_dir is not None:
            _record_failure(request, error, crashed=False)
        raise


def _record_failure(request: Request, error: Exception, crashed: bool) -> None:
    """Leave a result where the job could not, so that a report lists it."""
    chosen = request.config["resume"] or request.config["run_dir"] or request.sweep_dir
    run = RunFolder(Path(str(chosen)).expanduser())
    with suppress(RunInUseError, OSError):  # the failure is raised either way
        if run.log.exists() and crashed and not run.result.exists():
            with run.lock():
                run.write_result("failed", error=str(error))
        elif chosen == request.sweep_dir and (run.is_unused() or run.holds_only_a_refusal()):
            with RunFolder.claim(run, ""):
                write_text(run.config, to_yaml(request.config))
                run.write_result("failed", steps=0, error=str(error))


def _serve(mailbox: Path) -> None:
    """The child's side of `run_job`."""

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    job, request = pickle.loads(mailbox.read_bytes())
    sys.argv = request.command
    outcome: float | FastwamError | None
    try:
        with explaining_disk_errors():
            outcome = job(request)
    except Exception as error:
        if not isinstance(error, FastwamError):
            print_traceback(error)
        outcome = FastwamError(redact(str(error)) or type(error).__name__)
        _record_failure(request, error, crashed=False)
    mailbox.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))

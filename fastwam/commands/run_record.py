"""What `fastwam train` writes in a run's folder before it learns, and how learning ended."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from fastwam.agents.finite import check_weights
from fastwam.commands.next_steps import next_command
from fastwam.config.request import Request
from fastwam.config.resume import Plan
from fastwam.errors import FastwamError, InputError
from fastwam.evaluation.callback import EvalMetricCallback
from fastwam.runs.checkpoint import Checkpoint, locate, recover
from fastwam.runs.files import read_json, to_yaml, write_json, write_text
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.provenance import provenance
from fastwam.runs.secrets import without_credentials
from fastwam.runs.signals import Interrupted
from fastwam.runs.trust import remember_as_own
from fastwam.training.checkpoints import CheckpointCallback
from fastwam.training.progress import EvalLogCallback
from fastwam.training.run import Run
from fastwam.training.setup import Setup, task_name

log = logging.getLogger(__name__)


def open_last(folder: RunFolder, plan: Plan) -> Checkpoint | None:
    """Return the checkpoint that the run goes on from, if it has one."""
    if locate(folder.last) is None:
        if plan.continues and folder.has_saved():
            raise InputError(
                f"{folder.last} is gone, so the run cannot go on. Starting again there would erase "
                "its evaluations and curves. Restore that folder, or begin a new run."
            )
        return None
    last, steps = Checkpoint.open(folder.last), plan.config["steps"]
    if "steps" in plan.changes and int(steps) < (done := last.manifest["step"]):
        raise InputError(f"steps={steps} is less than the {done} already done.")
    return last


def require_same_parent(setup: Setup) -> None:
    """A run that was killed before its first save starts again, and must do so from its parent."""
    folder = setup.folder
    if setup.last is not None or not folder.provenance.exists():
        return
    before, now = read_json(folder.provenance).get("parent"), _parentage(setup).get("parent")
    if before and now and before["weights"] != now["weights"]:
        raise InputError(
            f"{folder.path} began from init={setup.settings.init} at step {before['step']:,}, and "
            "stopped before its first save. That policy has changed since. Start a new run from it."
        )


def begin_record(
    run: Run, checkpoints: CheckpointCallback, plan: Plan, request: Request, run_log: RunLog
) -> None:
    """Make the first changes to the folder, now that the settings have proved good."""
    folder, algorithm = run.setup.folder, type(run.agent).__name__
    if plan.is_own:
        remember_as_own(plan.config)
    record = provenance(request.command, request.search_path)
    if had_begun := plan.continues and folder.provenance.exists():
        folder.add_resumption(record)  # first, so that a full disk leaves the result as it was
    folder.result.unlink(missing_ok=True)
    folder.log.touch()  # with the config, it marks the folder as a run's
    write_text(folder.config, to_yaml(plan.config))
    header = f"{algorithm} on {task_name(run.setup.settings)}, {datetime.now():%Y-%m-%d %H:%M:%S}"
    shown = to_yaml(without_credentials(plan.config))
    run_log.open(folder.log, f"{header}, in {folder.path}\n{shown}")

    if had_begun:
        log.info("Resuming at step %s.", f"{checkpoints.saved_steps:,}")
    else:
        write_json(
            folder.provenance, record | {"recipe_keys": request.recipe_keys} | _parentage(run.setup)
        )
    for key, (old, new) in plan.changes.items():
        log.info("%s changes from %s to %s.", key, old, new)
    for checkpoint in (folder.best, folder.last):
        recover(checkpoint)
    folder.rewind_logs(checkpoints.log_sizes)
    for inner in (folder.videos, folder.metrics):
        inner.mkdir(exist_ok=True)


@contextmanager
def recording_result(
    run: Run,
    evaluation: EvalMetricCallback,
    eval_log: EvalLogCallback,
    checkpoints: CheckpointCallback,
    request: Request,
) -> Iterator[None]:
    """Answer the stop signals for a block, and write in `result.json` how it ended."""
    folder = run.setup.folder

    def record(status: str, steps: int, **fields: Any) -> None:
        own = {k: x for k, x in run.progress(evaluation.train_seconds).items() if k != "step"}
        folder.write_result(status, steps=steps, **own | eval_log.latest, **fields)

    try:
        with run.setup.stop.listening():
            try:
                yield
            except Interrupted:
                checkpoints.save_held()
                raise
            except ValueError:
                check_weights(run.agent)  # PyTorch's distributions refuse a NaN before we see it
                raise
    except Interrupted:
        record("interrupted", saved := checkpoints.saved_steps)
        command = next_command("train", "resume", folder, run.setup.config, request)
        log.info("Interrupted, and saved at step %s. Go on with:\n  %s", saved, command)
        raise
    except Exception as error:
        with suppress(OSError):  # on a full disk, the first error is the one to report
            record("failed", run.agent.num_timesteps, error=str(error))
            log.error("%s", error, exc_info=not isinstance(error, FastwamError))
        if isinstance(error, OSError):
            raise FastwamError(f"The run in {folder.path} failed: {error}") from error
        raise
    seconds = round(evaluation.eval_seconds, 3)
    record("finished", run.agent.num_timesteps, solved=evaluation.solved, eval_seconds=seconds)


def _parentage(setup: Setup) -> dict[str, Any]:
    if setup.settings.init is None or (parent := setup.source) is None:
        return {}
    facts = {"step": parent.manifest["step"], "weights": parent.manifest["files"]["weights.pt"]}
    return {"parent": {"checkpoint": str(parent.path.absolute()), **facts}}

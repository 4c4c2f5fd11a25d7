"""`fastwam train`: build the run, train it, film it, and say what to do next."""

import logging
import shlex
import sys
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from fastwam.errors import FastwamError, InputError
from fastwam.evaluation.scores import SCORE_FIELDS, describe_scores
from fastwam.runs.board import Board
from fastwam.runs.checkpoint import Checkpoint, locate, recover
from fastwam.runs.files import to_yaml, write_json, write_text
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.provenance import provenance
from fastwam.runs.signals import Interrupted
from fastwam.workflows.build_env import EnvRecipe, with_wrappers
from fastwam.workflows.build_imitator import is_imitation
from fastwam.workflows.checkpoints import read_policy
from fastwam.workflows.config import Request, flatten, is_under
from fastwam.workflows.filming import film
from fastwam.workflows.imitation import ImitationTraining
from fastwam.workflows.reinforcement import ReinforcementTraining
from fastwam.workflows.resume import Plan, plan_run
from fastwam.workflows.settings import TrainSettings, parse
from fastwam.workflows.sweep import run_job
from fastwam.workflows.training import Training
from fastwam.workflows.trust import untrusted_names
from fastwam.workflows.video_reinforcement import VideoReinforcementTraining

log = logging.getLogger(__name__)


def main(cfg: DictConfig) -> float | None:
    """Return the last evaluation's `objective`, or None if evaluation is off."""
    request = read_request(cfg)
    return train(request) if request.sweep_dir is None else run_job(train, request)


def read_request(cfg: DictConfig) -> Request:
    """Resolve the config, with the wrappers that the algorithm needs among the env's."""
    request = Request.from_hydra(cfg)
    config = request.config
    needed = config.pop("algo_wrappers") + (["camera"] if config["algo"].get("frames") else [])
    if config["env"] is not None:
        config["env"] = with_wrappers(config["env"], needed)
    for key in request.typed:
        if is_under(key, ["reward"]) and not is_under(key, ["reward.path", "reward.refit"]):
            raise InputError(
                f"{key} is for `fastwam reward`. Train on its folder, by reward.path=."
            )
    return request


def train(request: Request) -> float | None:
    plan = plan_run(request)
    settings = parse(TrainSettings, plan.config)
    torch.set_num_threads(settings.threads)

    with ExitStack() as cleanup:
        run_log = cleanup.enter_context(RunLog())
        task = _task_name(settings)
        run = cleanup.enter_context(RunFolder.claim(plan.folder, task))
        plan = plan_run(request)  # again, now that no other process can be changing the folder
        if plan.continues and not plan.changes and run.read_result().get("status") == "finished":
            print(f"{run.path} has already finished. A larger steps= extends it.")
            return run.read_result().get(settings.objective)

        last = _open_last(run, settings.steps, "steps" in plan.changes)
        training = training_class(settings)(plan.config, settings, run, last, cleanup)
        _open_run(training, plan, request, run_log)
        board = cleanup.enter_context(closing(Board(run.tensorboard)))
        if last is None:
            scalars = [f"eval/{name}" for name in SCORE_FIELDS]
            board.add_hyperparameters(dict(flatten(plan.config)), scalars)
        _learn(training, board, request)

        checkpoint = Checkpoint.open(run.path)
        videos = _film(training, checkpoint, board)
        log.info("%s", _summary(training, request, checkpoint, videos))
        objective: float | None = training.latest.get(settings.objective)
        return objective


def training_class(settings: TrainSettings) -> type[Training]:
    if settings.reward is None or settings.reward.path is None:
        return ImitationTraining if is_imitation(settings.algo) else ReinforcementTraining
    if is_imitation(settings.algo):
        raise InputError("reward.path is set, but imitation takes no reward.")
    return VideoReinforcementTraining


def _task_name(settings: TrainSettings) -> str:
    if settings.env is None:
        return "+".join(path.stem for path in settings.data.paths[:2])
    return EnvRecipe(settings.env, settings.wrapper, Path()).name


def _open_last(run: RunFolder, steps: int, steps_changed: bool) -> Checkpoint | None:
    if locate(run.last) is None:
        return None
    last = Checkpoint.open(run.last)
    if steps_changed and steps < last.manifest["step"]:
        raise InputError(f"steps={steps} is less than the {last.manifest['step']} already done.")
    return last


def _open_run(training: Training, plan: Plan, request: Request, run_log: RunLog) -> None:
    """Make the first changes to the folder, now that the settings have proved good."""
    run, algorithm = training.run, type(training.model).__name__
    config = to_yaml(plan.config)
    run.result.unlink(missing_ok=True)
    write_text(run.config, config)
    header = f"{algorithm} on {_task_name(training.settings)}, {datetime.now():%Y-%m-%d %H:%M:%S}"
    run_log.open(run.log, f"{header}, in {run.path}\n{config}")

    record = provenance(request.command)
    if plan.continues:
        run.add_resumption(record)
        log.info("Resuming at step %s.", f"{training.saved_steps:,}")
    else:
        write_json(run.provenance, record)
    for key, (old, new) in plan.changes.items():
        log.info("%s changes from %s to %s.", key, old, new)
    for checkpoint in (run.best, run.last):
        recover(checkpoint)
    run.rewind_logs(training.log_sizes)
    for folder in (run.videos, run.metrics):
        folder.mkdir(exist_ok=True)


def _learn(training: Training, board: Board, request: Request) -> None:
    """Train, and record how that ended."""
    run = training.run

    def record(status: str, steps: int, **fields: Any) -> None:
        own = {key: value for key, value in training.progress().items() if key != "step"}
        run.write_result(status, steps=steps, **own | training.latest, **fields)

    try:
        training.learn(board, plain_progress=request.sweep_dir is not None)
    except Interrupted:
        record("interrupted", training.saved_steps)
        command = _next_command("train", "resume", training, request)
        log.info(
            "Interrupted, and saved at step %s. Go on with:\n  %s", training.saved_steps, command
        )
        raise
    except Exception as error:
        with suppress(OSError):  # on a full disk, the first error is the one to report
            record("failed", training.model.num_timesteps, error=str(error))
            log.error("%s", error, exc_info=not isinstance(error, FastwamError))
        if isinstance(error, OSError):
            raise FastwamError(f"The run in {run.path} failed: {error}") from error
        raise
    record(
        "finished",
        training.model.num_timesteps,
        solved=training.evaluator.solved,
        eval_seconds=round(training.evaluator.seconds, 3),
    )


def _film(training: Training, checkpoint: Checkpoint, board: Board) -> list[Path]:
    settings = training.settings
    if not settings.video.episodes or training.recipe is None:
        return []
    policy = read_policy(checkpoint, settings.device, trust=True)
    videos = film(
        {"": (policy, training.recipe)},
        settings,
        training.run,
        settings.eval.deterministic,
        settings.eval.max_steps,
    )
    if videos:
        board.add_video("eval/video", videos[0], training.model.num_timesteps)
    return videos


def _summary(
    training: Training, request: Request, checkpoint: Checkpoint, videos: list[Path]
) -> str:
    run, progress = training.run, training.run.read_result()
    ending = "Solved" if training.evaluator.solved else "Finished"
    simulated = f" ({progress['sim_steps']:,} simulated)" if progress["sim_steps"] else ""
    seconds = progress["train_seconds"]
    lines = [
        f"\n{ending} after {progress['steps']:,} steps{simulated} and {seconds:.0f} s of training."
    ]
    if scores := checkpoint.manifest.get("scores"):
        lines.append(
            f"  Best score  {describe_scores(scores)}, at step {checkpoint.manifest['step']:,}"
        )
    elif training.latest:
        lines.append(f"  Last score  {describe_scores(training.latest)}")
    lines.append(f"  Checkpoint  {checkpoint.path}")
    lines += [f"  Video       {path}" for path in videos]
    lines.append(f"  Curves      tensorboard --logdir {shlex.quote(str(run.tensorboard))}")
    if run.predictions.exists():
        lines.append(f"  Plot        {run.predictions}")
    if training.recipe is None:
        lines.append(f"Call it from Python:\n  fastwam.load_policy({str(run.path)!r})")
    else:
        command = _next_command("eval", "checkpoint", training, request)
        lines.append(f"Score it on fresh episodes:\n  {command}")
    return "\n".join(lines)


def _next_command(name: str, key: str, training: Training, request: Request) -> str:
    """Spell a command that opens this run, the way that the user spelt this one."""
    script = Path(sys.argv[0]).with_name(f"{name}.py")
    is_script = sys.argv[0].endswith("train.py") and script.exists()
    program = ["python", str(script)] if is_script else ["fastwam", name]
    trust = ["trust=true"] if untrusted_names(training.config, request.search_path) else []
    return shlex.join([*program, *request.flags, f"{key}={training.run.path}", *trust])

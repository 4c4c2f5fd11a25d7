"""`fastwam train`: build the run, train it, film it, and say what to do next."""

import gc
import logging
import math
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from fastwam.commands.filming import film
from fastwam.commands.next_steps import next_command, summary
from fastwam.config.nodes import Config, flatten, is_under
from fastwam.config.recipes import with_recipes
from fastwam.config.request import Request
from fastwam.config.resume import Plan, plan_run
from fastwam.config.settings import TrainSettings, parse
from fastwam.config.sweep import run_job
from fastwam.config.tasks import task_names
from fastwam.errors import FastwamError, InputError
from fastwam.evaluation.scores import SCORE_FIELDS
from fastwam.policies.policy import Policy
from fastwam.policies.stored import read_policy
from fastwam.runs.board import Board
from fastwam.runs.checkpoint import Checkpoint, locate, recover
from fastwam.runs.files import read_json, to_yaml, write_json, write_text
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.provenance import provenance
from fastwam.runs.secrets import without_credentials
from fastwam.runs.signals import Interrupted
from fastwam.runs.trackers import Tracker, check_tracker
from fastwam.runs.trust import remember_as_own
from fastwam.training.agents import Traits
from fastwam.training.envs import EnvRecipe, with_wrappers
from fastwam.training.imitation import build_imitation
from fastwam.training.inheritance import Parent
from fastwam.training.parts import Parts, Setup
from fastwam.training.reinforcement import build_reinforcement
from fastwam.training.run import Run

log = logging.getLogger(__name__)

_TIE_BREAK = 1e-6  # far less than one episode's share of success
_TRAINING_REWARD_KEYS = [
    f"reward.{name}" for name in ("path", "signal", "refit", "frame_rate", "transfer")
]


def main(cfg: DictConfig) -> float | None:
    """Return the last evaluation's `objective`, or None if evaluation is off."""
    request = read_request(cfg)
    return train(request) if request.sweep_dir is None else run_job(train, request)


def read_request(cfg: DictConfig) -> Request:
    """Resolve the config, with the run's recipes, its parent's settings and its wrappers."""
    request = Request.from_hydra(cfg)
    parent, env = Parent.of(request), request.config["env"]
    if env and "_target_" not in env and request.config["resume"] is None:
        raise InputError(f"env.{next(iter(env))} is set, but there is no env._target_ to build.")
    recipes = ["several_tasks"] if env and task_names(env)[1:] else []
    recipes += [parent.recipe_for(request.config["algo"])] if parent else []
    request = with_recipes(request, recipes)
    if parent is not None:
        parent.copy_settings_into(request)

    config = request.config
    needed = config.pop("algo_wrappers") + (["camera"] if config["algo"].get("frames") else [])
    if config["env"] is not None:
        config["env"] = with_wrappers(config["env"], needed)
    for key in request.typed:
        if is_under(key, ["reward"]) and not is_under(key, _TRAINING_REWARD_KEYS):
            raise InputError(
                f"{key} is for `fastwam reward`. Train on its folder, by reward.path=."
            )
    return request


def train(request: Request) -> float | None:
    plan = plan_run(request)
    settings = parse(TrainSettings, plan.config)
    if request.is_parallel and request.sweep_dir and (settings.env or {}).get("real"):
        raise InputError(
            "env.real=true has one robot, so a sweep's jobs must run one after another. "
            "Remove hydra/launcher."
        )
    if request.is_search and request.sweep_dir and not settings.eval.every:
        raise InputError("A search needs an objective, but eval.every=0 turns evaluation off.")
    if settings.tracker is not None:
        check_tracker(settings.tracker)
    torch.set_num_threads(settings.threads)

    with ExitStack() as cleanup:
        run_log = cleanup.enter_context(RunLog())
        task = _task_name(settings)
        folder = cleanup.enter_context(RunFolder.claim(plan.folder, task))
        plan = plan_run(request)  # again, now that no other process can be changing the folder
        if plan.continues and not plan.changes and folder.read_result().get("status") == "finished":
            print(f"{folder.path} has already finished. A larger steps= extends it.")
            return _objective(folder.read_result(), settings)

        board, checkpoint = _build_and_learn(plan, settings, folder, request, run_log, cleanup)
        gc.collect()  # the simulators and the replay buffer make room for the film's own
        videos = _film(settings, plan.config, folder, checkpoint, board)
        log.info("%s", summary(folder, plan.config, request, checkpoint, videos))
        return _objective(folder.read_result(), settings)


def _build_and_learn(
    plan: Plan,
    settings: TrainSettings,
    folder: RunFolder,
    request: Request,
    run_log: RunLog,
    cleanup: ExitStack,
) -> tuple[Board, Checkpoint]:
    """Return the run's board, which `cleanup` closes, and the checkpoint that it hands over."""
    last = _open_last(folder, settings, plan)
    with ExitStack() as envs:
        setup = Setup(plan.config, settings, folder, last, envs)
        _require_same_parent(setup)
        run = Run(build_parts(setup))
        _open_folder(run, plan, request, run_log)
        shown = dict(flatten(without_credentials(plan.config)))
        tracker = Tracker(settings.tracker, folder.path, shown) if settings.tracker else None
        board = cleanup.enter_context(closing(Board(folder.tensorboard, tracker)))
        if last is None:
            scalars = [f"eval/{name}" for name in SCORE_FIELDS]
            board.add_hyperparameters(shown, scalars)
        _learn(run, board, request)
    return board, run.open_best() or Checkpoint.open(folder.last)


def build_parts(setup: Setup) -> Parts:
    imitates = Traits.of(setup.settings.algo).imitates
    return build_imitation(setup) if imitates else build_reinforcement(setup)


def _objective(record: dict[str, Any], settings: TrainSettings) -> float | None:
    """Return what a search maximises. By default that ranks runs as `best/` ranks checkpoints."""
    if settings.env is None:
        error = record.get("metrics", {}).get("action_error")
        return None if error is None else -float(error["mean"])
    if settings.objective is None and "success_final" in record:
        return float(record["success_final"] + _TIE_BREAK * math.asinh(record["return_mean"]))
    return record.get(settings.objective or "return_mean")


def _task_name(settings: TrainSettings) -> str:
    if settings.env is None:
        return "+".join(path.stem for path in settings.data.paths[:2])
    return EnvRecipe(settings.env, settings.wrapper, Path()).name


def _open_last(folder: RunFolder, settings: TrainSettings, plan: Plan) -> Checkpoint | None:
    if locate(folder.last) is None:
        if plan.continues and folder.has_saved():
            raise InputError(
                f"{folder.last} is gone, so the run cannot go on. Starting again there would erase "
                "its evaluations and curves. Restore that folder, or begin a new run."
            )
        return None
    last = Checkpoint.open(folder.last)
    if "steps" in plan.changes and settings.steps < (done := last.manifest["step"]):
        raise InputError(f"steps={settings.steps} is less than the {done} already done.")
    return last


def _open_folder(run: Run, plan: Plan, request: Request, run_log: RunLog) -> None:
    """Make the first changes to the folder, now that the settings have proved good."""
    folder, algorithm = run.folder, type(run.model).__name__
    if plan.is_own:
        remember_as_own(plan.config, request.search_path)
    record = provenance(request.command, request.search_path)
    if had_begun := plan.continues and folder.provenance.exists():
        folder.add_resumption(record)  # first, so that a full disk leaves the result as it was
    folder.result.unlink(missing_ok=True)
    folder.log.touch()  # with the config, it marks the folder as a run's
    write_text(folder.config, to_yaml(plan.config))
    header = f"{algorithm} on {_task_name(run.settings)}, {datetime.now():%Y-%m-%d %H:%M:%S}"
    shown = to_yaml(without_credentials(plan.config))
    run_log.open(folder.log, f"{header}, in {folder.path}\n{shown}")

    if had_begun:
        log.info("Resuming at step %s.", f"{run.saved_steps:,}")
    else:
        write_json(folder.provenance, record | _parentage(run.parts.setup))
    for key, (old, new) in plan.changes.items():
        log.info("%s changes from %s to %s.", key, old, new)
    for checkpoint in (folder.best, folder.last):
        recover(checkpoint)
    folder.rewind_logs(run.log_sizes)
    for inner in (folder.videos, folder.metrics):
        inner.mkdir(exist_ok=True)


def _parentage(setup: Setup) -> dict[str, Any]:
    if setup.settings.init is None or (parent := setup.source) is None:
        return {}
    facts = {"step": parent.manifest["step"], "weights": parent.manifest["files"]["weights.pt"]}
    return {"parent": {"checkpoint": str(parent.path.absolute()), **facts}}


def _require_same_parent(setup: Setup) -> None:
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


def _learn(run: Run, board: Board, request: Request) -> None:
    """Train, and record how that ended."""
    folder = run.folder

    def record(status: str, steps: int, **fields: Any) -> None:
        own = {key: value for key, value in run.progress().items() if key != "step"}
        folder.write_result(status, steps=steps, **own | run.latest, **fields)

    try:
        run.train(board, plain_progress=request.sweep_dir is not None)
    except Interrupted:
        record("interrupted", run.saved_steps)
        command = next_command("train", "resume", folder, run.parts.setup.config, request)
        log.info("Interrupted, and saved at step %s. Go on with:\n  %s", run.saved_steps, command)
        raise
    except Exception as error:
        with suppress(OSError):  # on a full disk, the first error is the one to report
            record("failed", run.model.num_timesteps, error=str(error))
            log.error("%s", error, exc_info=not isinstance(error, FastwamError))
        if isinstance(error, OSError):
            raise FastwamError(f"The run in {folder.path} failed: {error}") from error
        raise
    seconds = round(run.eval_seconds, 3)
    record("finished", run.model.num_timesteps, solved=run.solved, eval_seconds=seconds)


def _film(
    settings: TrainSettings, config: Config, folder: RunFolder, checkpoint: Checkpoint, board: Board
) -> list[Path]:
    if not settings.video.episodes or settings.env is None:
        return []
    loaded = read_policy(checkpoint, settings.device, trust=True, config=config)
    policy = Policy.of(loaded.spec, loaded.actor)
    recipe = EnvRecipe(settings.env, settings.wrapper, folder.path)
    videos = film(
        {"": (policy, recipe.at(checkpoint.manifest.get("scheduled", {})))},
        settings,
        folder,
        settings.eval.deterministic,
        settings.eval.max_steps,
    )
    if videos:
        board.add_video("eval/video", videos[0], folder.read_result()["steps"])
    return videos

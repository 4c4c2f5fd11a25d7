"""`fastwam train`: build the run, learn, record a video, and say what to do next."""

import gc
import logging
import math
from contextlib import ExitStack, closing
from typing import Any

import torch
from omegaconf import DictConfig
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)

from fastwam.commands.distributed import as_rank_zero, run_worker, shut_down_workers
from fastwam.commands.next_steps import summary
from fastwam.commands.run_end import fresh_scores, load_own, record_run_videos
from fastwam.commands.run_record import (
    begin_record,
    open_last,
    recording_result,
    require_same_parent,
)
from fastwam.config.nodes import build, flatten
from fastwam.config.request import Request
from fastwam.config.resume import Plan, plan_run
from fastwam.config.settings import TrainSettings, parse
from fastwam.config.sweep import run_job
from fastwam.errors import InputError
from fastwam.evaluation.callback import EvalMetricCallback
from fastwam.evaluation.diagnosis import describe_checks, diagnose
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.evaluation.scores import SCORE_FIELDS
from fastwam.imitation import workers
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.logger import RunLogger
from fastwam.runs.progress import ProgressDisplay
from fastwam.runs.secrets import without_credentials
from fastwam.runs.trackers import Tracker, check_tracker
from fastwam.training.agents import AlgorithmTraits
from fastwam.training.checkpoints import BestCheckpointCallback, CheckpointCallback, open_best
from fastwam.training.distillation import build_distillation
from fastwam.training.imitation import build_imitation
from fastwam.training.progress import EvalLogCallback, ProgressCallback
from fastwam.training.reinforcement import build_reinforcement
from fastwam.training.request import read_request
from fastwam.training.run import Run
from fastwam.training.setup import Setup, task_name

log = logging.getLogger(__name__)

_TIE_BREAK = 1e-6  # far less than one episode's share of success


def main(cfg: DictConfig) -> float | None:
    """Return the last evaluation's `objective`, or None if evaluation is off."""
    if workers.world()[0]:  # under torchrun, every rank but 0
        run_worker()
        return None
    request = read_request(cfg)
    return train(request) if request.sweep_dir is None else run_job(train, request)


def train(request: Request) -> float | None:
    plan = plan_run(request)
    settings = parse(TrainSettings, plan.config)
    _check_request(request, settings)
    torch.set_num_threads(settings.threads)

    with ExitStack() as cleanup:
        run_log = cleanup.enter_context(RunLog())
        folder = cleanup.enter_context(RunFolder.claim(plan.folder, task_name(settings)))
        plan = plan_run(request)  # again, now that no other process can be changing the folder
        if plan.continues and not plan.changes and folder.read_result().get("status") == "finished":
            print(f"{folder.path} has already finished. A larger steps= extends it.")
            shut_down_workers()
            return _objective(folder.read_result(), settings)

        with ExitStack() as envs:
            setup = Setup(plan.config, settings, folder, open_last(folder, plan), envs)
            with as_rank_zero(run := build_run(setup)):
                logger = learn(run, plan, request, run_log, cleanup)
        checkpoint = open_best(folder) or Checkpoint.open(folder.last)
        if isinstance(run.evaluator, HeldOutEvaluator) and settings.eval.every:
            policy = load_own(checkpoint, settings, plan.config)
            log.info("\n%s", describe_checks(diagnose(run.evaluator, policy)))
        is_simulator = setup.is_simulator
        del setup, run
        gc.collect()  # the simulators and the replay buffer make room for the video's own
        videos = record_run_videos(settings, plan.config, folder, checkpoint, logger)
        fresh = fresh_scores(settings, plan.config, folder, checkpoint) if is_simulator else None
        log.info("%s", summary(folder, plan.config, request, checkpoint, fresh, videos))
        return _objective(folder.read_result(), settings)


def build_run(setup: Setup) -> Run:
    """Build the envs or the data, the normalizer and the agent. This writes nothing."""
    require_same_parent(setup)
    traits = AlgorithmTraits.of(setup.settings.algo)
    if traits.distils:
        return build_distillation(setup)
    if setup.settings.teacher is not None:
        raise InputError("teacher= is for algo=distill. To start from a policy, use init=.")
    return build_imitation(setup) if traits.imitates else build_reinforcement(setup)


def learn(run: Run, plan: Plan, request: Request, run_log: RunLog, cleanup: ExitStack) -> RunLogger:
    """Run the agent's `learn` with its callbacks. Return its logger, which `cleanup` closes."""
    settings, agent, eval_log = run.setup.settings, run.agent, EvalLogCallback(run)
    users = {name: _user_callback(name, node) for name, node in settings.callbacks.items() if node}
    on_new_best = [x for x in users.values() if isinstance(x, StopTrainingOnRewardThreshold)]
    after_eval = [x for x in users.values() if isinstance(x, StopTrainingOnNoModelImprovement)]
    on_step = [x for x in users.values() if x not in (*on_new_best, *after_eval)]
    keeping = [BestCheckpointCallback(run)] if run.keeps_best else []
    evaluation = EvalMetricCallback(
        run.evaluator,
        callback_on_new_best=CallbackList([*keeping, *on_new_best]),
        callback_after_eval=CallbackList([eval_log, *after_eval]),
        eval_freq=settings.eval.every,
        check_freq=settings.eval.check_every,
        evaluate_at_start=settings.init is not None,
        evaluate_at_end=True,
        policy=run.policy,
    )
    checkpoints = CheckpointCallback(run, evaluation, eval_log, users)
    begin_record(run, checkpoints, plan, request, run_log)
    agent.set_logger(logger := cleanup.enter_context(closing(_open_logger(run.setup))))

    is_plain = request.sweep_dir is not None
    display = ProgressDisplay(settings.steps, agent.num_timesteps, eval_log.latest_score, is_plain)
    callbacks = checkpoints.around(evaluation, ProgressCallback(display), *run.callbacks, *on_step)
    with recording_result(run, evaluation, eval_log, checkpoints, request), display:
        if not evaluation.solved and (steps := settings.steps - agent.num_timesteps) > 0:
            agent.learn(steps, callbacks, reset_num_timesteps=False)
            checkpoints.save()
    return logger


def _user_callback(name: str, node: Any) -> BaseCallback:
    where = f"callbacks.{name}"
    if not isinstance(node, dict) or "_target_" not in node:
        raise InputError(f"{where}._target_= is required: the callback's class.")
    if not isinstance(callback := build(where, node), BaseCallback):
        raise InputError(f"{where}._target_ gave a {type(callback).__name__}, not an SB3 callback.")
    if hasattr(callback, "state_dict") and not hasattr(callback, "load_state_dict"):
        raise InputError(f"{where} has state_dict, so resuming needs its load_state_dict too.")
    return callback


def _check_request(request: Request, settings: TrainSettings) -> None:
    if request.is_parallel and request.sweep_dir and (settings.env or {}).get("real"):
        raise InputError(
            "env.real=true has one robot, so a sweep's jobs must run one after another. "
            "Remove hydra/launcher."
        )
    if request.is_search and request.sweep_dir and not settings.eval.every:
        raise InputError("A search needs an objective, but eval.every=0 turns evaluation off.")
    if settings.tracker is not None:
        check_tracker(settings.tracker)


def _open_logger(setup: Setup) -> RunLogger:
    shown, name = dict(flatten(without_credentials(setup.config))), setup.settings.tracker
    logger = RunLogger(
        setup.folder.tensorboard, Tracker(name, setup.folder.path, shown) if name else None
    )
    if setup.last is None:
        logger.add_hyperparameters(shown, [f"eval/{score}" for score in SCORE_FIELDS])
    return logger


def _objective(record: dict[str, Any], settings: TrainSettings) -> float | None:
    """Return what a search maximises. By default that ranks runs as `best/` ranks checkpoints."""
    if settings.env is None:
        error = record.get("metrics", {}).get("action_error")
        return None if error is None else -float(error["mean"])
    if settings.objective is None and "success_final" in record:
        return float(record["success_final"] + _TIE_BREAK * math.asinh(record["return_mean"]))
    return record.get(settings.objective or "return_mean")

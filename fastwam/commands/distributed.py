"""`fastwam train` under `torchrun`: the first process is the run, and the others encode frames."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch.distributed as dist

from fastwam.config.settings import TrainSettings, parse
from fastwam.errors import InputError
from fastwam.imitation import workers
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.signals import handling_stops
from fastwam.training.imitation import build_imitation
from fastwam.training.run import Run
from fastwam.training.setup import Setup

log = logging.getLogger(__name__)


@contextmanager
def as_rank_zero(run: Run) -> Iterator[None]:
    """Have the workers, if there are any, build the same run and work for it during a block."""
    _, size = workers.world()
    if size == 1:
        yield
        return
    agent, setup = run.agent, run.setup
    if (
        setup.settings.teacher
        or not isinstance(agent, BehaviourCloning)
        or not agent.learner.encoders
    ):
        raise InputError(
            f"WORLD_SIZE={size}, but only imitation from recorded frames spreads over processes. "
            "Start this run by itself."
        )
    if size > agent.observations_per_batch:
        raise InputError(
            f"A batch has {agent.observations_per_batch} observations for {size} processes."
        )
    with workers.process_group():
        workers.announce((setup.config, setup.folder.path.absolute(), setup.last is not None))
        dist.barrier()  # the workers have read last/, which may change from here on
        log.info("%d processes share each batch's frames.", size)
        agent.shared = workers.SharedEncoding(agent.learner.encoders)
        try:
            yield
        finally:
            if not agent.is_updating:
                workers.dismiss()


def shut_down_workers() -> None:
    """Tell the workers, if there are any, that there is no run to work for."""
    if workers.world()[1] > 1:
        with workers.process_group():
            workers.announce(None)


def run_worker() -> None:
    """Wait for the run, which also answers the stop signals for every process."""
    with ExitStack() as cleanup, workers.process_group():
        if (announced := workers.announce()) is None:
            return
        config, path, resumes = announced
        settings, folder = parse(TrainSettings, config), RunFolder(path)
        torch.set_num_threads(settings.threads)
        last = Checkpoint.open(folder.last) if resumes else None
        agent = build_imitation(Setup(config, settings, folder, last, cleanup)).agent
        assert isinstance(agent, BehaviourCloning)
        if last is not None:  # for the frozen weights
            agent.learner.load_state_dict(last.read("weights.pt"))
        with handling_stops(lambda *_: None):
            dist.barrier()
            agent.shared = workers.SharedEncoding(agent.learner.encoders)
            agent.shared.serve(agent.encode_share)

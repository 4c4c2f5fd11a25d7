"""Runs a burst of updates on a GPU as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastwam.agents.update import Batch, Learner, SACUpdate

Losses = list[dict[str, Any]]  # of each update, by name


class GraphLearner(Learner):
    """Records a burst's kernels once, and replays them. Launching them takes longer than they do.

    A graph holds its tensors' addresses, so each burst is copied into the recorded inputs.
    """

    def __init__(self, agent: SACUpdate) -> None:
        super().__init__(agent)
        self._seen: set[Any] = set()
        self._graphs: dict[Any, tuple[list[Tensor], Callable[[], None], Losses]] = {}

    def _run(self, batches: Batch, learning_rate: Tensor, n_updates: int) -> Losses:
        run = super()._run
        agent = self.agent
        constants = agent.critic_reduction, agent.actor_average_rate  # a run may change these
        kind = (batches.actions.shape, n_updates % agent.policy_delay, *constants)
        if kind not in self._seen:  # the libraries set themselves up, which cannot be recorded
            self._seen.add(kind)
            return run(batches, learning_rate, n_updates)
        if kind not in self._graphs:
            *fields, rate = inputs = [tensor.clone() for tensor in (*batches, learning_rate)]
            replay, losses = record(lambda: run(Batch(*fields), rate, n_updates), rate.device)
            self._graphs[kind] = (inputs, replay, losses)
        inputs, replay, losses = self._graphs[kind]
        torch._foreach_copy_(inputs, [*batches, learning_rate])
        replay()
        return losses


def record(work: Callable[[], Losses], device: torch.device) -> tuple[Callable[[], None], Losses]:
    """Capture `work` without doing it. Return what does it, and the tensors that this fills."""
    with torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
            losses = work()
    return graph.replay, losses

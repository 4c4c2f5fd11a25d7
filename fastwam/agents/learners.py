"""Runs bursts of updates through PyTorch: step by step, or on a GPU as one CUDA graph."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from fastwam.agents.update import Batch, Update
from fastwam.errors import NonFiniteError

Losses = list[dict[str, Any]]  # of each update, by name


class Learner:
    """Makes `FastSAC`'s updates, and says how its actor explores meanwhile.

    Attributes:
        losses: The latest of each loss, once `policy.updates` has been waited for.
    """

    def __init__(self, update: Update) -> None:
        self.update, self.agent = update, update.agent
        self.losses: dict[str, float] = {}

    def prepare(self) -> None:
        """Begin any slow work that the first burst would wait for."""

    def start(self, batches: Batch, learning_rate: float, done: int, step: int) -> None:
        """Make an update from each of the stacked `batches`, after `done` earlier ones."""
        rate = torch.tensor(learning_rate, device=batches.actions.device)
        with torch.enable_grad():
            losses = self._run(batches, rate, done)
        values = iter(torch.stack([loss for each in losses for loss in each.values()]).tolist())
        self._keep([{name: next(values) for name in each} for each in losses], step)

    def explore(self, obs: Any, noise: np.ndarray) -> np.ndarray:
        """Return the actions in [-1, 1] for a batch of observations, and (B, A) standard noise."""
        policy = self.agent.policy
        device = self.agent.log_ent_coef.device
        tensors, normal = tree_map(lambda x: torch.as_tensor(x, device=device), (obs, noise))
        with torch.no_grad():
            return policy.sample(policy.features(tensors), normal, acting=True)[0].cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        self.agent.policy.updates.wait()
        return {"losses": dict(self.losses)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.losses = dict(state["losses"])

    def _run(self, batches: Batch, learning_rate: Tensor, done: int) -> Losses:
        return [
            self.update(tree_map(lambda x, n=n: x[n], batches), learning_rate, done + n)
            for n in range(len(batches.actions))
        ]

    def _keep(self, losses: Losses, step: int) -> None:
        for each in losses:
            for name, value in each.items():
                if not math.isfinite(value):
                    raise NonFiniteError(f"train/{name}", step)
            self.losses |= each


class GraphLearner(Learner):
    """Records a burst's kernels once, and replays them. Launching them takes longer than they do.

    A graph holds its tensors' addresses, so each burst is copied into the recorded inputs.
    """

    def __init__(self, update: Update) -> None:
        super().__init__(update)
        self._seen: set[Any] = set()
        self._graphs: dict[Any, tuple[list[Tensor], Callable[[], None], Losses]] = {}

    def _run(self, batches: Batch, learning_rate: Tensor, done: int) -> Losses:
        run = super()._run
        kind = (batches.actions.shape, done % self.agent.policy_delay)
        if kind not in self._seen:  # the libraries set themselves up, which cannot be recorded
            self._seen.add(kind)
            return run(batches, learning_rate, done)
        if kind not in self._graphs:
            *fields, rate = inputs = [tensor.clone() for tensor in (*batches, learning_rate)]
            replay, losses = record(lambda: run(Batch(*fields), rate, done), rate.device)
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

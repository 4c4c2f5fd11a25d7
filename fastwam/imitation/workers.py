"""Spreads the encoding of a batch's frames, which is most of an update, over several processes.

The first process is the run. It alone has the optimiser and the folder, and it draws each batch.
The others are workers without a state, so the weights do not depend on how many there are.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

_STOP = -1
_PATIENCE = timedelta(days=1)  # a worker waits while the run decodes videos or evaluates


def world() -> tuple[int, int]:
    """Return this process's rank and the number of processes, from `torchrun` or submitit."""
    if "SUBMITIT_EXECUTOR" in os.environ and "RANK" not in os.environ:
        import submitit

        if submitit.JobEnvironment().num_tasks > 1:
            submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def process_group() -> Iterator[None]:
    """Only features and the encoders' weights travel, so gloo serves GPUs too."""
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("gloo", timeout=_PATIENCE)
    try:
        yield
    finally:
        dist.destroy_process_group()


def announce(message: Any = None) -> Any:
    """Pass the run's `message` to every worker."""
    box = [message]
    dist.broadcast_object_list(box)
    return box[0]


def dismiss() -> None:
    dist.broadcast(torch.tensor(_STOP), 0)


class SharedEncoding:
    """One update's encoding, of which each process does an equal share of the rows."""

    def __init__(self, encoders: nn.Module) -> None:
        self._trained = [weight for weight in encoders.parameters() if weight.requires_grad]
        self._rank, self._size = dist.get_rank(), dist.get_world_size()

    def share(self, rows: int) -> slice:
        return slice(rows * self._rank // self._size, rows * (self._rank + 1) // self._size)

    def begin(self, update: int = 0) -> int:
        """Give the workers the update's number and the encoders' weights, and return it."""
        dist.broadcast(number := torch.tensor(update), 0)
        if number != _STOP and self._trained:
            dist.broadcast(weights := parameters_to_vector(self._trained).detach().cpu(), 0)
            if self._rank:
                vector_to_parameters(weights.to(self._trained[0].device), self._trained)
        return int(number)

    def join(self, own: Tensor, rows: int) -> Tensor:
        """Return all the rows' features, (B, F). Their gradient goes back to each process."""
        joined = torch.zeros(rows, own.shape[1])
        joined[self.share(rows)] = own.detach().cpu()
        dist.reduce(joined, 0)
        self._own, self._joined = own, joined.to(own.device).requires_grad_()
        return self._joined

    def backward(self) -> None:
        """Add up the encoders' gradients in the run's process, once that has the features' own."""
        if not self._trained:
            return
        given = self._joined.grad
        dist.broadcast(slopes := (self._joined.detach() if given is None else given).cpu(), 0)
        own = slopes[self.share(len(slopes))].to(self._own.device)
        gradients = torch.autograd.grad(self._own, self._trained, own, materialize_grads=True)
        dist.reduce(total := parameters_to_vector([x.contiguous() for x in gradients]).cpu(), 0)
        parts = total.split([weight.numel() for weight in self._trained])
        for weight, part in zip(self._trained, parts, strict=True):
            weight.grad = torch.empty_like(weight).copy_(part.view(weight.shape))

    def serve(self, encode: Callable[[int], object]) -> None:
        """In a worker, call `encode` with each update's number until the run has ended."""
        while (update := self.begin()) != _STOP:
            encode(update)
            self.backward()

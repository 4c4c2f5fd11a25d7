"""The parts of a self-predictive loss on latents, as in SPR (Schwarzer et al., 2021)."""

from itertools import chain

import torch
from torch import Tensor, nn

from fastwam.errors import require_number

_EPSILON = 1e-5


@torch.no_grad()
def momentum_update(target: nn.Module, online: nn.Module, momentum: float = 0.95) -> None:
    """Set `target = momentum * target + (1 - momentum) * online`, and copy integer buffers."""
    require_number("momentum", momentum, 0.0, 1.0)
    tensors = (chain(module.parameters(), module.buffers()) for module in (target, online))
    for old, new in zip(*tensors, strict=True):
        if old.is_floating_point():
            old.lerp_(new, 1 - momentum)
        else:
            old.copy_(new)


def renormalize(x: Tensor, first_dim: int = 1) -> Tensor:
    """Scale each sample to [0, 1] over the dimensions from `first_dim` on. A constant gives 0."""
    flat = x.flatten(first_dim)
    low, high = flat.amin(-1, keepdim=True), flat.amax(-1, keepdim=True)
    return ((flat - low) / torch.where(high > low, high - low, 1)).reshape(x.shape)


def consistency_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the mean of one minus the cosine similarity on the last axis. `target` stays fixed."""
    similarity = nn.functional.cosine_similarity(predicted, target.detach(), dim=-1, eps=_EPSILON)
    return 1 - similarity.mean()


class LatentDynamics(nn.Module):
    """Predicts a later latent from a latent and an action."""

    def __init__(self, latent_size: int, action_size: int, width: int = 128) -> None:
        super().__init__()
        self.transition = nn.Sequential(
            nn.Linear(latent_size + action_size, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.prediction = nn.Linear(width, latent_size)

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        hidden = self.transition(torch.cat([renormalize(latent), action], 1))
        predicted: Tensor = self.prediction(renormalize(hidden))
        return predicted

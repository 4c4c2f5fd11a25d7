"""Draws a burst's batches from replay buffers, in the form that the update takes.

They are copies, so the simulator can write to a buffer while the learner works on them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecNormalize
from torch.utils._pytree import tree_map

from fastwam.agents.buffers import NStepBuffer
from fastwam.agents.update import Batch
from fastwam.envs.mixture import TASK_CODE
from fastwam.policies.sac import FastSACPolicy
from fastwam.runs.seeds import own_randomness


def draw_batches(
    policy: FastSACPolicy,
    sources: Sequence[tuple[Any, int]],
    count: int,
    normalizer: VecNormalize | None,
    generator: np.random.Generator,
    options: Mapping[str, Any],
) -> Batch:
    """Return `count` stacked batches, each with the given number of rows from each buffer.

    `options` are for `NStepBuffer.sample`.
    """
    parts = []
    for buffer, size in (source for source in sources if source[1]):
        if isinstance(storage_of(buffer), NStepBuffer):
            samples = buffer.sample(count * size, normalizer, generator=generator, **options)
        else:  # SB3's buffers draw from the global generator
            with own_randomness(int(generator.integers(2**32))):
                samples = buffer.sample(count * size, normalizer)
        parts.append(tree_map(lambda x: x.unflatten(0, (count, -1)), _fields(policy, samples)))
    fields = parts[0] if len(parts) == 1 else tree_map(lambda *x: torch.cat(x, 1), *parts)
    noise = generator.standard_normal((2, *fields[1].shape), np.float32)
    return Batch(*fields, *torch.from_numpy(noise).to(fields[1].device))


def storage_of(buffer: Any) -> Any:
    """Return the buffer that holds the steps. A `RelabellingBuffer` may stand in front of it."""
    return getattr(buffer, "storage", buffer)


def _fields(policy: FastSACPolicy, samples: Any) -> tuple[Any, ...]:
    obs, actions, next_obs, dones, rewards, discounts = samples
    discounts = (1 - dones) * (policy.arguments["gamma"] if discounts is None else discounts)
    tasks = obs[TASK_CODE].argmax(1, keepdim=True).cpu().numpy() if policy.tasks > 1 else 0
    rewards, on_host = (x.float().cpu().numpy() for x in (rewards, discounts))
    rescaled = policy.head.rescale(rewards, on_host, tasks)
    if not policy.has_encoder:
        obs, next_obs = policy.features(obs), policy.features(next_obs)
    actions = actions.float()
    return obs, actions, next_obs, torch.from_numpy(rescaled).to(actions), discounts.float()

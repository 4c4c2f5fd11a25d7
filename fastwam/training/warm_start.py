"""Fits the policy that `init=` names to a new run's data or env, or says why it does not fit."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from fastwam.agents.residual import ResidualWrapper
from fastwam.config.settings import TrainSettings
from fastwam.data.normalizer import CLAMP
from fastwam.data.tasks import find_task
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.spaces import describe_spaces
from fastwam.envs.types import Env
from fastwam.errors import InputError, require_number
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.policies.actors import ChunkActor, StepActor
from fastwam.policies.policy import Policy
from fastwam.policies.residual import FrozenPolicy, ResidualActor
from fastwam.policies.sac import FastSACPolicy
from fastwam.training.setup import Setup

_PLAYED_STEPS = 300
_WIDEST_CLIP = 25.0  # beyond that, one input would drown out the others
_MOST_CLAMPED = 0.05  # of a dimension's values
_FIRST_LOG_STD = -1.5  # of the shifts that explore


def load_weights(network: nn.Module, parent: nn.Module) -> None:
    shapes = [{k: tuple(x.shape) for k, x in n.state_dict().items()} for n in (parent, network)]
    for name in shapes[0] | shapes[1]:
        theirs, ours = (each.get(name, "absent") for each in shapes)
        if theirs != ours:
            raise InputError(f"The weight {name} is {theirs} in init=, but {ours} in this run.")
    network.load_state_dict(parent.state_dict())


def require_unclamped_starts(normalizer: ObservationNormalizer, setup: Setup) -> None:
    """Refuse a file of statistics under which the agent cannot tell the env's states apart."""
    env = setup.evaluation_envs[0][0]
    starts = [deepcopy(env.reset(seed=seed)[0]) for seed in setup.checked_seeds]
    for key, (mean, std) in normalizer.fields.items():
        rows = np.array([obs[key] if isinstance(obs, dict) else obs for obs in starts])
        if far := np.flatnonzero((np.abs(rows - mean) > CLAMP * std).mean(0) > 0.5).tolist():
            setup.settings.data.refuse(
                "clamping",
                f"normalizer.stats={setup.settings.normalizer.stats} would clamp the env's {key} "
                f"in dimensions {far}. Is it from another env, or in other units?",
            )


def clip_for_new_env(parent: Policy, setup: Setup, runners: Sequence[EpisodeRunner]) -> float:
    """Return a limit for normalised observations under which an RL policy can see the new env.

    Raising the limit changes no action where the old one clamped nothing. The env is only reset
    and, if it is another simulator or has other settings, played by the policy.
    """
    assert isinstance(parent.actor, StepActor) and setup.factory and setup.source
    kept, before = parent.actor.normalizer, setup.source.read("config.yaml")
    is_new = (before["env"], before["wrapper"]) != (setup.settings.env, setup.settings.wrapper)
    clip = kept.clip
    for runner in runners if kept.fields else ():
        seen = []
        for seed in setup.checked_seeds:
            runner.envs.seed(seed)
            seen.append(runner.envs.reset())
        clip = max(clip, _needed_clip(kept, seen, runner.task))  # before anything moves
        if is_new and not setup.factory.is_real:
            seen = [step.next_obs for step in islice(runner.start(parent, 0), _PLAYED_STEPS)]
            clip = max(clip, _needed_clip(kept, seen, runner.task))
    return clip


def _needed_clip(kept: ObservationNormalizer, seen: Sequence[Any], task: str | None) -> float:
    clip = kept.clip
    for key, (mean, std) in kept.fields.items():
        rows = np.concatenate([obs[key] if isinstance(obs, dict) else obs for obs in seen])
        sizes = np.abs(rows.reshape(len(rows), -1) - mean.ravel()) / std.ravel()
        usual = np.quantile(sizes, 1 - _MOST_CLAMPED, axis=0)
        if far := np.flatnonzero(usual > _WIDEST_CLIP).tolist():
            raise InputError(
                f"In dimensions {far}, the {key} of {task} lies up to {usual.max():.0f} times the "
                "normalizer's scale from what the policy in init= was trained on, so that policy "
                "cannot read it. Are the units the same? If so, train without init=."
            )
        clip = _WIDEST_CLIP if usual.max() > kept.clip else clip
    return clip


def require_visible_starts(base: FrozenPolicy, setup: Setup) -> None:
    """Refuse an env whose first states a frozen policy clamps, for RL sees only what it does."""
    assert setup.factory is not None
    for name, env in zip(setup.factory.tasks, setup.evaluation_envs[0], strict=True):
        shifted = ResidualWrapper(env, base, find_task(name, setup.tasks) if setup.tasks else 0)
        starts = np.array([shifted.reset(seed=seed)[0] for seed in setup.checked_seeds])
        if far := np.flatnonzero(
            (np.abs(starts[:, : base.state_size]) == CLAMP).mean(0) > 0.5
        ).tolist():
            raise InputError(
                f"{name} starts outside the data of the policy in init=, whose normalizer clamps "
                f"its inputs {far} there. Are the units the same? If so, first imitate "
                "demonstrations from this env, and name that run in init=."
            )


def frozen_base(
    parent: Policy, env: Env, name: str, settings: TrainSettings
) -> FrozenPolicy | None:
    """Refuse a parent for other spaces. Return its imitation policy, whose chunks RL shifts."""
    if (theirs := describe_spaces(parent)) != (ours := describe_spaces(env)):
        raise InputError(f"The policy in init= maps {theirs}, but {name} needs {ours}.")
    actor = parent.actor.base.actor if isinstance(parent.actor, ResidualActor) else parent.actor
    if not isinstance(actor, ChunkActor):
        return None
    if any(key.startswith("previous_") for key in parent.spec.inputs):
        raise InputError("RL cannot start from a policy that sees its previous action.")
    if not isinstance(bounds := env.action_space, spaces.Box) or not bounds.is_bounded():
        raise InputError(f"RL needs each action to have a finite range, but the env has {bounds}.")
    scale = settings.residual.scale
    if scale is None:  # the longest shift is then as long for any robot
        scale = spaces.flatdim(bounds) ** -0.5
    require_number("residual.scale", scale, 1e-6, 2.0)
    spec = replace(parent.spec, observation_space=env.observation_space, action_space=bounds)
    return FrozenPolicy(actor, replace(spec, has_own_limits=False), float(scale))


@torch.no_grad()
def start_from(parent: Policy, network: nn.Module) -> None:
    """Make a new run's network act as its parent does."""
    if isinstance(parent.actor, ChunkActor):  # then its shift has a mean of 0 everywhere
        assert isinstance(network, FastSACPolicy)
        for actor in (network.actor, network.actor_average):
            weight, bias = actor.layers[-1]
            weight.zero_()
            means, log_stds = bias.chunk(2, -1)
            means.zero_()
            log_stds.fill_(_FIRST_LOG_STD)
    else:
        load_weights(network, parent.actor.network)
    if isinstance(network, FastSACPolicy):
        network.head.reset_support()  # the new run's rewards may be on another scale

"""Fits the policy that `init=` names to a new run's data or env, or says why it does not fit."""

import logging
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from fastwam.config.settings import TrainSettings
from fastwam.data.chunks import pool
from fastwam.data.episodes import Arrays
from fastwam.data.normalizer import CLAMP
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.probe import probe_episodes
from fastwam.envs.spaces import describe_spaces
from fastwam.envs.types import Env
from fastwam.errors import InputError, require_number
from fastwam.policies.actors import ChunkActor
from fastwam.policies.policy import Policy
from fastwam.policies.residual import Base, ResidualActor
from fastwam.policies.sac import FastSACPolicy
from fastwam.training.envs import EnvRecipe

log = logging.getLogger(__name__)

_PROBE_STEPS = 300
_MOST_CLAMPED = 0.05  # of a dimension's values
_FIRST_LOG_STD = -1.5  # of the shifts that explore


def load_weights(network: nn.Module, parent: nn.Module) -> None:
    shapes = [{k: tuple(x.shape) for k, x in n.state_dict().items()} for n in (parent, network)]
    for name in shapes[0] | shapes[1]:
        theirs, ours = (each.get(name, "absent") for each in shapes)
        if theirs != ours:
            raise InputError(f"The weight {name} is {theirs} in init=, but {ours} in this run.")
    network.load_state_dict(parent.state_dict())


def require_same_spaces(parent: Policy, env: Env, name: str) -> None:
    if (theirs := describe_spaces(parent)) != (ours := describe_spaces(env)):
        raise InputError(f"The policy in init= maps {theirs}, but {name} needs {ours}.")


def warn_of_new_env(normalizer: ObservationNormalizer, recipe: EnvRecipe) -> None:
    if not (maps := normalizer.maps()):
        return
    for each in recipe.without_filming().each:
        with closing(each.stack("wrappers")[0]) as env:
            states = pool([e.state for e in probe_episodes(env, _PROBE_STEPS, hold=1, seed=0)])
        rows = {k: torch.tensor(states[k]).view(-1, *normalizer.fields[k][0].shape) for k in maps}
        warn_of_clamping(each.name, {key: maps[key](x).numpy() for key, x in rows.items()})


def frozen_base(parent: Policy, env: Env, settings: TrainSettings) -> Base | None:
    """Return the imitation policy whose chunks the run shifts, if it has one."""
    actor = parent.actor.base.actor if isinstance(parent.actor, ResidualActor) else parent.actor
    if not isinstance(actor, ChunkActor):
        return None
    if parent.spec.cameras or any(key.startswith("previous_") for key in parent.spec.inputs):
        raise InputError("RL cannot start from a policy that sees frames or its previous action.")
    if not isinstance(bounds := env.action_space, spaces.Box) or not bounds.is_bounded():
        raise InputError(f"RL needs each action to have a finite range, but the env has {bounds}.")
    scale = settings.residual.scale
    if scale is None:  # the longest shift is then as long for any robot
        scale = spaces.flatdim(bounds) ** -0.5
    require_number("residual.scale", scale, 1e-6, 2.0)
    spec = replace(parent.spec, observation_space=env.observation_space, action_space=bounds)
    return Base(actor, replace(spec, has_own_limits=False), float(scale))


@torch.no_grad()
def start_without_shift(network: FastSACPolicy) -> None:
    """Make the actor's mean 0 everywhere, so that the run begins with the frozen policy."""
    for actor in (network.actor, network.actor_average):
        weight, bias = actor.layers[-1]
        weight.zero_()
        means, log_stds = bias.chunk(2, -1)
        means.zero_()
        log_stds.fill_(_FIRST_LOG_STD)


def warn_of_clamping(what: str, normalized: Arrays) -> None:
    for key, rows in normalized.items():
        shares = (np.abs(rows.reshape(len(rows), -1)) >= CLAMP).mean(0)
        if outside := np.flatnonzero(shares > _MOST_CLAMPED).tolist():
            log.warning(
                "The new %s lies outside the normalizer that the policy keeps: its %s is clamped "
                "in dimensions %s, in up to %.0f%% of the steps. Without init=, it would fit.",
                *(what, key, outside, 100 * shares.max()),
            )

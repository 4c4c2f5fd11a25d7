"""Takes an imitation policy's limits from its demonstrations."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from fastwam.data.chunks import pool
from fastwam.data.episodes import Episode
from fastwam.policies.limits import range_with_margin
from fastwam.policies.policy import Policy
from fastwam.training.parts import Setup

log = logging.getLogger(__name__)


def limited_policy(policy: Policy, setup: Setup, episodes: Sequence[Episode]) -> Policy:
    """Return `policy` with the run's limits and rate. `episodes` are those that it is fitted to."""
    rate = setup.rate or episodes[0].about.fps
    spec = replace(policy.spec, rate=rate, has_own_limits=setup.recipe is None)
    return Policy.of(setup.settings.limits.apply(spec), policy.actor)


def action_limits(
    episodes: Sequence[Episode], margin: float | None, parent: Policy | None
) -> spaces.Box:
    if parent is not None:
        return _extended_limits(parent.action_space, episodes)
    actions = np.hstack(list(pool([episode.action for episode in episodes]).values()))
    if margin is None:
        return spaces.Box(-np.inf, np.inf, actions.shape[1:])
    return range_with_margin(actions, margin)


def _extended_limits(parent: spaces.Space[np.ndarray], episodes: Sequence[Episode]) -> spaces.Box:
    """Return the parent's limits, widened only as far as the new data goes."""
    assert isinstance(parent, spaces.Box)
    actions = np.hstack(list(pool([episode.action for episode in episodes]).values()))
    low, high = np.minimum(parent.low, actions.min(0)), np.maximum(parent.high, actions.max(0))
    if wider := np.flatnonzero((low < parent.low) | (high > parent.high)).tolist():
        log.warning("The data passes the old limits in dimensions %s, so they are widened.", wider)
    return spaces.Box(low, high)

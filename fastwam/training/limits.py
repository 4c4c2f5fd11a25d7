"""Takes what an imitation policy's guard needs from its demonstrations."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from fastwam.data.chunks import pool
from fastwam.data.episodes import Episode, LazyFrames
from fastwam.data.video_source import VideoSource
from fastwam.policies.actors import ChunkActor
from fastwam.policies.cameras import Camera
from fastwam.policies.limits import describe_speed_limits
from fastwam.policies.policy import Policy
from fastwam.training.setup import Setup
from fastwam.training.speed import measure_speed_limits

log = logging.getLogger(__name__)

_SAMPLED_EPISODES = 4  # of each data set, for the look of its frames


def limited_policy(policy: Policy, setup: Setup, episodes: Sequence[Episode]) -> Policy:
    """Return `policy` with the run's limits and rate.

    `episodes` are those that it is fitted to, with their frames as they were recorded.
    """
    assert isinstance(policy.actor, ChunkActor)
    parent = (setup.inherited or policy).spec
    spec = replace(
        policy.spec,
        rate=setup.rate or episodes[0].about.fps,
        has_own_limits=setup.factory is None,
        speed_limits=measure_speed_limits(
            episodes, policy.actor.preprocessor.layout, parent.speed_limits
        ),
        camera_frames={
            key: _camera(episodes, key, parent.camera_frames.get(key))
            for key in policy.spec.cameras
        },
    )
    spec = setup.settings.limits.apply(spec)
    if spec.has_own_limits or any(limit.position for limit in spec.speed_limits):
        log.info("%s", describe_speed_limits(spec))
    return Policy.of(spec, policy.actor)


def action_limits(
    episodes: Sequence[Episode], margin: float | None, parent: Policy | None
) -> spaces.Box:
    """Return the actions' range with a margin, or else the parent's limits, widened to hold it."""
    actions = np.hstack(list(pool([episode.action for episode in episodes]).values()))
    low, high = actions.min(0), actions.max(0)
    if parent is not None:
        old = parent.action_space
        assert isinstance(old, spaces.Box)
        if wider := np.array(parent.spec.joints)[(low < old.low) | (high > old.high)].tolist():
            log.info("The data passes the old limits of %s, so they are widened.", ", ".join(wider))
        return spaces.Box(np.minimum(old.low, low), np.maximum(old.high, high))
    if margin is None:
        return spaces.Box(-np.inf, np.inf, actions.shape[1:])
    return spaces.Box(low - margin * (high - low), high + margin * (high - low))


def _camera(episodes: Sequence[Episode], key: str, inherited: Camera | None) -> Camera:
    by_source: dict[str, list[Episode]] = {}
    for episode in episodes:
        by_source.setdefault(episode.about.source, []).append(episode)
    sampled = [episode for own in by_source.values() for episode in own[:_SAMPLED_EPISODES]]
    camera = Camera.of([_first_frame(episode, key) for episode in sampled])
    if inherited is None:
        return camera
    sizes = sorted({tuple(size) for size in (*camera.sizes, *inherited.sizes)})
    return Camera(sizes, camera.has_black_edges or inherited.has_black_edges)


def _first_frame(episode: Episode, key: str) -> np.ndarray:
    source = episode.frames.sources[key] if isinstance(episode.frames, LazyFrames) else None
    if not isinstance(source, VideoSource):
        return np.asarray(episode.frames[key][0])
    with closing(source.stream()) as frames:
        return next(frames)

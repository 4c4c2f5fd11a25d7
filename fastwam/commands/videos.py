"""The videos at the end of a command, whose failure never costs its results."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

from gymnasium.wrappers import TimeLimit

from fastwam.config.settings import ReplaySettings
from fastwam.errors import FastwamError
from fastwam.evaluation.videos import VideoWriter
from fastwam.policies.policy import Policy
from fastwam.runs.folder import RunFolder
from fastwam.runs.seeds import first_evaluation_seed
from fastwam.training.envs import EnvFactory

log = logging.getLogger(__name__)

_GRID_WIDTH = 1280  # of a video with many cells, unless video.resolution is set


def record_videos(
    runners: Mapping[str, tuple[Policy, EnvFactory]],
    settings: ReplaySettings,
    run: RunFolder,
    deterministic: bool,
    max_steps: int,
) -> list[Path]:
    """Record the first evaluation episodes of one policy, or of several policies or tasks."""
    video = settings.video
    if not video.episodes or not runners:
        return []
    cells = {
        _label(name, task, len(runners), factory): (policy.on(task.name), task.without_recorders())
        for name, (policy, factory) in runners.items()
        for task in factory.each
    }
    columns = math.ceil(math.sqrt(len(cells)))
    shared = [_GRID_WIDTH // columns // 8 * 8] * 2 if columns > 2 else None
    writer = VideoWriter(
        folder=run.videos,
        first_seed=first_evaluation_seed(settings.seed),
        episodes=video.episodes,
        resolution=video.resolution or shared,
        fps=video.fps,
        camera=video.camera,
        deterministic=deterministic,
        max_steps=max_steps,
    )
    policies = [policy for policy, _ in cells.values()]
    try:
        envs = [factory.evaluation_env() for _, factory in cells.values()]
        envs = [TimeLimit(env, video.max_steps) if video.max_steps else env for env in envs]
        if len(cells) == 1:
            return writer.alone(policies[0], envs[0])
        return writer.side_by_side(policies, envs, list(cells))
    except Exception as error:  # an env's own renderer can raise anything
        cause = error if isinstance(error, FastwamError) else f"{type(error).__name__}: {error}"
        log.warning("There is no video. %s", cause)
        log.debug("Recording failed here.", exc_info=True)
        return []


def _label(name: str, task: EnvFactory, policies: int, factory: EnvFactory) -> str:
    if len(factory.tasks) == 1:
        return name
    return task.name if policies == 1 else f"{name}: {task.name}"

"""The videos at the end of a command, whose failure never costs its results."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

from fastwam.config.settings import ReplaySettings
from fastwam.errors import FastwamError
from fastwam.evaluation.film import Filming
from fastwam.policies.policy import Policy
from fastwam.runs.folder import RunFolder
from fastwam.runs.seeds import first_evaluation_seed
from fastwam.training.envs import EnvRecipe

log = logging.getLogger(__name__)

_GRID_WIDTH = 1280  # of a film with many cells, unless video.resolution is set


def film(
    players: Mapping[str, tuple[Policy, EnvRecipe]],
    settings: ReplaySettings,
    run: RunFolder,
    deterministic: bool,
    max_steps: int,
) -> list[Path]:
    """Film the first evaluation episodes of one policy, or of several policies or tasks at once."""
    video = settings.video
    if not video.episodes or not players:
        return []
    cells = {
        _label(name, task, len(players), recipe): (policy.on(task.name), task.without_filming())
        for name, (policy, recipe) in players.items()
        for task in recipe.each
    }
    columns = math.ceil(math.sqrt(len(cells)))
    shared = [_GRID_WIDTH // columns // 8 * 8] * 2 if columns > 2 else None
    filming = Filming(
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
        envs = [recipe.evaluation_env() for _, recipe in cells.values()]
        if len(cells) == 1:
            return filming.alone(policies[0], envs[0])
        return filming.side_by_side(policies, envs, list(cells))
    except Exception as error:  # an env's own renderer can raise anything
        cause = error if isinstance(error, FastwamError) else f"{type(error).__name__}: {error}"
        log.warning("There is no video. %s", cause)
        log.debug("Filming failed here.", exc_info=True)
        return []


def _label(name: str, task: EnvRecipe, policies: int, recipe: EnvRecipe) -> str:
    if len(recipe.tasks) == 1:
        return name
    return task.name if policies == 1 else f"{name}: {task.name}"

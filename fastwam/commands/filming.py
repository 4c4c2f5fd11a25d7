"""The videos at the end of a command, whose failure never costs its results."""

import logging
from collections.abc import Mapping
from pathlib import Path

from fastwam.config.settings import ReplaySettings
from fastwam.errors import FastwamError
from fastwam.evaluation.film import Filming
from fastwam.policies.policy import Predictor
from fastwam.runs.folder import RunFolder
from fastwam.runs.seeds import first_evaluation_seed
from fastwam.training.envs import EnvRecipe

log = logging.getLogger(__name__)


def film(
    players: Mapping[str, tuple[Predictor, EnvRecipe]],
    settings: ReplaySettings,
    run: RunFolder,
    deterministic: bool,
    max_steps: int,
) -> list[Path]:
    """Film the first evaluation episodes of one policy, or of several side by side."""
    video = settings.video
    if not video.episodes or not players:
        return []
    filming = Filming(
        folder=run.videos,
        first_seed=first_evaluation_seed(settings.seed),
        episodes=video.episodes,
        resolution=video.resolution,
        fps=video.fps,
        camera=video.camera,
        deterministic=deterministic,
        max_steps=max_steps,
    )
    policies = [policy for policy, _ in players.values()]
    try:
        envs = [recipe.without_filming().evaluation_env() for _, recipe in players.values()]
        if len(players) == 1:
            return filming.alone(policies[0], envs[0])
        return filming.side_by_side(policies, envs, list(players))
    except Exception as error:  # an env's own renderer can raise anything
        cause = error if isinstance(error, FastwamError) else f"{type(error).__name__}: {error}"
        log.warning("There is no video. %s", cause)
        log.debug("Filming failed here.", exc_info=True)
        return []

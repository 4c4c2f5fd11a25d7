"""`fastwam collect`: record a scripted expert or a checkpoint as demonstrations."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from fastwam.commands.job import Job
from fastwam.commands.stored import StoredPolicy, own_config
from fastwam.config.request import Request
from fastwam.config.settings import ReplaySettings, parse
from fastwam.data.episodes import EnvSettings
from fastwam.data.writer import Recording, write_recordings
from fastwam.envs.experts import MetaWorldExpert
from fastwam.envs.metaworld import MetaWorldEnv
from fastwam.envs.types import Env
from fastwam.errors import InputError, require_count
from fastwam.evaluation.player import OneEnv, Player
from fastwam.evaluation.recorder import Recorder
from fastwam.policies.policy import Predictor
from fastwam.runs.files import require_free_file
from fastwam.training.envs import STACKS, EnvRecipe, with_wrappers

log = logging.getLogger(__name__)

_PROGRESS_LINES = 5


@dataclass
class CollectSettings(ReplaySettings):
    out: str | None
    overwrite: bool
    episodes: int
    frames: bool
    keep_failures: bool
    max_failures: int
    max_steps: int
    checkpoint: str | None
    deterministic: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("episodes", "max_failures", "max_steps"):
            require_count(name, getattr(self, name))


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    own = own_config(CollectSettings, request)
    settings = parse(CollectSettings, own)
    torch.set_num_threads(settings.threads)

    with Job.claim("collect", request) as job:
        out = job.output(settings.out, "demos.hdf5")
        require_free_file(out, settings.overwrite)
        if settings.checkpoint is None:
            if request.config["env"] is None:
                raise InputError("env=none has nothing to record.")
            trained = None
            recipe = EnvRecipe(request.config["env"], request.config["wrapper"], job.run.path)
        else:
            path = Path(settings.checkpoint).expanduser()
            loaded = StoredPolicy.load(path, request, settings, job.run, "wrappers")
            if loaded.recipe is None:
                raise InputError(f"{path} was trained without a simulator. Choose an env=.")
            trained, recipe = loaded.policy, loaded.recipe
        if settings.frames:
            recipe = replace(recipe, env=with_wrappers(recipe.env, ["camera"]))

        with closing(recipe.training_env().env) as env:
            policy = trained or _expert(env, recipe)
            stored = _in_use(recipe)
            job.begin(own | stored)
            recorder = Recorder(
                Player(OneEnv(env), settings.deterministic, settings.max_steps), policy
            )
            max_failures = None if settings.keep_failures else settings.max_failures
            recordings = recorder.record(settings.episodes, settings.seed, max_failures)
            recordings = _with_progress(recordings, settings.episodes)
            write_recordings(out, recordings, recipe.name, stored, settings.overwrite)

        result: dict[str, Any] = {"kept": settings.episodes, "played": recorder.played}
        if recorder.successes is None:
            log.info("%s has no success signal, so every episode is kept.", recipe.name)
        else:
            rate = result["success_any"] = recorder.successes / recorder.played
            counts = f"{recorder.successes} of {recorder.played} episodes"
            log.info("Success rate on %s, any step: %.0f%% (%s)", recipe.name, 100 * rate, counts)
        job.run.write_result("finished", task=recipe.name, out=str(out), **result)
        log.info("Wrote %d episodes to %s", settings.episodes, out)


def _expert(env: Env, recipe: EnvRecipe) -> Predictor:
    if not isinstance(env.unwrapped, MetaWorldEnv):
        raise InputError(f"{recipe.name} has no scripted expert. Record a checkpoint= instead.")
    return MetaWorldExpert(recipe.name)


def _in_use(recipe: EnvRecipe) -> EnvSettings:
    names = [name for stack in STACKS for name in recipe.env[stack]]
    return {"env": dict(recipe.env), "wrapper": {name: recipe.wrapper[name] for name in names}}


def _with_progress(recordings: Iterable[Recording], total: int) -> Iterator[Recording]:
    every = max(total // _PROGRESS_LINES, 10)
    for count, recording in enumerate(recordings, start=1):
        yield recording
        if count % every == 0 and count < total:
            log.info("%d of %d episodes", count, total)

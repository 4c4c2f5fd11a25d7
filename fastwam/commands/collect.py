"""`fastwam collect`: record a scripted expert or a checkpoint as demonstrations."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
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
from fastwam.evaluation.recorder import Recorder
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.policies.policy import Predictor
from fastwam.runs.files import require_free_file
from fastwam.training.envs import STACKS, EnvFactory, with_wrappers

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
            factory = EnvFactory(request.config["env"], request.config["wrapper"], job.run.path)
        else:
            path = Path(settings.checkpoint).expanduser()
            loaded = StoredPolicy.load(path, request, settings, job.run, "wrappers")
            if loaded.factory is None:
                raise InputError(f"{path} was trained without a simulator. Choose an env=.")
            trained, factory = loaded.policy, loaded.factory
        if settings.frames:
            factory = replace(factory, env=with_wrappers(factory.env, ["camera"]))

        with ExitStack() as cleanup:
            envs = [cleanup.enter_context(closing(env)) for env in factory.stacks("wrappers")[0]]
            recorders = {
                each.name: Recorder(
                    EpisodeRunner(
                        SideBySide([env]),
                        settings.deterministic,
                        settings.max_steps,
                        task=each.name,
                    ),
                    trained or _expert(env, each),
                )
                for each, env in zip(factory.each, envs, strict=True)
            }
            stored, total = _in_use(factory), settings.episodes * len(recorders)
            job.begin(own | stored)
            max_failures = None if settings.keep_failures else settings.max_failures
            recordings = chain.from_iterable(
                recorder.record(settings.episodes, settings.seed, max_failures)
                for recorder in recorders.values()
            )
            counted = _with_progress(recordings, total)
            write_recordings(out, counted, factory.name, stored, settings.overwrite)

        job.run.write_result(
            "finished", task=factory.name, out=str(out), kept=total, **_rates(recorders)
        )
        log.info("Wrote %d episodes to %s", total, out)


def _rates(recorders: Mapping[str, Recorder]) -> dict[str, Any]:
    """Log each task's success, and return it with their mean."""
    rates = {}
    for name, recorder in recorders.items():
        if recorder.successes is None:
            log.info("%s has no success signal, so every episode is kept.", name)
        else:
            rates[name] = recorder.successes / recorder.played
            counts = f"{recorder.successes} of {recorder.played} episodes"
            log.info("Success rate on %s, any step: %.0f%% (%s)", name, 100 * rates[name], counts)
    result: dict[str, Any] = {"played": sum(recorder.played for recorder in recorders.values())}
    if rates:
        result["success_any"] = fmean(rates.values())
    if len(rates) > 1:
        result["tasks"] = {name: {"success_any": rate} for name, rate in rates.items()}
    return result


def _expert(env: Env, factory: EnvFactory) -> Predictor:
    if not isinstance(env.unwrapped, MetaWorldEnv):
        raise InputError(f"{factory.name} has no scripted expert. Record a checkpoint= instead.")
    return MetaWorldExpert(factory.name)


def _in_use(factory: EnvFactory) -> EnvSettings:
    names = [name for stack in STACKS for name in factory.env[stack]]
    return {"env": dict(factory.env), "wrapper": {name: factory.wrapper[name] for name in names}}


def _with_progress(recordings: Iterable[Recording], total: int) -> Iterator[Recording]:
    every = max(total // _PROGRESS_LINES, 10)
    for count, recording in enumerate(recordings, start=1):
        yield recording
        if count % every == 0 and count < total:
            log.info("%d of %d episodes", count, total)

"""`fastwam check`: test an env as training would build it, before any training."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import torch
from omegaconf import DictConfig
from PIL import Image

from fastwam.commands.job import Job
from fastwam.commands.train import build_run
from fastwam.config.nodes import Config
from fastwam.config.settings import TrainSettings, VideoSettings, parse
from fastwam.envs.checks import Finding, check_env, check_hardware
from fastwam.envs.rendering import RenderError, open_camera
from fastwam.envs.spaces import describe_spaces
from fastwam.envs.types import Env, layers_of
from fastwam.errors import FastwamError, InputError
from fastwam.runs.folder import RunFolder
from fastwam.training.agents import buffer_size
from fastwam.training.envs import EnvFactory
from fastwam.training.request import read_request
from fastwam.training.setup import Setup

log = logging.getLogger(__name__)


def main(cfg: DictConfig) -> None:
    request = read_request(cfg)
    settings = parse(TrainSettings, request.config)
    if settings.env is None or settings.resume is not None:
        raise InputError("`fastwam check` needs an env, and takes no resume=.")
    torch.set_num_threads(settings.threads)

    with Job.claim("check", request) as job:
        factory = EnvFactory(settings.env, settings.wrapper, job.run.path).without_recorders()
        findings: list[Finding] = []
        with ExitStack() as cleanup:
            envs = [cleanup.enter_context(closing(env)) for env in factory.stacks("wrappers")[0]]
            job.begin(request.config)
            for index, (name, env) in enumerate(zip(factory.tasks, envs, strict=True)):
                log.info("\n%s, innermost first:\n%s\n", name, _describe_layers(env))
                steps = settings.eval.max_steps
                found = check_hardware(env) if factory.is_real else check_env(env, steps)
                findings += map(_shown, found)
                frame = job.run.path / f"frame{f'_{index}' if envs[1:] else ''}.png"
                findings.append(_shown(_rendering(env, settings.video, frame)))
        findings += map(_shown, _training(request.config, settings, job.run))

        failed = [finding.topic for finding in findings if finding.verdict == "FAILED"]
        status = "failed" if failed else "finished"
        job.run.write_result(status, findings=[finding._asdict() for finding in findings])
    if failed:
        raise FastwamError(f"These checks failed: {', '.join(failed)}.")


def _describe_layers(env: Env) -> str:
    layers = layers_of(env)
    width = max(len(type(layer).__name__) for layer in layers)
    return "\n".join(f"  {type(x).__name__:{width}}  {describe_spaces(x)}" for x in layers)


def _shown(finding: Finding) -> Finding:
    log.info("%-10s %-8s %s", *finding)
    return finding


def _rendering(env: Env, video: VideoSettings, path: Path) -> Finding:
    env.reset(seed=0)
    try:
        with closing(open_camera(env, video.resolution, video.camera)) as camera:
            frame = camera.capture()
    except RenderError as error:
        return Finding("Rendering", "warning", f"runs will have no video. {error}")
    Image.fromarray(frame).save(path)
    if (frame == frame[0, 0]).all():
        return Finding("Rendering", "warning", f"the frame is of one colour: {path}")
    return Finding("Rendering", "ok", str(path))


def _training(config: Config, settings: TrainSettings, run: RunFolder) -> Iterator[Finding]:
    with ExitStack() as cleanup:
        try:
            model = build_run(Setup(config, settings, run, None, cleanup)).agent
        except FastwamError as error:
            yield Finding("Agent", "FAILED", str(error))
            return
        weights = sum(weight.numel() for weight in model.policy.parameters())
        yield Finding("Agent", "ok", f"{type(model).__name__} with {weights:,} weights")
        if model.env is not None:
            key, size = buffer_size(settings.algo, model.env)
            where = f"algo.{key}={settings.algo.get(key)}"
            yield Finding("Buffer", "ok", f"{size / 1e6:,.1f} MB when full, at {where}")

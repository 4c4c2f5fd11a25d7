"""`fastwam eval`: score checkpoints on seeded episodes, and record videos."""

import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from fastwam.commands.job import Job
from fastwam.commands.scoring import play_tasks
from fastwam.commands.stored import StoredPolicy, own_config
from fastwam.commands.videos import record_videos
from fastwam.config.request import Request
from fastwam.config.settings import EvalSettings, parse
from fastwam.errors import InputError
from fastwam.evaluation.diagnosis import describe_checks, diagnose
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.evaluation.scores import SUCCESS_FIELDS, describe_scores, describe_tasks
from fastwam.policies.layout import Layout
from fastwam.runs.files import read_json, write_json
from fastwam.runs.folder import RunFolder
from fastwam.runs.secrets import without_credentials
from fastwam.training.held_out import held_out_episodes

log = logging.getLogger(__name__)

_LABELS = {
    "success_final": "Success, final step",
    "success_any": "Success, any step",
    "return_mean": "Return",
    "reward_max_mean": "Largest reward",
}
_FORMATS = {"return_mean": "{:.1f}", "reward_max_mean": "{:.3g}"}


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    if "normalizer" in request.typed:
        raise InputError("normalizer cannot be chosen: a checkpoint brings its own.")
    settings = parse(EvalSettings, own_config(EvalSettings, request))
    torch.set_num_threads(settings.threads)
    listed = settings.checkpoint if isinstance(settings.checkpoint, list) else [settings.checkpoint]
    paths = [Path(str(path)).expanduser() for path in listed]
    if not paths:
        raise InputError("checkpoint= lists no checkpoint.")

    with Job.claim("eval", request) as job:
        run = job.run
        candidates = [
            StoredPolicy.load(path, request, settings, run, "eval_wrappers", settings.task)
            for path in paths
        ]
        for candidate in candidates:
            _set_timing(candidate, settings)
        if len(paths) > 1 and any(candidate.factory is None for candidate in candidates):
            raise InputError("Checkpoints without a simulator are evaluated one at a time.")
        job.begin(request.config)

        results = [_score(candidate, settings, run) for candidate in candidates]
        run.write_result("finished", **results[0] if len(results) == 1 else {"results": results})
        write_json(
            run.policies, [_origin(candidate, settings) for candidate in candidates], allow_nan=True
        )
        runners = {
            name: (candidate.policy, candidate.factory)
            for name, candidate in zip(_short_names(paths), candidates, strict=True)
            if candidate.factory is not None
        }
        settings.video.max_steps = settings.video.max_steps or candidates[0].stored["video"].get(
            "max_steps"
        )
        max_steps = max(candidate.stored["eval"]["max_steps"] for candidate in candidates)
        for video in record_videos(runners, settings, run, settings.deterministic, max_steps):
            log.info("Video   %s", video)
        log.info("Result  %s", run.result)


def _origin(candidate: StoredPolicy, settings: EvalSettings) -> dict[str, Any]:
    """Return what a report needs to know of a policy, even once its run is gone."""
    checkpoint, factory, config = candidate.checkpoint, candidate.factory, dict(candidate.stored)
    if factory is not None:
        config |= {"env": dict(factory.env), "wrapper": dict(factory.wrapper)}
    config["eval"] = config["eval"] | {"deterministic": settings.deterministic}
    file = RunFolder(checkpoint.path.absolute().parents[1]).provenance
    began = read_json(file) if file.exists() else {}
    changes = {"delay": settings.delay or None, "execute": settings.execute, "task": settings.task}
    return {
        "config": without_credentials(config | {"eval.py": {"of": checkpoint.path.name}}),
        "changes": changes | asdict(settings.limits),
        **{key: began.get(key) for key in ("command", "recipe_keys")},
        **{key: checkpoint.manifest.get(key) for key in ("sim_steps", "train_seconds")},
    }


def _set_timing(candidate: StoredPolicy, settings: EvalSettings) -> None:
    policy = candidate.policy
    if settings.delay and (candidate.factory is None or policy.is_recurrent):
        raise InputError("delay needs a simulator, and a policy that is not recurrent.")
    policy.spec, policy.delay = policy.spec.executing(settings.execute), settings.delay


def _score_held_out(candidate: StoredPolicy, run: RunFolder) -> dict[str, Any]:
    checkpoint, layout = candidate.checkpoint, Layout(**candidate.checkpoint.read("layout.json"))
    held_out = HeldOutEvaluator(held_out_episodes(checkpoint), layout)
    scores = {"metrics": held_out.errors(candidate.policy), **_clipping(candidate)}
    held_out.plot(candidate.policy, run.predictions)
    log.info("%s: %s\nPlot    %s", checkpoint.path, describe_scores(scores), run.predictions)
    log.info("%s", describe_checks(checks := diagnose(held_out, candidate.policy)))
    scores["checks"] = [check._asdict() for check in checks]
    return {"checkpoint": str(checkpoint.path), "step": checkpoint.manifest["step"], **scores}


def _clipping(candidate: StoredPolicy) -> dict[str, Any]:
    if (watch := candidate.policy.watch).clipped:
        log.info("  %s", watch.summary())
    return {"clipped": watch.report()}


def _score(candidate: StoredPolicy, settings: EvalSettings, run: RunFolder) -> dict[str, Any]:
    if candidate.factory is None:
        return _score_held_out(candidate, run)
    rules = (settings.episodes, settings.deterministic, candidate.stored["eval"]["max_steps"])
    evaluation, metrics = play_tasks(candidate.policy, candidate.factory, settings.seed, *rules)
    scores, intervals, columns = evaluation.scores(), evaluation.intervals(), evaluation.columns()
    tasks = {"tasks": each} if (each := evaluation.task_scores()) else {}
    log.info(
        "%s on %s, %d episodes%s%s",
        *(candidate.checkpoint.path, candidate.factory.name, settings.episodes),
        *(" a task" if tasks else "", describe_tasks(tasks)),
    )
    for name in (name for name in _LABELS if name in scores):
        show = _FORMATS.get(name, "{:.0%}").format
        interval = intervals[name]
        span = f"  (95% interval {show(interval[0])} to {show(interval[1])})" if interval else ""
        log.info("  %-20s %s%s", _LABELS[name], show(scores[name]), span)
    if settings.seed == candidate.stored["seed"]:
        log.info("  That is the run's own seed, so these episodes include those that chose best/.")

    return {
        "checkpoint": str(candidate.checkpoint.path),
        "task": candidate.factory.name,
        "step": candidate.checkpoint.manifest["step"],
        **scores,
        **tasks,
        **_clipping(candidate),
        "execute": candidate.policy.spec.execute,
        "delay": settings.delay,
        "intervals": intervals,
        "metrics": metrics,
        "episodes": [
            {"seed": rollout.seed, "return": rollout.total_reward, "length": rollout.length}
            | ({"task": rollout.task} if tasks else {})
            | {name: bool(columns[name][index]) for name in SUCCESS_FIELDS if name in columns}
            for index, rollout in enumerate(evaluation.rollouts)
        ],
    }


def _short_names(paths: list[Path]) -> list[str]:
    """Label each path by what sets it apart."""
    absolute = [path.absolute() for path in paths]
    common = os.path.commonpath([path.parent for path in absolute])
    names = [str(path.relative_to(common)).replace("checkpoints/", "") for path in absolute]
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]

"""`fastwam eval`: score checkpoints on seeded episodes, and film them."""

import logging
import os
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.envs.rendering import open_camera
from fastwam.envs.spaces import describe
from fastwam.errors import InputError, suggest
from fastwam.evaluation.callback import declared_aggregations
from fastwam.evaluation.policy import Policy
from fastwam.evaluation.rollouts import Player
from fastwam.evaluation.scores import SUCCESS_FIELDS, Evaluation
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.files import to_yaml, write_json, write_text
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.provenance import provenance
from fastwam.runs.seeds import first_evaluation_seed
from fastwam.workflows.build_env import EnvRecipe
from fastwam.workflows.checkpoints import read_policy
from fastwam.workflows.config import Config, Request, flatten, is_under, transplant
from fastwam.workflows.filming import film
from fastwam.workflows.settings import EvalSettings, parse
from fastwam.workflows.trust import require_trusted

log = logging.getLogger(__name__)

_ENV_GROUPS = ("env", "wrapper")
_LABELS = {
    "success_final": "Success, final step",
    "success_any": "Success, any step",
    "return_mean": "Return",
}


@dataclass(frozen=True)
class _Candidate:
    checkpoint: Checkpoint
    stored: Config
    policy: Policy
    recipe: EnvRecipe


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    if "normalizer" in request.typed:
        raise InputError("normalizer cannot be chosen: a checkpoint brings its own.")
    own = {k: v for k, v in request.config.items() if k not in (*_ENV_GROUPS, "normalizer")}
    settings = parse(EvalSettings, own)
    torch.set_num_threads(settings.threads)
    listed = settings.checkpoint if isinstance(settings.checkpoint, list) else [settings.checkpoint]
    paths = [Path(str(path)).expanduser() for path in listed]
    if not paths:
        raise InputError("checkpoint= lists no checkpoint.")
    requested = settings.run_dir or request.sweep_dir
    folder = None if requested is None else RunFolder(Path(requested).expanduser())

    with RunLog() as run_log, RunFolder.claim(folder, "eval") as run:
        run.require_unused()
        candidates = [_load(path, request, settings, run) for path in paths]
        write_text(run.config, to_yaml(request.config))
        write_json(run.provenance, provenance(request.command))
        run_log.open(run.path / "eval.log", f"Evaluation, {datetime.now():%Y-%m-%d %H:%M:%S}")

        results = [_score(candidate, settings) for candidate in candidates]
        run.write_result("finished", **results[0] if len(results) == 1 else {"results": results})
        players = {
            name: (candidate.policy, candidate.recipe)
            for name, candidate in zip(_short_names(paths), candidates, strict=True)
        }
        max_steps = max(candidate.stored["eval"]["max_steps"] for candidate in candidates)
        for video in film(players, settings, run, settings.deterministic, max_steps):
            log.info("Video   %s", video)
        log.info("Result  %s", run.result)


def _load(path: Path, request: Request, settings: EvalSettings, run: RunFolder) -> _Candidate:
    checkpoint = Checkpoint.open(path)
    stored = checkpoint.read("config.yaml")
    if not settings.trust:
        in_use = [stored["wrapper"]] if "env" in request.typed else [stored[g] for g in _ENV_GROUPS]
        require_trusted(in_use, checkpoint.path, request.search_path)
    policy = read_policy(checkpoint, settings.device, settings.trust, request.search_path)
    config = _override_env(stored, request)
    recipe = EnvRecipe(config["env"], config["wrapper"], run.path)
    with closing(recipe.evaluation_env()) as env:
        for space in ("observation_space", "action_space"):
            trained, given = describe(getattr(policy, space)), describe(getattr(env, space))
            if trained != given:
                raise InputError(
                    f"{path} has the {space} {trained}, but {recipe.name} has {given}."
                )
        if settings.video.episodes:
            open_camera(env, settings.video.resolution, settings.video.camera).close()
    return _Candidate(checkpoint, stored, policy, recipe)


def _override_env(stored: Config, request: Request) -> Config:
    """Apply the command line's env and wrapper overrides to a checkpoint's config."""
    config = deepcopy(stored)
    if "env" in request.typed:
        config["env"] = dict(request.config["env"])
        for name in {"task", "id"} & stored["env"].keys() & config["env"].keys():
            config["env"][name] = stored["env"][name]  # another protocol, on the same task
        for key, _ in flatten(request.config.get("wrapper", {}), "wrapper."):
            transplant(request.config, config, key)
    known = [key for key, _ in flatten(config)]
    for key in request.typed:
        if is_under(key, _ENV_GROUPS) and key not in _ENV_GROUPS:
            if not any(is_under(k, [key]) for k in known) and not key.startswith("env.kwargs"):
                hint = suggest(key, [k for k in known if k.startswith(key.partition(".")[0])])
                raise InputError(f"{key} is not a setting of this checkpoint. {hint}")
            transplant(request.config, config, key)
    if "env.wrappers" in request.typed and "env.eval_wrappers" not in request.typed:
        config["env"]["eval_wrappers"] = config["env"]["wrappers"]
    return config


def _score(candidate: _Candidate, settings: EvalSettings) -> dict[str, Any]:
    with closing(DummyVecEnv([candidate.recipe.evaluation_env])) as envs:
        player = Player(envs, settings.deterministic, candidate.stored["eval"]["max_steps"])
        first_seed = first_evaluation_seed(settings.seed)
        evaluation = Evaluation(list(player.play(candidate.policy, first_seed, settings.episodes)))
        metrics = evaluation.aggregate(declared_aggregations(envs))

    scores, intervals, columns = evaluation.scores(), evaluation.intervals(), evaluation.columns()
    log.info(
        "%s on %s, %d episodes", candidate.checkpoint.path, candidate.recipe.name, settings.episodes
    )
    for name in (name for name in _LABELS if name in scores):
        show = ("{:.0%}" if name in SUCCESS_FIELDS else "{:.1f}").format
        interval = intervals[name]
        span = f"  (95% interval {show(interval[0])} to {show(interval[1])})" if interval else ""
        log.info("  %-20s %s%s", _LABELS[name], show(scores[name]), span)
    if settings.seed == candidate.stored["seed"]:
        log.info("  That is the run's own seed, so these episodes include those that chose best/.")

    return {
        "checkpoint": str(candidate.checkpoint.path),
        "task": candidate.recipe.name,
        "step": candidate.checkpoint.manifest["step"],
        **scores,
        "intervals": intervals,
        "metrics": metrics,
        "episodes": [
            {"seed": rollout.seed, "return": rollout.total_reward, "length": rollout.length}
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

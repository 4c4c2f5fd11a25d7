"""Defaults that depend on the run, such as those for several tasks.

An algorithm's file lists its folder of `conf/recipes/` among its defaults, so a file that inherits
from it has those recipes too, beneath its own values.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from fastwam.config.nodes import flatten
from fastwam.config.request import Request
from fastwam.config.tasks import task_names


def with_recipes(
    request: Request,
    names: Sequence[str],
    facts: Mapping[str, float],
    demonstrated_steps: Callable[[], int],
) -> Request:
    """Compose the config again with those recipes, which override the env's file.

    An experiment and the command line override the recipes.

    A recipe reads one of `facts` as `${problem:NAME}`, or a multiple of it as `${problem:NAME,20}`.
    `demonstrated_steps` reads the data, so it is called only if a setting still depends on it.
    """
    hydra, chosen = HydraConfig.get(), []
    for key in (key for key in hydra.runtime.choices if key.startswith("recipes/")):
        folders = [Path(root, key.partition("@")[0]) for root in request.search_path]
        if found := [
            x for x in names if any((folder / f"{x}.yaml").is_file() for folder in folders)
        ]:
            chosen.append(f"{key}=[{','.join(found)}]")
    if not chosen:
        return request
    tasks, envs = len(task_names(request.config["env"] or {})), request.config["n_envs"]
    resolvers: dict[str, Callable[..., float]] = {
        "problem": lambda name, n=1: facts[name] * n,
        "per_task": lambda n, least=0: max(n * tasks, least),
        "per_env": lambda n, least: max(n * envs, least),
        "shared_by_envs": lambda total, unit: max(total // (envs * unit), 1) * unit,
        "per_demonstrated_step": lambda n, least, most: min(
            max(round(n * demonstrated_steps()), least), most
        ),
    }
    for name, resolver in resolvers.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    typed: Any = OmegaConf.to_container(hydra.overrides.task)  # unresolved, or secrets would show
    composed = Request.from_hydra(compose(hydra.job.config_name, [*chosen, *typed]))
    before = dict(flatten(request.config))
    changed = (key for key, value in flatten(composed.config) if before.get(key) != value)
    return replace(composed, recipe_keys=tuple(changed))

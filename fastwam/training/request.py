"""Completes a training config with what follows from it: recipes, a parent's settings, wrappers."""

import logging
from functools import cache, partial
from pathlib import Path

from omegaconf import DictConfig

from fastwam.agents.hindsight import GOAL_KEYS
from fastwam.config.data import DataSettings
from fastwam.config.nodes import Config, is_under
from fastwam.config.recipes import with_recipes
from fastwam.config.request import Request
from fastwam.config.settings import parse
from fastwam.config.sweep import recording_refusal
from fastwam.config.tasks import task_names
from fastwam.data.curation import without_failures
from fastwam.errors import InputError
from fastwam.training.agents import AlgorithmTraits
from fastwam.training.data import read_pooled
from fastwam.training.distillation import adopt_teachers_env
from fastwam.training.envs import EnvFactory, with_wrappers
from fastwam.training.fine_tuning import add_parents_data
from fastwam.training.inheritance import Parent
from fastwam.training.problem import Problem

_TRAINING_REWARD_KEYS = [
    f"reward.{name}" for name in ("path", "signal", "refit", "frame_rate", "transfer")
]


def read_request(cfg: DictConfig) -> Request:
    with recording_refusal(request := Request.from_hydra(cfg)):
        return _completed(request)


def _completed(request: Request) -> Request:
    parent, env = Parent.of(request), request.config["env"]
    if env and "_target_" not in env and request.config["resume"] is None:
        raise InputError(f"env.{next(iter(env))} is set, but there is no env._target_ to build.")
    adopt_teachers_env(request)  # its tasks choose the recipes
    problem = _problem(request.config)
    names, data = _recipes(request.config, parent, problem), request.config["data"]
    request = with_recipes(request, names, problem.facts, cache(partial(_demonstrated_steps, data)))
    adopt_teachers_env(request)
    if parent is not None:
        parent.copy_settings_into(request)
        add_parents_data(request.config, parent.config)

    config = request.config
    needed = config.pop("algo_wrappers") + (["camera"] if config["algo"].get("frames") else [])
    if config["env"] is not None:
        config["env"] = with_wrappers(config["env"], list(dict.fromkeys(needed)))
    for name in ("arm_state", "frame_stack") if config["algo"].get("hindsight_share") else ():
        config["wrapper"][name].setdefault("keep", list(GOAL_KEYS))
    if isinstance(hidden := config["algo"].get("critic_only"), list):
        arm_state = config["wrapper"]["arm_state"]
        arm_state["keep"] = [*arm_state.get("keep", ()), *hidden]
    for key in request.typed:
        if is_under(key, ["reward"]) and not is_under(key, _TRAINING_REWARD_KEYS):
            raise InputError(
                f"{key} is for `fastwam reward`. Train on its folder, by reward.path=."
            )
    return request


def _demonstrated_steps(data: Config) -> int:
    """Count them without a word, as the run reads the data again and then says what it finds."""
    settings = parse(DataSettings, data)
    logging.disable(logging.WARNING)
    try:
        episodes = read_pooled(settings, with_validation=False)
    finally:
        logging.disable(logging.NOTSET)
    used = episodes if settings.allows("failures") else without_failures(episodes)
    return sum(episode.length for episode in used)


def _problem(config: Config) -> Problem:
    """Look at the env of a new run that learns from rewards."""
    if not config["env"] or config["resume"] or AlgorithmTraits.of(config["algo"]).imitates:
        return Problem()
    return Problem.of(EnvFactory(config["env"], config["wrapper"], Path()))


def _recipes(config: Config, parent: Parent | None, problem: Problem) -> list[str]:
    """Return the names of the recipes that suit the run, of which an algorithm may have any.

    Where two set one key, the later one counts.
    """
    names = ["several_tasks"] if config["env"] and task_names(config["env"])[1:] else []
    names += [parent.recipe_for(config["algo"])] if parent else []
    reward = config["reward"] if isinstance(config["reward"], dict) else {}
    pays_success = reward.get("signal") == "success"
    is_dense_and_sees_success = pays_success if reward.get("path") else not pays_success
    has_curriculum = is_dense_and_sees_success and problem.is_seeded and not config["data"]["path"]
    names += ["one_task"] if has_curriculum and not names else []
    of_data = ["data_size"] if config["data"]["path"] and not config["resume"] else []
    of_data += ["frames"] if config["algo"].get("frames") else []
    is_varied = config["teacher"] and "randomize" in (config["env"] or {}).get("wrappers", ())
    of_data += ["varied_looks"] if is_varied and "several_tasks" not in names else []
    of_envs = ["several_envs"] if isinstance(config["n_envs"], int) and config["n_envs"] > 1 else []
    return [
        "discount",
        *problem.recipes,
        *of_envs,
        *of_data,
        *names,
        *_pixel_recipes(config, parent, problem),
    ]


def _pixel_recipes(config: Config, parent: Parent | None, problem: Problem) -> list[str]:
    """A state estimator is the faster way to learn from frames, where there is a state."""
    algo = config["algo"]
    if (estimates := algo.get("state_estimator", False)) is None:
        suits = problem.has_state and not algo.get("dynamics_weight")
        estimates = parent.config["algo"].get("state_estimator") if parent else suits
    if not estimates:
        return ["end_to_end"]
    is_unset = problem.arm_dims and not config["wrapper"]["arm_state"]["dims"]
    return ["state_estimator", "flat_frames", *(["arm_state"] if is_unset else [])]

"""Completes a training config with what follows from it: recipes, a parent's settings, wrappers."""

from omegaconf import DictConfig

from fastwam.agents.hindsight import GOAL_KEYS
from fastwam.config.nodes import Config, is_under
from fastwam.config.recipes import with_recipes
from fastwam.config.request import Request
from fastwam.config.tasks import task_names
from fastwam.errors import InputError
from fastwam.training.envs import with_wrappers
from fastwam.training.inheritance import Parent

_TRAINING_REWARD_KEYS = [
    f"reward.{name}" for name in ("path", "signal", "refit", "frame_rate", "transfer")
]


def read_request(cfg: DictConfig) -> Request:
    request = Request.from_hydra(cfg)
    parent, env = Parent.of(request), request.config["env"]
    if env and "_target_" not in env and request.config["resume"] is None:
        raise InputError(f"env.{next(iter(env))} is set, but there is no env._target_ to build.")
    request = with_recipes(request, _recipes(request.config, parent))
    if parent is not None:
        parent.copy_settings_into(request)

    config = request.config
    needed = config.pop("algo_wrappers") + (["camera"] if config["algo"].get("frames") else [])
    if config["env"] is not None:
        config["env"] = with_wrappers(config["env"], needed)
    for name in ("arm_state", "frame_stack") if config["algo"].get("hindsight_share") else ():
        config["wrapper"][name].setdefault("keep", list(GOAL_KEYS))
    for key in request.typed:
        if is_under(key, ["reward"]) and not is_under(key, _TRAINING_REWARD_KEYS):
            raise InputError(
                f"{key} is for `fastwam reward`. Train on its folder, by reward.path=."
            )
    return request


def _recipes(config: Config, parent: Parent | None) -> list[str]:
    """Return the names of the recipes that suit the run, of which an algorithm may have any."""
    names = ["several_tasks"] if config["env"] and task_names(config["env"])[1:] else []
    names += [parent.recipe_for(config["algo"])] if parent else []
    reward = config["reward"] if isinstance(config["reward"], dict) else {}
    has_help = config["data"]["path"] or reward.get("path") or reward.get("signal") == "success"
    return names or ([] if has_help else ["one_task"])

"""Compares what a robomimic file says of its simulator, in `env_args`, with the run's own."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.data.pooling import Refuse
from fastwam.errors import InputError

log = logging.getLogger(__name__)

_LIFT_OFFSET = slice(7, 10)  # in `object`, after the cube's position and quaternion


def compare_env_args(
    where: str,
    theirs: Mapping[str, Any],
    ours: Mapping[str, Any],
    uses_rewards: bool,
    refuse: Refuse,
) -> None:
    """Refuse another task or robot, and another meaning of the actions or the rewards."""
    recorded, own = _facts(theirs), _facts(ours)
    for name, (value, key) in recorded.items():
        if value is None or value == own[name][0] or (name == "rewards" and not uses_rewards):
            continue
        stated = value if name == "rewards" else f"{name} {value}"
        problem = f"{where} was recorded with {stated}, but this run has {own[name][0]}."
        if name in ("the controller", "the control rate", "rewards"):
            raise InputError(f"{problem} {key} sets that.")
        if name == "robosuite":
            log.warning("%s", problem)
        else:
            refuse("tasks" if name == "the task" else "robot", f"{problem} {key} sets that.")


def as_in_our_lift(episode: Episode) -> Episode:
    """Lift's `gripper_to_cube_pos` is cube minus gripper in 1.5, and the reverse before."""
    state, arguments = episode.state, episode.about.env_args
    key = next((key for key in ("object", "object-state") if key in state), "")
    if arguments.get("env_name") != "Lift" or not key or state[key].shape[1] != _LIFT_OFFSET.stop:
        return episode
    is_old = _facts(arguments)["robosuite"][0] not in (None, "1.5")
    if (gripper := state.get("robot0_eef_pos")) is not None:  # the rows know better
        is_old = np.sum(state[key][:, _LIFT_OFFSET] * (gripper - state[key][:, :3])) > 0
    if not is_old:
        return episode
    signs = np.ones(_LIFT_OFFSET.stop, np.float32)
    signs[_LIFT_OFFSET] = -1
    final = episode.final_state and {**episode.final_state, key: episode.final_state[key] * signs}
    return replace(episode, state={**state, key: state[key] * signs}, final_state=final)


def _facts(arguments: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """Return each fact, or None where it is not stated, and the setting that decides ours."""
    kwargs = arguments.get("env_kwargs")
    kwargs = kwargs if isinstance(kwargs, Mapping) else {}
    controller, robots = kwargs.get("controller_configs"), kwargs.get("robots")
    version = ".".join(str(arguments.get("env_version") or "").split(".")[:2]) or None
    if version is None and isinstance(controller, Mapping) and "body_parts" not in controller:
        version = "1.4 or older"  # 1.5 nests a controller for each body part
    shaped = kwargs.get("reward_shaping")
    return {
        "the task": (arguments.get("env_name"), "env.task"),
        "the robots": ([robots] if isinstance(robots, str) else robots, "env.robots"),
        "the controller": (next(_arms(controller), None), "+env.kwargs.controller_configs"),
        "the control rate": (kwargs.get("control_freq"), "+env.kwargs.control_freq"),
        "rewards": (
            None if shaped is None else "shaped rewards" if shaped else "sparse rewards",
            "env.reward_shaping",
        ),
        "robosuite": (version, ""),
    }


def _arms(node: Any) -> Iterator[str]:
    """Yield each arm's controller, from the flat config of 1.4 or the nested one of 1.5."""
    if isinstance(node, list):
        node = node[0] if node else None
    if not isinstance(node, Mapping):
        return
    if nested := [key for key in ("body_parts", "arms", "right", "left") if key in node]:
        yield from _arms(node[nested[0]])
    elif "type" in node:
        is_delta = node.get("control_delta", True) and node.get("input_type", "delta") == "delta"
        yield f"{node['type']} with {'relative' if is_delta else 'absolute'} targets"

"""Reads a run's state from any format of checkpoint."""

from collections import deque
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from fastwam.agents.batches import storage_of
from fastwam.agents.buffers import NStepBuffer
from fastwam.agents.sac import FastSAC
from fastwam.agents.state import State, capture
from fastwam.envs.normalize import FLAT_KEY
from fastwam.runs.checkpoint import RESUME, Checkpoint

_BUFFER_STATE = ("pos", "full", "parts", "actions", "rewards", "dones", "timeouts")
_WINDOW = 100  # SB3's `stats_window_size`


def read_state(last: Checkpoint, agent: BaseAlgorithm) -> dict[str, Any]:
    """Return each part's state, by its name, in today's format."""
    state: dict[str, Any] = last.read(RESUME)
    if last.version < 2:
        state = _from_format_1(state, last)
    if last.version < 3:
        state["callbacks"], state["run"]["evaluator"] = {}, {}  # the early stop had another rule
        for journal in state.get("envs", {}).get("episodes") or ():
            journal |= {"curriculum": {"has_succeeded": False, "failed": []}, "reward_moments": []}
        if isinstance(agent, FastSAC):
            _sac_from_format_2(state["agent"], agent)
    return state


def _sac_from_format_2(state: dict[str, Any], agent: FastSAC) -> None:
    """Its exploration and hindsight were the agent's attributes, and its buffer was SB3's."""
    attributes, old, own = state["model"][1], state["own"] or {}, agent.state_dict()
    own |= {name: old[name] for name in ("learner", "generators") if name in old}
    names = {"_levels": "levels", "_steps_left": "hold_steps_left", "_episodes": "episodes"}
    own["exploration"] |= {names[name]: value for name, value in old.get("holds", {}).items()}
    if "_episode_steps" in attributes:
        own["exploration"]["episode_steps"] = attributes.pop("_episode_steps")[1]
    if own["hindsight"] is not None:
        own["hindsight"]["ends_at_goal"] = attributes.pop("ends_at_goal")[1]
    state["own"] = own

    if isinstance(storage_of(agent.replay_buffer), NStepBuffer):
        columns = state["buffer"][1]
        if "parts" not in columns:
            sides = [columns[name][1] for name in ("observations", "next_observations")]
            columns["parts"] = ("dict", [(capture(FLAT_KEY), ("rows", np.stack(sides, 2)))])
        state["buffer"] = ("attributes", {name: columns[name] for name in _BUFFER_STATE})


def _from_format_1(old: dict[str, Any], last: Checkpoint) -> dict[str, Any]:
    facts, reward = last.manifest, old.get("reward", {})
    return {
        "run": {key: old[key] for key in ("evaluation", "solved", "logs", "unlogged")},
        "data": {"content_digest": old["data"]},
        "agent": _agent(old["agent"], last.read("config.yaml")),
        "schedules": old["schedules"],
        "envs": {"steps": (facts["step"], facts["sim_steps"])}
        | {key: old.get(key) for key in ("episodes", "normalizer")},
        **{f"reward_{name}": part for name, part in reward.items()},
    }


def _agent(old: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    length = config["algo"].get("stats_window_size", _WINDOW)
    windows = {name: deque(entries, length) for name, entries in old["windows"].items()}
    model = {name: capture(value) for name, value in (old["attributes"] | windows).items()}
    noises = [("attributes", {"noise_prev": capture(previous)}) for previous in old["noise"]]
    several = ("attributes", {"_noises": ("list", (noises, None))})
    cuda = old["generators"]["cuda"]
    return {
        "model": ("attributes", model | {"action_space": ("generator", old["action_generator"])}),
        "own": None,
        "optimizers": old["optimizers"],
        "tensors": {name: capture(tensor) for name, tensor in old["tensors"].items()},
        "buffer": _buffer(old["buffer"]),
        "noise": several if noises[1:] else next(iter(noises), capture(None)),
        "generators": old["generators"] | {"cuda": [] if cuda is None else [cuda]},
    }


def _buffer(old: dict[str, Any] | None) -> State:
    """Format 1 names an array `attribute/key`, with no key unless the attribute is a dict."""
    if old is None:
        return capture(None)
    attributes = {name: capture(old[name]) for name in ("pos", "full")}
    for path, rows in old["rows"].items():
        name, _, key = path.partition("/")
        if key:
            attributes.setdefault(name, ("dict", []))[1].append((capture(key), ("rows", rows)))
        else:
            attributes[name] = ("rows", rows)
    return "attributes", attributes

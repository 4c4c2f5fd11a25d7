"""Reads a run's state from any format of checkpoint."""

from collections import deque
from typing import Any

from fastwam.agents.state import State, capture
from fastwam.runs.checkpoint import RESUME, Checkpoint

_WINDOW = 100  # SB3's `stats_window_size`


def read_state(last: Checkpoint) -> dict[str, Any]:
    """Return each part's state, by its name."""
    state: dict[str, Any] = last.read(RESUME)
    return state if last.version > 1 else _from_format_1(state, last)


def _from_format_1(old: dict[str, Any], last: Checkpoint) -> dict[str, Any]:
    facts, reward = last.manifest, old.get("reward", {})
    return {
        "run": {"judged_steps": facts["step"]}
        | {key: old[key] for key in ("evaluation", "solved", "logs", "unlogged")},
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

"""Gives a stored config the keys that came later, so that its run goes on as it began."""

from copy import deepcopy

from fastwam.config.nodes import Config
from fastwam.policies.stored import stored_head
from fastwam.runs.trust import RELEASED_SACS

_OUR_SAC = "fastwam.agents.FastSAC"
# What release 0.1.0 did, by section.
_RELEASED: dict[str, Config] = {
    "eval": {"check_every": 0},
    "checkpoint": {"seconds": 60},
    "data": {"version": 1, "exclude": [], "mask": None, "allow": []},
    "normalizer": {"cover_actions": False},
}
_RELEASED_SAC = {"critic_reduction": "min", "actor_average_rate": 0.01, "compiled": True}
_RELEASED_SAC |= {"hold_rate": 0.0, "holds_start": 0}


def upgraded(stored: Config) -> Config:
    config = deepcopy(stored)
    sections = [(config[name], keys) for name, keys in _RELEASED.items()]
    if config["algo"]["_target_"] in RELEASED_SACS:
        config["algo"]["_target_"] = _OUR_SAC
    if "check_every" not in stored["eval"] and config["algo"]["_target_"] == _OUR_SAC:
        sections.append((config["algo"], _RELEASED_SAC))
    if "transformer" in (algo := config["algo"]) and "execute" in algo:
        algo["head"] = stored_head(algo.get("head"), algo.pop("transformer"))
    for node in config["wrapper"].values():
        if (
            "version" not in stored["data"]
            and node.get("_target_") == "fastwam.envs.CameraObservation"
        ):
            sections.append((node, {"own_cameras": False}))
    for section, keys in sections:
        section |= {key: value for key, value in keys.items() if key not in section}
    return config

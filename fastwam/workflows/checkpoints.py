"""What a checkpoint holds of a policy, and the way back from those files to one."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from fastwam.data.stats import Stats
from fastwam.data.stats_file import stats_to_json
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.spaces import SpacesOnlyEnv, space_from_json, space_to_json
from fastwam.evaluation.policy import Policy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.workflows.build_agent import make_idle_agent
from fastwam.workflows.config import Config
from fastwam.workflows.trust import require_trusted


def policy_files(
    model: BaseAlgorithm, config: Config, observation_space: spaces.Space[Any], stats: Stats | None
) -> dict[str, Any]:
    """Return the files, by name, that replaying `model` takes."""
    files = {
        "config.yaml": config,
        "spaces.json": {
            "observation": space_to_json(observation_space),
            "action": space_to_json(model.action_space),
        },
        "normalizer.json": ObservationNormalizer.of(model.get_vec_normalize_env()).to_json(),
        "weights.pt": model.policy.state_dict(),
    }
    return files if stats is None else {**files, "stats.json": stats_to_json(stats)}


def read_policy(
    checkpoint: Checkpoint, device: str, trust: bool, search_path: Iterable[str] = ()
) -> Policy:
    algo = checkpoint.read("config.yaml")["algo"]
    if not trust:
        require_trusted(algo, checkpoint.path, search_path)
    stored = checkpoint.read("spaces.json")
    env = SpacesOnlyEnv(space_from_json(stored["observation"]), space_from_json(stored["action"]))
    network = make_idle_agent(algo, env, device).policy
    network.load_state_dict(checkpoint.read("weights.pt"))
    normalizer = ObservationNormalizer.from_json(checkpoint.read("normalizer.json"))
    return Policy(network, normalizer, env.observation_space)


def load_policy(path: str | os.PathLike[str], device: str, trust: bool) -> Policy:
    return read_policy(Checkpoint.open(Path(path).expanduser()), device, trust)

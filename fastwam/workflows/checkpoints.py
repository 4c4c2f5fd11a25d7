"""What a checkpoint holds of a policy, and the way back from those files to one."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from fastwam.data.stats import Stats
from fastwam.data.stats_file import load_stats, stats_to_json
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.spaces import SpacesOnlyEnv, space_from_json, space_to_json
from fastwam.evaluation.policy import Policy
from fastwam.imitation.codec import Codec, Layout
from fastwam.imitation.policy import ChunkPolicy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.seeds import own_randomness
from fastwam.tokenizer.processor import FILES, WaveletActionProcessor
from fastwam.workflows.build_agent import make_idle_agent
from fastwam.workflows.build_imitator import make_imitator
from fastwam.workflows.config import Config
from fastwam.workflows.trust import require_trusted

AnyPolicy = Policy | ChunkPolicy


def policy_files(
    model: BaseAlgorithm, config: Config, observation_space: spaces.Space[Any], stats: Stats | None
) -> dict[str, Any]:
    """Return the files, by name, that every kind of policy has."""
    files = {
        "config.yaml": config,
        "spaces.json": {
            "observation": space_to_json(observation_space),
            "action": space_to_json(model.action_space),
        },
        "weights.pt": model.policy.state_dict(),
    }
    return files if stats is None else {**files, "stats.json": stats_to_json(stats)}


def stored_stats(checkpoint: Checkpoint) -> Stats | None:
    return load_stats(checkpoint.path / "stats.json") if "stats.json" in checkpoint else None


def stored_tokenizer(checkpoint: Checkpoint) -> WaveletActionProcessor | None:
    if FILES[0] not in checkpoint:
        return None
    return WaveletActionProcessor.from_files({name: checkpoint.read(name) for name in FILES})


def read_policy(
    checkpoint: Checkpoint, device: str, trust: bool, search_path: Iterable[str] = ()
) -> AnyPolicy:
    algo = checkpoint.read("config.yaml")["algo"]
    if not trust:
        require_trusted(algo, checkpoint.path, search_path)
    stored = checkpoint.read("spaces.json")
    observations, actions = (space_from_json(stored[side]) for side in ("observation", "action"))
    weights = checkpoint.read("weights.pt")

    with own_randomness(0):  # building a network draws its first weights
        if "layout.json" in checkpoint:
            codec = Codec(Layout(**checkpoint.read("layout.json")), stored_stats(checkpoint))
            tokenizer = stored_tokenizer(checkpoint)
            model = make_imitator(algo, codec, observations, actions, tokenizer, device=device)
            model.policy.load_state_dict(weights)
            return model.actor
        network = make_idle_agent(algo, SpacesOnlyEnv(observations, actions), device).policy
    network.load_state_dict(weights)
    normalizer = ObservationNormalizer.from_json(checkpoint.read("normalizer.json"))
    return Policy(network, normalizer, observations)


def load_policy(path: str | os.PathLike[str], device: str, trust: bool) -> AnyPolicy:
    return read_policy(Checkpoint.open(Path(path).expanduser()), device, trust)

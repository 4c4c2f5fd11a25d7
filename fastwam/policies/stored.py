"""What a checkpoint holds of a policy, and the way back from those files to one."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.data.episodes import Arrays
from fastwam.data.stats import Stats
from fastwam.data.stats_file import load_stats, stats_to_json
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.spaces import SpacesOnlyEnv, describe, space_from_json, space_to_json
from fastwam.errors import InputError
from fastwam.policies.actors import ChunkActor, StepActor
from fastwam.policies.chunk_network import ChunkNetwork
from fastwam.policies.codec import Codec
from fastwam.policies.layout import Layout
from fastwam.policies.limits import Limits
from fastwam.policies.pixel_sac import PixelSACPolicy
from fastwam.policies.policy import Policy
from fastwam.policies.sac import FastSACPolicy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.seeds import own_randomness
from fastwam.runs.trust import require_trusted
from fastwam.tokenizer.processor import FILES, WaveletActionProcessor

# Our networks from RL, by their kind in policy.json. Any other is of the kind "sb3".
_OURS: dict[str, type[FastSACPolicy]] = {"sac": FastSACPolicy, "pixel_sac": PixelSACPolicy}


def policy_files(policy: Policy, stats: Stats | None) -> dict[str, Any]:
    """Return the files, by name, that `read_policy` needs beside the run's config."""
    actor, spec = policy.actor, policy.spec
    sides = {"observation": spec.observation_space, "action": spec.action_space}
    files: dict[str, Any] = {
        "spaces.json": {side: space_to_json(space) for side, space in sides.items()},
        "weights.pt": actor.network.state_dict(),
        **({} if stats is None else {"stats.json": stats_to_json(stats)}),
    }
    if isinstance(actor, ChunkActor):
        kind, files["layout.json"] = "chunks", asdict(actor.codec.layout)
        files |= {} if actor.network.tokenizer is None else actor.network.tokenizer.to_files()
    else:
        assert isinstance(actor, StepActor)
        kind = next((name for name, ours in _OURS.items() if type(actor.network) is ours), "sb3")
        files["normalizer.json"] = actor.normalizer.to_json()
    arguments = {} if kind == "sb3" else actor.network.arguments
    facts = {"execute": spec.execute, "rate": spec.rate, "has_own_limits": spec.has_own_limits}
    return {**files, "policy.json": {"kind": kind, "network": arguments, **facts}}


def stored_stats(checkpoint: Checkpoint) -> Stats | None:
    return load_stats(checkpoint.path / "stats.json") if "stats.json" in checkpoint else None


def stored_tokenizer(checkpoint: Checkpoint) -> WaveletActionProcessor | None:
    if FILES[0] not in checkpoint:
        return None
    return WaveletActionProcessor.from_files({name: checkpoint.read(name) for name in FILES})


def read_policy(
    checkpoint: Checkpoint,
    device: str,
    trust: bool,
    search_path: Iterable[str] = (),
    limits: Limits | None = None,
) -> Policy:
    config = checkpoint.read("config.yaml")
    if not trust:
        require_trusted(config, checkpoint.path, search_path, ["algo"])
    stored = checkpoint.read("spaces.json")
    env = SpacesOnlyEnv(*(space_from_json(stored[side]) for side in ("observation", "action")))
    described = _description(checkpoint, config["algo"])
    with own_randomness(0):  # building a network draws its first weights
        network = _network(checkpoint, described, config["algo"], env).to(get_device(device))
    network.load_state_dict(checkpoint.read("weights.pt"))

    actor: ChunkActor | StepActor
    if described["kind"] == "chunks":
        actor = ChunkActor(network, Codec(network.layout, stats := stored_stats(checkpoint)))
        spec = actor.spec(env.observation_space, env.action_space, described["execute"])
        spec = replace(spec, ranges=spec.ranges or _ranges(stats, network.layout))
    else:
        normalizer = ObservationNormalizer.from_json(checkpoint.read("normalizer.json"))
        actor = StepActor(network, normalizer)
        spec = actor.spec(env.observation_space)
    facts = {key: described[key] for key in ("rate", "has_own_limits") if key in described}
    return Policy.of((limits or Limits()).apply(replace(spec, **facts)), actor, quiet=False)


def policy_name(algorithm: type[BaseAlgorithm], algo: Mapping[str, Any], env: Any) -> Any:
    """Return the `policy` that the config names, or else SB3's name of the one that suits `env`."""
    space = env.observation_space
    image_or_vector = "CnnPolicy" if is_image_space(space) else "MlpPolicy"
    name = "MultiInputPolicy" if isinstance(space, spaces.Dict) else image_or_vector
    if "policy" not in algo and name not in algorithm.policy_aliases:
        raise InputError(f"{algorithm.__name__} cannot take observations of {describe(space)}.")
    return algo.get("policy", name)


def idle_agent(algo: Mapping[str, Any], env: SpacesOnlyEnv) -> BaseAlgorithm:
    """Build an agent only for its networks, with next to no buffer."""
    algorithm = resolve_name(algo["_target_"])
    settings = {key: _build(value) for key, value in algo.items() if not key.startswith("_")}
    settings |= {"buffer_size": 1} if issubclass(algorithm, OffPolicyAlgorithm) else {}
    for key in settings.keys() & {"learning_rate", "clip_range", "clip_range_vf"}:
        settings[key] = settings[key](1.0) if callable(settings[key]) else settings[key]
    policy = policy_name(algorithm, settings, env)
    agent: BaseAlgorithm = algorithm(**settings | {"policy": policy, "env": env, "device": "cpu"})
    return agent


def network_parts(algo: Mapping[str, Any]) -> dict[str, Any]:
    """Return what builds the head and the encoder that an imitation config names."""
    parts = {}
    for name in (name for name in ("head", "encoder") if algo.get(name) is not None):
        if not isinstance(node := algo[name], dict) or "_target_" not in node:
            raise InputError(f"algo.{name}={node} names no class. Did you mean {name}={node}?")
        parts[name] = _build({**node, "_partial_": True})
    return parts


def _ranges(stats: Stats | None, layout: Layout) -> Arrays:
    """Format 1 has the data's ranges only among its statistics."""
    known = {key: (stats or {}).get("state", {}).get(key, {}) for key in layout.state}
    ends = ("global_min", "global_max")
    return {k: np.stack([x[end] for end in ends]) for k, x in known.items() if {*ends} <= {*x}}


def _description(checkpoint: Checkpoint, algo: Mapping[str, Any]) -> dict[str, Any]:
    """Return policy.json. Format 1 has none, and says the same in its config."""
    if checkpoint.version > 1:
        return dict(checkpoint.read("policy.json"))
    if "layout.json" not in checkpoint:
        return {"kind": "sb3"}
    network = {key: algo[key] for key in ("net_arch", "transformer")}
    return {"kind": "chunks", "network": network, "execute": algo["execute"]}


def _network(
    checkpoint: Checkpoint,
    described: Mapping[str, Any],
    algo: Mapping[str, Any],
    env: SpacesOnlyEnv,
) -> Any:
    if described["kind"] == "sb3":  # only its algorithm knows all of its arguments
        return idle_agent(algo, env).policy
    if described["kind"] == "chunks":
        layout = Layout(**checkpoint.read("layout.json"))
        tokenizer, parts = stored_tokenizer(checkpoint), network_parts(algo)
        return ChunkNetwork(layout, tokenizer=tokenizer, **parts, **described["network"])
    channels_first: Any = BaseAlgorithm._wrap_env(DummyVecEnv([lambda: env]))
    sides = (channels_first.observation_space, channels_first.action_space)
    return _OURS[described["kind"]](
        *sides, None, hidden_dtype=torch.float32, **described["network"]
    )


def _build(node: Any) -> Any:
    """Call each `_target_` in `node`, as Hydra would."""
    if isinstance(node, list):
        return [_build(item) for item in node]
    if not isinstance(node, dict):
        return node
    kwargs = {key: _build(value) for key, value in node.items() if not str(key).startswith("_")}
    if "_target_" not in node:
        return kwargs
    call = partial(resolve_name(node["_target_"]), *_build(node.get("_args_", [])), **kwargs)
    return call if node.get("_partial_") else call()

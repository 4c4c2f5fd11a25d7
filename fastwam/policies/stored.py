"""What a checkpoint holds of a policy, and the way back from those files to one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.data.episodes import Arrays
from fastwam.data.stats import Stats
from fastwam.data.stats_file import load_stats, stats_to_json
from fastwam.envs.mixture import with_task_code
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.envs.spaces import SpacesOnlyEnv, space_from_json, space_to_json
from fastwam.errors import InputError
from fastwam.policies.actors import Actor, ChunkActor, StepActor
from fastwam.policies.cameras import Camera
from fastwam.policies.chunk_network import ChunkNetwork
from fastwam.policies.layout import Layout
from fastwam.policies.limits import Limits
from fastwam.policies.policy import Policy
from fastwam.policies.preprocessor import Preprocessor
from fastwam.policies.residual import FrozenPolicy, ResidualActor
from fastwam.policies.sac import FastSACPolicy
from fastwam.policies.sb3 import built, idle_agent
from fastwam.policies.spec import Spec
from fastwam.policies.speed import SpeedLimit, unmeasured_limits
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.seeds import own_randomness
from fastwam.runs.trust import require_trusted
from fastwam.tokenizer.processor import FILES, WaveletActionProcessor

_BASE_WEIGHTS = "base_weights.pt"
_REGRESSION_HEAD, _TOKEN_HEAD = "fastwam.imitation.RegressionHead", "fastwam.imitation.TokenHead"


def policy_files(policy: Policy, stats: Stats | None) -> dict[str, Any]:
    """Return the files, by name, that `read_policy` needs beside the run's config."""
    actor, spec = policy.actor, policy.spec
    sides = {"observation": spec.observation_space, "action": spec.action_space}
    files: dict[str, Any] = {
        "spaces.json": {side: space_to_json(space) for side, space in sides.items()},
        "weights.pt": actor.network.state_dict(),
        **({} if stats is None else {"stats.json": stats_to_json(stats)}),
    }
    facts: dict[str, Any] = {"execute": spec.execute, "rate": spec.rate}
    facts |= {"has_own_limits": spec.has_own_limits, "tasks": list(spec.tasks)}
    facts["speed_limits"] = [limit.to_json() for limit in spec.speed_limits]
    facts["camera_frames"] = {key: asdict(camera) for key, camera in spec.camera_frames.items()}
    if isinstance(actor, ResidualActor):
        base, scale, actor = actor.base.actor, actor.base.scale, actor.shifter
        files |= {**_chunk_files(base), _BASE_WEIGHTS: base.network.state_dict()}
        facts["base"] = {"network": base.network.arguments, "scale": scale}
    if isinstance(actor, ChunkActor):
        kind, files = "chunks", files | _chunk_files(actor)
    else:
        assert isinstance(actor, StepActor)
        kind = "sac" if type(actor.network) is FastSACPolicy else "sb3"
        files["normalizer.json"] = actor.normalizer.to_json()
    arguments = {} if kind == "sb3" else actor.network.arguments
    return {**files, "policy.json": {"kind": kind, "network": arguments, **facts}}


def _chunk_files(actor: ChunkActor) -> dict[str, Any]:
    tokenizer = actor.network.tokenizer
    tokens = {} if tokenizer is None else tokenizer.to_files()
    return {"layout.json": asdict(actor.preprocessor.layout), **tokens}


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
    config: Mapping[str, Any] | None = None,
) -> Policy:
    """`config` takes the place of the checkpoint's own, which then needs no trust."""
    config = config or checkpoint.read("config.yaml")
    if not trust:
        require_trusted(config, checkpoint.path, search_path, {"algo", "residual"} & config.keys())
    described = _description(checkpoint, config["algo"])
    with own_randomness(0):  # building a network draws its first weights
        actor, spec = _read_actor(checkpoint, config, described, get_device(device))
    facts: dict[str, Any] = {k: x for k, x in described.items() if k in ("rate", "has_own_limits")}
    facts["camera_frames"] = {k: Camera(**x) for k, x in described.get("camera_frames", {}).items()}
    chunking = actor.base.actor if isinstance(actor, ResidualActor) else actor
    if "speed_limits" in described:
        facts["speed_limits"] = tuple(map(SpeedLimit.from_json, described["speed_limits"]))
    elif isinstance(chunking, ChunkActor):  # formats 1 and 2 have none
        preprocessor, has_env = chunking.preprocessor, config.get("env") is not None
        facts["speed_limits"] = unmeasured_limits(preprocessor.layout, preprocessor.stats, has_env)
    policy = Policy.of((limits or Limits()).apply(replace(spec, **facts)), actor, quiet=False)
    if policy.is_recurrent and policy.watch.guard.limits_speed:
        raise InputError("limits.speed cannot apply to a recurrent policy from another library.")
    return policy


def stored_spaces(checkpoint: Checkpoint) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    stored = checkpoint.read("spaces.json")
    return space_from_json(stored["observation"]), space_from_json(stored["action"])


def _read_actor(
    checkpoint: Checkpoint,
    config: Mapping[str, Any],
    described: Mapping[str, Any],
    device: torch.device,
) -> tuple[Actor, Spec]:
    if described["kind"] == "chunks":
        return _read_chunk_actor(checkpoint, described, config["algo"], "weights.pt", device)
    base = None
    if "base" in described:
        own, parts = {**described, **described["base"]}, config["residual"]["base"]
        base = FrozenPolicy(
            *_read_chunk_actor(checkpoint, own, parts, _BASE_WEIGHTS, device), own["scale"]
        )
    observed, acted = (
        stored_spaces(checkpoint) if base is None else (base.observation_space, base.action_space)
    )
    tasks = tuple(described.get("tasks", ()))
    env = SpacesOnlyEnv(with_task_code(observed, len(tasks)) if tasks else observed, acted)
    network = _step_network(described, config["algo"], env).to(device)
    network.load_state_dict(checkpoint.read("weights.pt"))
    actor = StepActor(network, ObservationNormalizer.from_json(checkpoint.read("normalizer.json")))
    if base is None:
        return actor, replace(actor.spec(observed), tasks=tasks)
    return ResidualActor(base, actor), replace(base.spec, horizon=base.spec.execute)


def _read_chunk_actor(
    checkpoint: Checkpoint,
    described: Mapping[str, Any],
    algo: Mapping[str, Any],
    weights: str,
    device: torch.device,
) -> tuple[ChunkActor, Spec]:
    layout, stats = Layout(**checkpoint.read("layout.json")), stored_stats(checkpoint)
    sizes, tokenizer = described["network"], stored_tokenizer(checkpoint)
    parts = network_parts({**algo, "head": stored_head(algo.get("head"), sizes["transformer"])})
    network = ChunkNetwork(layout, sizes["net_arch"], tokenizer, **parts).to(device)
    network.load_state_dict(checkpoint.read(weights))
    actor = ChunkActor(network, Preprocessor(layout, stats))
    spec = actor.spec(*stored_spaces(checkpoint), described["execute"])
    return actor, replace(spec, ranges=spec.ranges or _ranges(stats, layout))


def network_parts(algo: Mapping[str, Any]) -> dict[str, Any]:
    """Return what builds the head and the encoder that an imitation config names."""
    parts = {}
    for name in (name for name in ("head", "encoder") if algo.get(name) is not None):
        if not isinstance(node := algo[name], dict) or "_target_" not in node:
            raise InputError(f"algo.{name}={node} names no class. Did you mean {name}={node}?")
        parts[name] = built({**node, "_partial_": True})
    return parts


def stored_head(head: dict[str, Any] | None, transformer: Sequence[int] | None) -> Any:
    """Return the head's config, given the (layers, width) that a stored file has beside it.

    In formats 1 and 2, those sizes alone decide between regression and tokens.
    """
    is_plain = head is None or head["_target_"] in (_REGRESSION_HEAD, _TOKEN_HEAD)
    if transformer is None:
        return {"_target_": _REGRESSION_HEAD} if is_plain else head
    sizes = dict(zip(("layers", "width"), transformer, strict=True))
    return (head or {}) | sizes | ({"_target_": _TOKEN_HEAD} if is_plain else {})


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


def _step_network(described: Mapping[str, Any], algo: Mapping[str, Any], env: SpacesOnlyEnv) -> Any:
    if described["kind"] == "sb3":  # only its algorithm knows all of its arguments
        return idle_agent(algo, env).policy
    channels_first: Any = BaseAlgorithm._wrap_env(DummyVecEnv([lambda: env]))
    sides = (channels_first.observation_space, channels_first.action_space)
    return FastSACPolicy(*sides, None, hidden_dtype=torch.float32, **described["network"])

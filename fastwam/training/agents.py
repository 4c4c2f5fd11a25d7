"""Builds an SB3 agent from a config, refusing first what it could not train on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from hydra.utils import get_class
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from fastwam.agents import FastSAC
from fastwam.agents.noise import create_noise
from fastwam.agents.sac_settings import check_observations
from fastwam.config.nodes import build
from fastwam.config.settings import TrainSettings
from fastwam.envs.normalize import float_fields
from fastwam.envs.spaces import describe
from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.imitation.distillation import Distillation
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.policies.sac import frame_keys
from fastwam.policies.sb3 import with_policy
from fastwam.runs.machine import require_memory
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.training.devices import suits_gpu
from fastwam.training.schedules import at_start

_BUFFERS = {kind.__name__: kind for kind in (HerReplayBuffer, DictReplayBuffer, ReplayBuffer)}
_REWARD_FACTORS = {"fastwam.envs.ActionRepeat": "repeat", "fastwam.envs.RewardScale": "scale"}
_JPEG_SAVING = 15  # a stack of three raw frames, over one encoded frame
_LOSSLESS_SAVING = 2
# SB3 takes any value for these, and fails late or not at all.
_LEAST_COUNTS = {
    "batch_size": 1,
    "buffer_size": 1,
    "gradient_steps": 1,
    "learning_starts": 0,
    "n_epochs": 1,
    "n_steps": 1,
    "policy_delay": 1,
    "target_update_interval": 1,
    "train_freq": 1,
}
_GREATEST_NUMBERS = {
    "clip_range": math.inf,
    "exploration_final_eps": 1.0,
    "exploration_fraction": 1.0,
    "gae_lambda": 1.0,
    "gamma": 1.0,
    "learning_rate": math.inf,
    "max_grad_norm": math.inf,
    "target_noise_clip": math.inf,
    "target_policy_noise": math.inf,
    "tau": 1.0,
    "vf_coef": math.inf,
}


@dataclass(frozen=True)
class AlgorithmTraits:
    """What an algorithm's class means for building a run.

    Attributes:
        replays: Whether it is off-policy, and so has a replay buffer.
    """

    algorithm: type[BaseAlgorithm]
    imitates: bool
    distils: bool
    replays: bool
    is_discrete: bool
    is_our_sac: bool

    @classmethod
    def of(cls, algo: Mapping[str, Any]) -> "AlgorithmTraits":
        try:
            found = get_class(algo["_target_"])
        except (ImportError, ValueError) as error:
            raise InputError(
                f"algo._target_={algo['_target_']} is not a class to import."
            ) from error
        if not issubclass(found, BaseAlgorithm):
            raise InputError(f"algo._target_={algo['_target_']} is not an SB3 algorithm.")
        kinds = (BehaviourCloning, Distillation, OffPolicyAlgorithm, DQN, FastSAC)
        return cls(found, *(issubclass(found, kind) for kind in kinds))


def check_numbers(algo: Mapping[str, Any]) -> None:
    for key, value in at_start("algo", algo).items():
        if key in _LEAST_COUNTS:
            require_count(f"algo.{key}", value, _LEAST_COUNTS[key])
        if key in _GREATEST_NUMBERS:
            require_number(f"algo.{key}", value, 0.0, _GREATEST_NUMBERS[key])


def require_suitable_agent(settings: TrainSettings, envs: VecEnv) -> None:
    """Refuse an algorithm that does not suit its settings, the env or the machine."""
    traits, algo = AlgorithmTraits.of(settings.algo), settings.algo
    check_numbers(algo)
    off_policy, discrete = traits.replays, traits.is_discrete
    name, actions = traits.algorithm.__name__, envs.action_space
    if off_policy and not isinstance(actions, spaces.Discrete if discrete else spaces.Box):
        kind = "discrete" if discrete else "continuous"
        raise InputError(f"{name} needs {kind} actions, but the env's are {describe(actions)}.")
    if isinstance(actions, spaces.Box):
        scales = off_policy and not traits.is_our_sac  # stock SB3 divides by the range
        unbounded = ~np.isfinite(actions.high - actions.low)
        if dimensions := np.flatnonzero(
            unbounded | (actions.high == actions.low) & scales
        ).tolist():
            low, high = (bound.ravel()[dimensions] for bound in (actions.low, actions.high))
            raise InputError(
                f"{name} needs each action to have a finite range, but in dimensions {dimensions} "
                f"the env's run from {low} to {high}."
            )
    if settings.noise.get("type") != "none" and (discrete or not off_policy):
        raise InputError(f"noise={settings.noise.get('type')} is set, but {name} takes no noise.")

    if settings.device == "mps" and not traits.is_our_sac:
        _require_single_precision(name, envs.observation_space)
    if traits.is_our_sac and not isinstance(envs.observation_space, spaces.Dict):
        check_observations(name, envs.observation_space)  # a bare frame would fail on memory first
    key, needed = buffer_size(algo, envs)
    require_memory(f"The buffer for algo.{key}={algo.get(key)}", needed)


def require_envs_own_rewards(settings: TrainSettings) -> None:
    """Refuse what hindsight cannot go with."""
    changes = {"reward.path": settings.reward_path, "reward.signal": settings.signal != "env"}
    for name in (settings.env or {})["wrappers"]:
        wrapper = settings.wrapper[name]
        if factor := _REWARD_FACTORS.get(wrapper["_target_"]):
            changes[f"the wrapper {name}"] = wrapper.get(factor) != 1
    if changed := [name for name, is_set in changes.items() if is_set]:
        raise InputError(
            "Hindsight takes its rewards from the env's compute_reward alone, so it cannot go "
            f"with {' or '.join(changed)}."
        )


def _require_single_precision(name: str, space: spaces.Space[Any]) -> None:
    if any(part.dtype == np.float64 for part in float_fields(space).values()):
        raise InputError(
            f"device=mps has no float64, and SB3's {name} would send it the env's observations "
            "as they are. Give them as float32, as env=gym does, or use device=cpu."
        )


def buffer_size(algo: Mapping[str, Any], envs: VecEnv) -> tuple[str, int]:
    """Return the setting that sizes the agent's buffer, and the bytes of a full one."""
    traits, observation = AlgorithmTraits.of(algo), _bytes(envs.observation_space)
    if not traits.replays:
        key, rows = "n_steps", algo.get("n_steps", 0) * envs.num_envs
    else:
        key, rows = "buffer_size", algo.get("buffer_size", 0)
        is_encoded = traits.is_our_sac and frame_keys(envs.observation_space)
        saving = _LOSSLESS_SAVING if algo.get("state_estimator") else _JPEG_SAVING
        observation = observation // saving if is_encoded else 2 * observation
    return key, rows * (observation + _bytes(envs.action_space) + 12)


def make_agent(
    settings: TrainSettings, envs: VecEnv, schedules: Mapping[str, Any]
) -> BaseAlgorithm:
    algo, live = settings.algo, dict(schedules)
    if AlgorithmTraits.of(algo).is_our_sac and (settings.env or {}).get("real"):
        live["hold_rate"] = 0.0  # a sticky action is a random one
    noise = create_noise(at_start("noise", settings.noise), spaces.flatdim(envs.action_space))
    if noise is not None:
        live["action_noise"] = noise
    if AlgorithmTraits.of(algo).replays:
        # SB3 counts a step of all the envs as one, which would cut the updates per agent step.
        live["gradient_steps"] = algo.get("gradient_steps", 1) * envs.num_envs
    # To SB3, "auto" is a GPU wherever there is one.
    spares_gpu = settings.device == "auto" and not suits_gpu(algo, envs.observation_space)
    live |= {"device": "cpu" if spares_gpu else settings.device, "env": envs}
    if isinstance(name := algo.get("replay_buffer_class"), str):
        live["replay_buffer_class"] = _buffer_class(name)
    algo = with_policy(AlgorithmTraits.of(algo).algorithm, algo, envs.observation_space)
    live |= {"policy": algo["policy"], "seed": derive_seed(settings.seed, Stream.AGENT)}
    agent: BaseAlgorithm = build("algo", algo, **live)
    return agent


def _buffer_class(name: str) -> type:
    """Only SB3's own go by name, so that a stored config imports nothing this way."""
    short = name.rpartition(".")[2] if name.startswith("stable_baselines3.") else name
    if short not in _BUFFERS:
        raise InputError(f"algo.replay_buffer_class={name} is unknown. {suggest(name, _BUFFERS)}")
    return _BUFFERS[short]


def _bytes(space: spaces.Space[Any]) -> int:
    if isinstance(space, spaces.Dict):
        return sum(_bytes(part) for part in space.values())
    return math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize

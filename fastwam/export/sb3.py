"""What stock Stable-Baselines3 loads, on a machine without fastwam."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import Tensor

from fastwam.agents.sac import FastSAC
from fastwam.envs.normalize import FLAT_KEY, ObservationNormalizer
from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.errors import InputError
from fastwam.nn.ensemble import EnsembleMLP
from fastwam.policies.sac import FastSACPolicy

_SHARED_SETTINGS = (
    *("learning_rate", "buffer_size", "learning_starts", "batch_size", "tau", "gamma"),
    *("gradient_steps", "ent_coef", "target_entropy"),
)


def export_sb3(
    model: BaseAlgorithm,
    normalizer: ObservationNormalizer,
    env: SpacesOnlyEnv,
    out: Path,
    buffer_size: int | None,
) -> tuple[dict[Path, bytes], str]:
    """Return the files' contents by their paths, and a note on how to use them.

    `buffer_size` is for the loaded model, as `model` may have been built with next to no buffer.
    """
    if getattr(model.policy, "critic_only", None):
        raise InputError("Stock SB3 has no critic_only. Try format=onnx.")
    if isinstance(model, FastSAC):
        model = _as_stock_sac(model, env)
    if isinstance(model, OffPolicyAlgorithm) and buffer_size is not None:
        model.buffer_size = buffer_size
    name = type(model).__name__
    if not type(model).__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
        raise InputError(f"Stock SB3 has no {name}. Try format=onnx.")
    archive = io.BytesIO()
    model.save(archive)
    files, note = {out: archive.getvalue()}, f"  model = {name}.load({str(out)!r})"
    path = out.with_name(f"{out.stem}_vecnormalize.pkl")
    if not normalizer.fields and path.exists():
        raise InputError(
            f"{path} is another model's normalizer, and this model has none. Remove that file, or "
            "choose another out=."
        )
    if normalizer.fields:
        files[path] = pickle.dumps(_as_vec_normalize(normalizer, env, model))
        note += f"\n  envs = VecNormalize.load({str(path)!r}, envs)  # the model needs this"
    return files, note


def _as_stock_sac(ours: FastSAC, env: SpacesOnlyEnv) -> SAC:
    networks = ours.network_settings
    if type(ours.policy) is not FastSACPolicy:
        name = type(ours.policy).__name__
        raise InputError(f"Stock SB3's SAC would not act as {name} does. Try format=onnx.")
    has_norm = networks.layer_norm or networks.critic_batch_norm
    if ours.policy.has_frames or has_norm or networks.n_atoms > 1:
        raise InputError(
            "Stock SB3's SAC has no norm layers, no categorical critics and not our encoder, so of "
            "our agents it loads only algo=sac_classic. format=onnx takes any of them."
        )
    is_dict = isinstance(env.observation_space, spaces.Dict)
    widths = {"pi": list(networks.net_arch), "qf": list(networks.critic_arch or networks.net_arch)}
    stock = SAC(
        "MultiInputPolicy" if is_dict else "MlpPolicy",
        env,
        **{name: getattr(ours, name) for name in _SHARED_SETTINGS},
        n_steps=1 if is_dict else ours.n_steps,
        policy_kwargs={"net_arch": widths, "n_critics": networks.n_critics},
        device="cpu",
    )
    *hidden, (weight, bias) = _linear_layers(ours.policy.actor_average, 0)
    halves = list(zip(weight.chunk(2), bias.chunk(2), strict=True))
    _copy([*hidden, *halves], stock.actor)
    for name in ("critic", "critic_target"):
        for member, network in enumerate(getattr(stock, name).q_networks):
            _copy(_linear_layers(getattr(ours.policy, name), member), network)
    stock.num_timesteps = ours.num_timesteps
    return stock


def _linear_layers(ensemble: EnsembleMLP, member: int) -> list[tuple[Tensor, Tensor]]:
    return [(weight[member].T, bias[member, 0]) for weight, bias in ensemble.layers]


@torch.no_grad()
def _copy(layers: list[tuple[Tensor, Tensor]], module: torch.nn.Module) -> None:
    linears = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    for linear, (weight, bias) in zip(linears, layers, strict=True):
        linear.weight.copy_(weight)
        linear.bias.copy_(bias)


def _as_vec_normalize(
    normalizer: ObservationNormalizer, env: SpacesOnlyEnv, model: BaseAlgorithm
) -> VecNormalize:
    is_dict = isinstance(env.observation_space, spaces.Dict)
    normalized = VecNormalize(
        DummyVecEnv([lambda: env]),
        training=False,
        norm_reward=False,
        clip_obs=normalizer.clip,
        epsilon=0.0,  # the stored deviations include it
        norm_obs_keys=list(normalizer.fields) if is_dict else None,
    )
    moments: Any = normalized.obs_rms if is_dict else {FLAT_KEY: normalized.obs_rms}
    for key, (mean, std) in normalizer.fields.items():
        moments[key].mean, moments[key].var = mean, std**2
        moments[key].count = max(model.num_timesteps, 1)
    return normalized

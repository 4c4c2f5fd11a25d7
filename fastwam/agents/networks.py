"""Turns `FastSAC`'s settings into its policy's arguments, and gives the networks optimisers."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fastwam.agents.precision import resolve_precision
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.sac import frame_keys

if TYPE_CHECKING:
    from fastwam.agents.sac import FastSAC


def policy_arguments(model: "FastSAC") -> dict[str, Any]:
    networks, encoder = model.network_settings, model.encoder_settings
    has_frames, estimates = bool(frame_keys(model.observation_space)), bool(encoder.state_estimator)
    largest_product = model.batch_size * max(networks.critic_arch or networks.net_arch) ** 2
    can_compile = model.compiled and (estimates or not has_frames)
    dtype = resolve_precision(model.precision, model.device, largest_product, can_compile)
    of_frames = {"latent_size": encoder.latent_size, "state_estimator": estimates}
    arguments = asdict(networks) | {"gamma": model.gamma, "hidden_dtype": dtype}
    return arguments | of_frames if has_frames else arguments


def add_optimizers(model: "FastSAC") -> None:
    policy, decay = model.policy, model.weight_decay
    model.actor_optimizer = FusedAdamW(policy.actor.parameters(), decay)
    model.critic_optimizer = FusedAdamW(policy.critic.parameters(), decay)
    if policy.has_estimator:
        model.encoder_optimizer = FusedAdamW(policy.estimator.parameters(), decay)
    elif policy.has_encoder:
        dynamics = policy.dynamics.parameters() if model.encoder_settings.dynamics_weight else ()
        model.encoder_optimizer = FusedAdamW([*policy.encoder.parameters(), *dynamics], decay)

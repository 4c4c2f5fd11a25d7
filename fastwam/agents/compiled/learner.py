"""Runs bursts of updates through the kernel, on a second core while the simulator steps."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numba.core import event
from torch import Tensor

from fastwam.agents.compiled import update as kernel
from fastwam.agents.compiled.mlp import Descent, Ensemble
from fastwam.agents.update import Batch, Learner, SACUpdate
from fastwam.nn.background import Background
from fastwam.nn.ensemble import EnsembleMLP
from fastwam.runs.machine import usable_cores

log = logging.getLogger(__name__)

_LOSSES = ("critic_loss", "actor_loss", "entropy", "ent_coef")


class CompiledLearner(Learner):
    """Explores with the actor as it was when the latest burst began.

    That lag is the same whenever the burst ends, and on whichever thread it runs. So the weights
    depend neither on timing nor on the number of cores.
    """

    def __init__(self, agent: SACUpdate) -> None:
        super().__init__(agent)
        self._updates = Background()
        agent.policy.wait_for_updates = self._updates.wait  # type: ignore[method-assign]
        self._overlaps = usable_cores() > 1
        self._lagging = deepcopy(self.agent.policy.actor).requires_grad_(False)
        self._lagging_address = _describe(self._lagging, self._lagging)
        self._has_begun = False

    def prepare(self) -> None:
        """Load the kernel, or compile it, while the agent gathers its first steps."""
        if kernel.update.signatures:  # type: ignore[attr-defined]
            return
        agent, nothing = self._arguments(0.0), np.empty((0, 1, 1), np.float32)

        def load() -> None:
            with event.install_listener("numba:compile", _Notice()):
                kernel.update(agent, (nothing,) * len(Batch._fields), 0, np.empty((0, 1)))

        self._updates.start(load)

    def start(self, batches: Batch, learning_rate: float, n_updates: int, step: int) -> None:
        self._catch_up()
        self._has_begun = True
        agent, delay = self._arguments(learning_rate), self.agent.policy_delay
        arrays = tuple(tensor.contiguous().numpy() for tensor in batches)

        def burst() -> None:
            losses = np.empty((len(batches.actions), len(_LOSSES)))
            kernel.update(agent, arrays, n_updates, losses)
            rows = (
                row[:1] if n % delay else row for n, row in enumerate(losses.tolist(), n_updates)
            )
            self._keep([dict(zip(_LOSSES, row, strict=False)) for row in rows], step)

        if self._overlaps:
            self._updates.start(burst)
        else:
            burst()

    def explore(self, obs: Any, noise: np.ndarray) -> np.ndarray:
        if not self._has_begun:
            self._catch_up()
        policy = self.agent.policy
        parts = [obs[key] for key in policy.actor_keys] if isinstance(obs, dict) else [obs]
        if policy.has_frames:
            parts.insert(0, policy.latent({k: torch.as_tensor(x) for k, x in obs.items()}).numpy())
        flat = np.concatenate([part.reshape(len(noise), -1) for part in parts], 1, dtype=np.float32)
        actions = np.empty_like(noise)
        kernel.explore(self._lagging_address, flat, noise, actions)
        return actions

    def state_dict(self) -> dict[str, Any]:
        lagging = deepcopy(self._lagging.state_dict()) if self._has_begun else None
        return {**super().state_dict(), "lagging_actor": lagging}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._has_begun = state.get("lagging_actor") is not None
        if self._has_begun:
            self._lagging.load_state_dict(state["lagging_actor"])

    @torch.no_grad()
    def _catch_up(self) -> None:
        torch._foreach_copy_(self._lagging.tensors(), self.agent.policy.actor.tensors())

    def _arguments(self, learning_rate: float) -> kernel.Agent:
        agent, policy, rate = self.agent, self.agent.policy, float(learning_rate)
        actor, critic = agent.actor_optimizer, agent.critic_optimizer
        adam = agent.temperature_optimizer
        temperature = (agent.log_ent_coef, *adam.means, *adam.squares, adam.steps)
        return kernel.Agent(
            actor=_describe(policy.actor, policy.actor_average, actor.means, actor.squares),
            critics=_describe(policy.critic, policy.critic_target, critic.means, critic.squares),
            actor_descent=Descent(rate, float(actor.weight_decay), float(agent.actor_average_rate)),
            critic_descent=Descent(rate, float(critic.weight_decay), float(agent.tau)),
            actor_steps=actor.steps.numpy().reshape(1),
            critic_steps=critic.steps.numpy().reshape(1),
            temperature=tuple(tensor.numpy().reshape(-1) for tensor in temperature),
            learns_temperature=agent.learns_temperature,
            target_entropy=float(agent.target_entropy),
            horizon=policy.head.horizon,
            takes_lowest=agent.critic_reduction == "min",
            policy_delay=agent.policy_delay,
            action_cost=float(agent.action_cost),
        )


def _describe(network: EnsembleMLP, follower: EnsembleMLP, *moments: Sequence[Tensor]) -> Ensemble:
    """The kernel writes through these addresses, so their layout is checked each time."""
    sets = [network.tensors(), follower.tensors(), *moments]
    for tensors in sets:
        if not all(t.is_cpu and t.dtype is torch.float32 and t.is_contiguous() for t in tensors):
            raise TypeError("The compiled update needs contiguous float32 weights on the CPU.")
    addresses = np.array([[tensor.data_ptr() for tensor in tensors] for tensors in sets])
    by_layer = addresses.reshape(len(sets), -1, 2)
    norms = bool(network.layer_norm), bool(network.batch_norm)
    statistics = network.statistics.numpy(), follower.statistics.numpy()
    return Ensemble(by_layer, np.array(network.sizes), network.members, *norms, statistics)


class _Notice(event.Listener):
    """Numba compiles only what its cache lacks."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is kernel.update:
            log.info("Compiling the update for this processor. That takes about 20 s, once.")

    def on_end(self, compilation: Any) -> None:
        pass

"""Soft actor-critic as an SB3 algorithm. `update.py` has its equations."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy.special import erf
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from torch import Tensor

from fastwam.agents.buffers import KeyedReplayBuffer, set_up_with_buffer
from fastwam.agents.holds import Holds
from fastwam.agents.keyed_sampling import BalancedSampler
from fastwam.agents.learners import GraphLearner, Learner
from fastwam.agents.precision import resolve_precision
from fastwam.agents.sac_settings import check_settings, checked_policy_kwargs, split_auto
from fastwam.agents.sampling import Batches, Sampler, make_sampler
from fastwam.agents.update import Batch, Update
from fastwam.envs.mixture import TASK_CODE
from fastwam.errors import require_number
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.sac import FastSACPolicy

_TRUNCATED = "TimeLimit.truncated"


class _Generators(NamedTuple):
    learner: np.random.Generator  # the batches' rows, and the updates' noise
    explorer: np.random.Generator


class FastSAC(SAC):
    """SB3's `SAC` with a compiled update, which runs on a second core where there is one.

    The defaults are the tuned recipe. Arguments not listed here are SB3's own. The networks' shape
    is among those listed, and not in `policy_kwargs`.

    Where the observation's last key is a one-hot `task_code`, each task has its own temperature and
    range of values. Its share of the batches is in proportion to its entry of `task_weights`.

    Args:
        target_entropy: As in SB3, or "auto_0.5" for that multiple of "auto", -1 per action value.
        net_arch: The hidden layers' widths, for the actor and for each critic.
        layer_norm: Normalise each hidden layer.
        n_critics: The size of the critics' ensemble.
        n_atoms: The size of each critic's value distribution. 1 gives a scalar critic.
        critic_reduction: Whether the "min" or the "mean" of the critics counts as the value.
        weight_decay: AdamW's, for the actor and the critics.
        policy_delay: Critic updates per update of the actor and the temperature.
        update_burst: Updates are put off until this many are due. The compiled ones then run
            beside the simulator's next steps, so exploration lags one burst behind.
        actor_average_rate: How far each actor update moves the average that acts deterministically.
        noise_correlation: Between successive draws of the noise that explores. Independent ones
            cancel out, and leave a robot near where it would have been without them.
        correlated_steps: Of each episode, after which the draws are independent. Kept up through a
            long one, correlated noise topples a walker, which then learns to move on its back.
        demonstration_share: Of each batch, once `use_demonstrations` has been called.
        precision: The hidden layers' "float32" or "bfloat16", or "auto" for the faster.
        compiled: Update through Numba's kernel on a CPU, or a CUDA graph on a GPU. Frames and
            bfloat16 take plain PyTorch either way.
        hold_rate: The chance at each of `correlated_steps`, in every second episode, that some of
            the action's values are held at random levels for a few steps.
        holds_start: Agent steps before the first hold. An easy task is solved sooner without them.
        critic_arch: The critics' widths, where they differ from `net_arch`.
        action_cost: The first weight of the action's squared length in the actor's loss, which then
            falls as 1/t. It keeps a residual near zero while the critics know little.
        task_emphasis: Multiplies the actor's first embedding of the tasks. With a small one, it
            learns to tell them apart by the scene where it can, and then ignores their names.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy"), FastSACPolicy
    )
    takes_frames: ClassVar[bool] = False
    _most_batches: ClassVar[int] = 64  # drawn at once
    policy: FastSACPolicy  # type: ignore[assignment]
    _episode_steps: np.ndarray  # so far, in each env

    def __init__(
        self,
        policy: str | type[FastSACPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 2e-3,
        *,
        learning_starts: int = 1000,
        batch_size: int = 128,
        tau: float = 0.05,
        gamma: float = 0.95,
        n_steps: int = 5,
        ent_coef: str | float = "auto_0.005",
        target_entropy: str | float = "auto_0.5",
        net_arch: Sequence[int] = (128, 128),
        layer_norm: bool = True,
        n_critics: int = 2,
        n_atoms: int = 51,
        critic_reduction: str = "mean",
        weight_decay: float = 0.01,
        policy_delay: int = 2,
        update_burst: int = 16,
        actor_average_rate: float = 0.005,
        noise_correlation: float = 0.8,
        correlated_steps: int = 100,
        demonstration_share: float = 0.25,
        precision: str = "auto",
        compiled: bool = True,
        hold_rate: float = 0.05,
        holds_start: int = 8000,
        critic_arch: Sequence[int] | None = None,
        action_cost: float = 0.0,
        task_emphasis: float = 10.0,
        **kwargs: Any,
    ) -> None:
        kwargs["policy_kwargs"] = checked_policy_kwargs(kwargs.get("policy_kwargs"))
        self.net_arch = list(net_arch)
        self.critic_arch = None if critic_arch is None else list(critic_arch)
        self.layer_norm = layer_norm
        self.n_critics = n_critics
        self.n_atoms = n_atoms
        self.critic_reduction = critic_reduction
        self.weight_decay = weight_decay
        self.policy_delay = policy_delay
        self.update_burst = update_burst
        self.actor_average_rate = actor_average_rate
        self.noise_correlation = noise_correlation
        self.correlated_steps = correlated_steps
        self.demonstration_share = demonstration_share
        self.precision = precision
        self.compiled = compiled
        self.hold_rate = hold_rate
        self.holds_start = holds_start
        self.action_cost = action_cost
        self.task_emphasis = task_emphasis
        self.demonstrations: ReplayBuffer | None = None
        self._updates_due = 0
        self._is_learning = False
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,
            learning_rate,
            learning_starts=learning_starts,
            batch_size=batch_size,
            tau=tau,
            gamma=gamma,
            n_steps=n_steps,
            ent_coef=ent_coef,
            target_entropy=target_entropy,
            **kwargs,
        )

    def use_demonstrations(self, buffer: ReplayBuffer) -> None:
        """Draw `demonstration_share` of each batch from `buffer`."""
        self.demonstrations = buffer
        terminal = buffer.dones * (1 - buffer.timeouts)
        rows, tasks = slice(buffer.size()), 0
        if self.policy.tasks > 1 and isinstance(buffer, KeyedReplayBuffer):
            tasks = buffer.parts[TASK_CODE][rows, :, 0].argmax(-1)
        self.observe_rewards(buffer.rewards[rows], terminal[rows], tasks)

    def observe_rewards(
        self, rewards: np.ndarray, terminal: ArrayLike, tasks: ArrayLike = 0
    ) -> None:
        """Widen the critics' range for rewards that reach a buffer by another way than the env."""
        columns = (rewards, terminal, np.broadcast_to(tasks, rewards.shape))
        for reward, ends, task in zip(*(np.ravel(x).tolist() for x in columns), strict=True):
            self.policy.head.observe(reward, bool(ends), task)

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """As SB3's. Meanwhile, `train` may return before its updates are done."""
        self._is_learning = True
        try:
            super().learn(*args, **kwargs)
        finally:
            self._is_learning = False
            self.policy.updates.wait()
        return self

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        self._updates_due += gradient_steps
        if self._updates_due < self.update_burst:
            return
        learning_rate = self.lr_schedule(self._current_progress_remaining)
        while self._updates_due:
            count = min(self._updates_due, self._most_batches)
            batches = self._draw(count, batch_size)
            self.policy.updates.wait()
            for name, value in {**self._learner.losses, "learning_rate": learning_rate}.items():
                self.logger.record(f"train/{name}", value)
            self._learner.start(batches, learning_rate, self._n_updates, self.num_timesteps)
            self._n_updates += count
            self._updates_due -= count
        if not self._is_learning:
            self.policy.updates.wait()

    @cached_property
    def _learner(self) -> Learner:
        """Built on first use, so that an agent that only acts never loads the compiler."""
        import numba

        update = Update(self)
        if self.compiled and self.device.type == "cuda":
            return GraphLearner(update)
        is_plain = self.device.type == "cpu" and self.policy.actor.hidden_dtype is torch.float32
        if self.compiled and is_plain and not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            from fastwam.agents.compiled.learner import CompiledLearner

            return CompiledLearner(update)
        return Learner(update)

    def state_dict(self) -> dict[str, Any]:
        """Return what resuming needs beside the parameters, the buffer and SB3's own counters."""
        return {
            "learner": self._learner.state_dict(),
            "holds": self._holds.state_dict(),
            "generators": [generator.bit_generator.state for generator in self._generators],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._learner.load_state_dict(state["learner"])
        self._holds.load_state_dict(state["holds"])
        for generator, stored in zip(self._generators, state["generators"], strict=True):
            generator.bit_generator.state = stored

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        root = np.random.default_rng(np.random.randint(2**31) if seed is None else seed)
        self._generators = _Generators(*root.spawn(2))

    def _draw(self, count: int, batch_size: int) -> Batch:
        """Return `count` stacked batches, each with its share of the demonstrations."""
        shown = 0 if self.demonstrations is None else round(self.demonstration_share * batch_size)
        sources = [(self.replay_buffer, batch_size - shown), (self.demonstrations, shown)]
        return self._batches.draw(sources, count, self._vec_normalize_env, self._generators.learner)

    def _make_sampler(self, buffer: ReplayBuffer, flatten: Callable[[Any], Any]) -> Sampler:
        if self.policy.tasks > 1 and isinstance(buffer, KeyedReplayBuffer):
            return BalancedSampler(buffer, self.gamma, flatten, weights=lambda: self.task_weights)
        return make_sampler(buffer, self.gamma, flatten)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the action for the env and, scaled to [-1, 1], the one for the buffer."""
        noise = self._next_noise()
        if self.num_timesteps < learning_starts:
            action = erf(noise / math.sqrt(2))  # uniform on [-1, 1]
        else:
            action = self._holds.apply(self._learner.explore(self._last_obs, noise))
        scaled = action.reshape(n_envs, *self.action_space.shape or ())
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    def _next_noise(self) -> np.ndarray:
        """Return a standard normal draw for each env, (N, A), that follows on from its last."""
        noise = self.exploration_noise.numpy()
        kept = self.noise_correlation * (self._episode_steps < self.correlated_steps)[:, None]
        fresh = self._generators.explorer.standard_normal(noise.shape)
        noise[:] = kept * noise + np.sqrt(1 - kept**2) * fresh
        return noise

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        self._episode_steps = np.where(dones, 0, self._episode_steps + 1)
        rate, infos = self.hold_rate * (self.num_timesteps >= self.holds_start), list(infos)
        for env, (value, done) in enumerate(zip(reward.tolist(), dones.tolist(), strict=True)):
            task = self._last_obs[TASK_CODE][env].argmax() if self.policy.tasks > 1 else 0  # type: ignore[index]
            self.policy.head.observe(value, done and not infos[env].get(_TRUNCATED, False), task)
            is_early = self._episode_steps[env] < self.correlated_steps
            if self._holds.advance(env, done, rate * is_early, self._generators.explorer):
                infos[env] = {**infos[env], _TRUNCATED: True}  # no return runs on into a hold
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        self._batches.note_step()

    def _setup_model(self) -> None:
        check_settings(self)
        largest_product = self.batch_size * max(self.critic_arch or self.net_arch) ** 2
        can_compile = self.compiled and not self.takes_frames
        self.policy_kwargs.update(
            gamma=self.gamma,
            net_arch=self.net_arch,
            critic_arch=self.critic_arch,
            n_critics=self.n_critics,
            n_atoms=self.n_atoms,
            layer_norm=self.layer_norm,
            hidden_dtype=resolve_precision(
                self.precision, self.device, largest_product, can_compile
            ),
        )
        set_up_with_buffer(self)  # and with the policy, but without SAC's optimisers
        self.policy.emphasise_task(self.task_emphasis)

        action_size = spaces.flatdim(self.action_space)
        automatic, entropy = split_auto("target_entropy", self.target_entropy)
        self.target_entropy: float = -action_size * entropy if automatic else entropy
        self.learns_temperature, temperature = split_auto("ent_coef", self.ent_coef)
        require_number("ent_coef", temperature, least=1e-12 if self.learns_temperature else 0.0)
        self.log_ent_coef: Tensor = torch.tensor(
            [temperature] * self.policy.tasks, device=self.device
        ).log()
        self.actor_optimizer = FusedAdamW(self.policy.actor.parameters(), self.weight_decay)
        self.critic_optimizer = FusedAdamW(self.policy.critic.parameters(), self.weight_decay)
        self.temperature_optimizer = FusedAdamW([self.log_ent_coef])
        self.exploration_noise = torch.randn(self.n_envs, action_size)
        self._episode_steps = np.zeros(self.n_envs, int)
        self.task_weights = [1.0] * self.policy.tasks
        self._holds = Holds(self.n_envs, action_size)
        self._batches = Batches(self.policy, self._make_sampler, self.takes_frames)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if len(self.exploration_noise) != self.n_envs:  # `load` was given another number of envs
            self.exploration_noise = self.exploration_noise[:1].repeat(self.n_envs, 1)
        self.exploration_noise = self.exploration_noise.cpu()  # `load` moves it to the device
        total, callback = super()._setup_learn(*args, **kwargs)
        if total > self.learning_starts:
            self._learner.prepare()
        return total, callback

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["_learner", "_batches", "_holds", "_generators", "_is_learning"]
        return [*super()._excluded_save_params(), *rebuilt, "demonstrations"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        self.policy.updates.wait()  # SB3 asks this before it reads or writes any of them
        modules = ["policy", "actor_optimizer", "critic_optimizer", "temperature_optimizer"]
        return modules, ["log_ent_coef", "exploration_noise"]

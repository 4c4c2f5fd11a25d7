"""Soft actor-critic as an SB3 algorithm: it gathers steps and draws batches for `update.py`."""

import logging
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy.special import erf
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from torch import Tensor

from fastwam.agents.batches import draw_batches
from fastwam.agents.buffers import BEFORE, TRUNCATED, NStepBuffer
from fastwam.agents.estimation import EstimateBuffer, KnownStateBuffer, estimate_for_updates
from fastwam.agents.exploration import Exploration
from fastwam.agents.hindsight import Hindsight, require_goal_env
from fastwam.agents.learners import choose_learner
from fastwam.agents.networks import add_optimizers, policy_arguments
from fastwam.agents.sac_settings import (
    EncoderSettings,
    ExplorationSettings,
    NetworkSettings,
    check_settings,
    checked_policy_kwargs,
    split_auto,
)
from fastwam.agents.update import Batch, Learner, SACUpdate
from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.normalize import (
    keep_raw_terminal_observations,
    raw_next_observations,
)
from fastwam.errors import require_number
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.sac import FastSACPolicy

log = logging.getLogger(__name__)

_MOST_BATCHES = 64  # drawn at once, unless they have frames


class FastSAC(SACUpdate, SAC):  # type: ignore[misc]
    """SB3's `SAC` with a compiled update, which runs on a second core where there is one.

    The defaults are those of `conf/algo/sac.yaml`, without a run's curriculum. Besides SB3's
    arguments and those below, it takes the fields of `NetworkSettings`, `EncoderSettings` and
    `ExplorationSettings` as keywords. To change the method, override `actor_loss` or `critic_loss`.

    Frames in a dict observation go through an encoder. Where the last key is a one-hot `task_code`,
    each task has its own temperature, range of values and entry of `task_weights`.

    Args:
        target_entropy: As in SB3, or "auto_0.5" for that multiple of "auto", -1 per action value.
        critic_reduction: Whether the "min" or the "mean" of the critics counts as the value.
        weight_decay: AdamW's, for the actor and the critics.
        policy_delay: Critic updates per update of the actor and the temperature.
        update_burst: Updates are put off until this many are due. The compiled ones then run
            beside the simulator's next steps, so exploration lags one burst behind.
        actor_average_rate: How far each actor update moves the average that acts deterministically.
        action_cost: The first weight of the action's squared length in the actor's loss, which then
            falls as 1/t. It keeps a residual near zero while the critics know little.
        task_emphasis: Multiplies the actor's first embedding of the tasks. With a small one, it
            learns to tell them apart by the scene where it can, and then ignores their names.
        demonstration_share: Of each batch, once `use_demonstrations` has been called.
        hindsight_share: Of each batch, which gets a goal that its episode reached later.
        precision: The hidden layers' "float32" or "bfloat16", or "auto" for the faster.
        compiled: Where it computes the same, update through Numba's kernel or a CUDA graph.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy"), FastSACPolicy
    )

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
        critic_reduction: str = "mean",
        weight_decay: float = 0.01,
        policy_delay: int = 2,
        update_burst: int = 16,
        actor_average_rate: float = 0.005,
        action_cost: float = 0.0,
        task_emphasis: float = 10.0,
        demonstration_share: float = 0.25,
        hindsight_share: float = 0.0,
        precision: str = "auto",
        compiled: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs["policy_kwargs"] = checked_policy_kwargs(kwargs.get("policy_kwargs"))
        self.network_settings, self.encoder_settings = NetworkSettings(), EncoderSettings()
        self.exploration_settings = ExplorationSettings()
        self._take_settings(kwargs)
        self.critic_reduction, self.weight_decay = critic_reduction, weight_decay
        self.policy_delay, self.update_burst = policy_delay, update_burst
        self.actor_average_rate, self.action_cost = actor_average_rate, action_cost
        self.demonstration_share, self.hindsight_share = demonstration_share, hindsight_share
        self.task_emphasis, self.precision, self.compiled = task_emphasis, precision, compiled
        self.demonstrations: ReplayBuffer | None = None
        self._updates_due, self._is_learning = 0, False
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

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """As SB3's. Meanwhile, `train` may return before its updates are done."""
        self._is_learning = True
        try:
            super().learn(*args, **kwargs)
        finally:
            self._is_learning = False
            self.policy.wait_for_updates()
        return self

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        self._updates_due += gradient_steps
        if self._updates_due < self.update_burst:
            return
        learning_rate = self.lr_schedule(self._current_progress_remaining)
        while self._updates_due:
            count = min(self._updates_due, 1 if self.policy.has_encoder else _MOST_BATCHES)
            if self.policy.has_estimator:
                estimate_for_updates(self, count, learning_rate)
            batches = self._draw(count, batch_size)
            self.policy.wait_for_updates()
            for name, value in {**self._learner.losses, "learning_rate": learning_rate}.items():
                self.logger.record(f"train/{name}", value)
            self._learner.start(batches, learning_rate, self._n_updates, self.num_timesteps)
            self._n_updates += count
            self._updates_due -= count
        if not self._is_learning:
            self.policy.wait_for_updates()

    def make_buffer(self, size: int, n_envs: int = 1, demonstrated: bool = False) -> NStepBuffer:
        """Return an empty buffer for this agent's observations and n-step returns."""
        sides = self.observation_space, self.action_space
        arguments = size, *sides, self.device, n_envs, self.n_steps, self.gamma
        if not self.policy.has_estimator:
            return NStepBuffer(*arguments)
        if demonstrated:
            return KnownStateBuffer(self.policy, *arguments)  # type: ignore[arg-type]
        return EstimateBuffer(self.policy.critic_only_size, *arguments)

    def use_demonstrations(self, buffer: ReplayBuffer) -> None:
        """Draw the last `demonstration_share` of each batch from `buffer`."""
        self.demonstrations, rows, tasks = buffer, slice(buffer.size()), 0
        if self.policy.tasks > 1 and isinstance(buffer, NStepBuffer):
            tasks = buffer.parts[TASK_CODE][rows, :, BEFORE].argmax(-1)
        self.observe_rewards(
            buffer.rewards[rows], buffer.dones[rows] > buffer.timeouts[rows], tasks
        )

    def observe_rewards(
        self, rewards: np.ndarray, terminal: ArrayLike, tasks: ArrayLike = 0
    ) -> None:
        """Widen the critics' range for rewards that reach a buffer by another way than the env."""
        self.policy.head.widen_support(rewards, terminal, tasks)

    def state_dict(self) -> dict[str, Any]:
        """Return what resuming needs beside the parameters, the buffer and SB3's own counters."""
        return {
            "learner": self._learner.state_dict(),
            "exploration": self.exploration.state_dict(),
            "hindsight": self._hindsight and self._hindsight.state_dict(),
            "generators": [x.bit_generator.state for x in (self._batch_rng, self._action_rng)],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._learner.load_state_dict(state["learner"])
        self.exploration.load_state_dict(state["exploration"])
        if self._hindsight is not None:
            self._hindsight.load_state_dict(state["hindsight"])
        self._batch_rng.bit_generator.state, self._action_rng.bit_generator.state = state[
            "generators"
        ]

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        root = np.random.default_rng(np.random.randint(2**31) if seed is None else seed)
        self._batch_rng, self._action_rng = root.spawn(2)

    @property
    def exploration_noise(self) -> Tensor:
        """SB3 saves and loads it by this name."""
        return self.exploration.noise

    @cached_property
    def _learner(self) -> Learner:
        """Built on first use, so that an agent that only acts never loads the compiler."""
        return choose_learner(self, self.compiled)[0](self)

    def _draw(self, count: int, batch_size: int) -> Batch:
        """Return `count` stacked batches, each with its share of the demonstrations."""
        n_demos = 0 if self.demonstrations is None else round(self.demonstration_share * batch_size)
        sources = [(self.replay_buffer, batch_size - n_demos), (self.demonstrations, n_demos)]
        options = {"task_weights": self.task_weights, "hindsight": self._hindsight}
        normalizer = self._vec_normalize_env
        return draw_batches(self.policy, sources, count, normalizer, self._batch_rng, options)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the action for the env and, scaled to [-1, 1], the one for the buffer."""
        noise = self.exploration.next_noise(self._action_rng)
        if self.num_timesteps < learning_starts:
            action = erf(noise / math.sqrt(2))  # uniform on [-1, 1]
        else:
            action = self.exploration.with_holds(self._learner.explore(self._last_obs, noise))
        scaled = action.reshape(n_envs, *self.action_space.shape or ())
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    def _store_transition(
        self,
        replay_buffer: Any,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        infos, normalizer = list(infos), self._vec_normalize_env
        terminal = dones.copy()
        for env in np.flatnonzero(dones):
            terminal[env] = not infos[env].get(TRUNCATED, False)
        tasks = self._last_obs[TASK_CODE].argmax(1) if self.policy.tasks > 1 else 0  # type: ignore[index]
        self.observe_rewards(reward, terminal, tasks)
        for env in self.exploration.advance(dones, self.num_timesteps, self._action_rng):
            infos[env] = {**infos[env], TRUNCATED: True}  # no return runs on into a hold
        obs, raw_obs = self._last_obs, new_obs
        if normalizer is not None:
            obs, raw_obs = self._last_original_obs, normalizer.get_original_obs()
            reward = normalizer.get_original_reward()
        next_obs = raw_next_observations(raw_obs, dones, infos)
        replay_buffer.add(obs, next_obs, buffer_action, reward, dones, infos)
        self._last_obs, self._last_original_obs = new_obs, raw_obs
        if self._hindsight is not None:
            self._hindsight.check_step(replay_buffer, infos)

    def _take_settings(self, arguments: dict[str, Any]) -> None:
        self.network_settings = self.network_settings.updated_from(arguments)
        self.encoder_settings = self.encoder_settings.updated_from(arguments)
        self.exploration_settings = self.exploration_settings.updated_from(arguments)

    def _setup_model(self) -> None:
        self._take_settings(dict(vars(self)))  # SB3's `load` sets its keywords as attributes
        check_settings(self)
        self._hindsight = None
        if self.hindsight_share:
            require_goal_env(self.observation_space, self.env)
            self._hindsight = Hindsight(self.get_env, self.hindsight_share, self.observe_rewards)
        self._setup_networks()
        action_size = spaces.flatdim(self.action_space)
        automatic, entropy = split_auto("target_entropy", self.target_entropy)
        self.target_entropy = -action_size * entropy if automatic else entropy
        self.learns_temperature, temperature = split_auto("ent_coef", self.ent_coef)
        require_number("ent_coef", temperature, least=1e-12 if self.learns_temperature else 0.0)
        self.log_ent_coef = torch.tensor(
            [temperature] * self.policy.tasks, device=self.device
        ).log()
        self.temperature_optimizer = FusedAdamW([self.log_ent_coef])
        self.task_weights = [1.0] * self.policy.tasks
        self.exploration = Exploration(self.exploration_settings, self.n_envs, action_size)

    def _setup_networks(self) -> None:
        self.policy_kwargs |= policy_arguments(self)
        if self.replay_buffer_class is None:
            self._setup_lr_schedule()
            self.set_random_seed(self.seed)
            self._convert_train_freq()
            sides = self.observation_space, self.action_space
            policy = self.policy_class(*sides, self.lr_schedule, **self.policy_kwargs)
            self.policy = policy.to(self.device)  # type: ignore[assignment]
            self.replay_buffer = self.make_buffer(self.buffer_size, self.n_envs)
        else:
            OffPolicyAlgorithm._setup_model(self)
        self.policy.emphasise_task(self.task_emphasis)
        add_optimizers(self)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        noise = self.exploration.noise.cpu()  # `load` gives it the device and the old envs' shape
        self.exploration.noise = noise[np.arange(self.n_envs) % len(noise)]
        if self._vec_normalize_env is not None:
            keep_raw_terminal_observations(self._vec_normalize_env)
        total, callback = super()._setup_learn(*args, **kwargs)
        if total > self.learning_starts:
            kind, sentence = choose_learner(self, self.compiled)
            log.info("%s", sentence)
            if type(self._learner) is not kind:  # something has been replaced since
                self._learner = kind(self)
            self._learner.prepare()
        return total, callback

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["_learner", "exploration", "_hindsight", "_batch_rng", "_action_rng"]
        return [*super()._excluded_save_params(), *rebuilt, "_is_learning", "demonstrations"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        self.policy.wait_for_updates()  # SB3 asks this before it reads or writes any of them
        modules = ["policy", "actor_optimizer", "critic_optimizer", "temperature_optimizer"]
        modules += ["encoder_optimizer"] if self.policy.has_frames else []
        return modules, ["log_ent_coef", "exploration_noise"]

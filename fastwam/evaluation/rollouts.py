"""Plays seeded episodes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from fastwam.envs.monitor import Tally
from fastwam.envs.success import SuccessSignal
from fastwam.evaluation.policy import Predictor
from fastwam.runs.seeds import own_randomness

log = logging.getLogger(__name__)

MAX_EPISODE_STEPS = 10_000


@dataclass
class Rollout(Tally):
    """One episode's totals, with each metric's value at each step."""

    seed: int = 0
    metrics: dict[str, list[Any]] = field(default_factory=dict)


@dataclass
class Player:
    """Plays episodes on `envs`, each decided by its seed alone, however many envs there are.

    Args:
        envs: They give raw observations.
        deterministic: Whether to take the policy's best action, or to sample.
        max_steps: Ends an episode that no time limit has ended, with a warning.
        render: Call `envs.render()` after each step.
    """

    envs: VecEnv
    deterministic: bool = True
    max_steps: int = MAX_EPISODE_STEPS
    render: bool = False
    _warned: bool = False

    def play(self, policy: Predictor, first_seed: int, episodes: int) -> Iterator[Rollout]:
        """Yield the episodes with seeds from `first_seed` up, and spare the global generators."""
        end = first_seed + episodes
        for seed in range(first_seed, end, self.envs.num_envs):
            with own_randomness(seed):
                wave = self._play_wave(policy, range(seed, end)[: self.envs.num_envs])
            yield from wave

    def _play_wave(self, policy: Predictor, seeds: range) -> list[Rollout]:
        signal = SuccessSignal()
        rollouts = [Rollout(seed=seed) for seed in seeds]
        running = dict(enumerate(rollouts))
        self.envs.seed(seeds.start)  # env i gets this plus i
        obs: Any = self.envs.reset()
        state, starts = None, np.ones(self.envs.num_envs, dtype=bool)
        for _ in range(self.max_steps):
            actions, state = policy.predict(obs, state, starts, deterministic=self.deterministic)
            obs, rewards, starts, infos = self.envs.step(actions)
            if self.render:
                self.envs.render()
            for index, rollout in list(running.items()):
                rollout.add(rewards[index], infos[index], signal)
                for name, value in infos[index].get("metrics", {}).items():
                    rollout.metrics.setdefault(name, []).append(value)
                if starts[index]:
                    del running[index]
            if not running:
                return rollouts

        if not self._warned:
            self._warned = True
            log.warning(
                "An evaluation episode was cut off after %d steps. Give the env a time limit.",
                self.max_steps,
            )
        return rollouts

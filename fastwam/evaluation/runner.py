"""The one loop that plays a policy. Scores, videos and recordings watch it."""

import logging
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from fastwam.envs.monitor import EpisodeStats
from fastwam.envs.success import SuccessSignal
from fastwam.envs.types import Env, Info
from fastwam.envs.wrappers import metric_values
from fastwam.errors import InputError, suggest
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.policies.policy import Policy, Predictor
from fastwam.runs.seeds import own_randomness

log = logging.getLogger(__name__)

MAX_EPISODE_STEPS = 10_000
_SIDE_BY_SIDE = 4  # the same on every machine, since the size of a batch decides how it rounds


@dataclass
class Rollout(EpisodeStats):
    """One episode's totals, with each metric's value at each step."""

    seed: int = 0
    task: str | None = None
    metrics: dict[str, list[Any]] = field(default_factory=dict)

    def add(self, reward: SupportsFloat, info: Info, signal: SuccessSignal) -> None:
        super().add(reward, info, signal)
        for name, values in metric_values(info).items():
            self.metrics.setdefault(name, []).extend(map(copy, values))
        # A monitor may lie inside a wrapper that changes the reward, as in a user's own `VecEnv`.
        episode = info.get("episode")
        if isinstance(episode, dict) and "r" in episode and "env_reward" not in info:
            self.total_reward = float(episode["r"])


class EnvStep(NamedTuple):
    """A step of each env."""

    obs: Any
    actions: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[Info]
    next_obs: Any


@dataclass
class EpisodeRunner:
    """Plays episodes on `envs`, each decided by its seed alone, however many envs there are.

    Args:
        envs: They give raw observations.
        deterministic: Whether to take the policy's best action, or to sample.
        max_steps: Ends an episode that no time limit has ended, with a warning.
        render: Call `envs.render()` after each step.
        task: The envs' name, which a policy with several tasks is told.
        make_copy: Builds a further env like the one in `envs`, so that episodes play side by side.
    """

    envs: VecEnv
    deterministic: bool = True
    max_steps: int = MAX_EPISODE_STEPS
    render: bool = False
    task: str | None = None
    make_copy: Callable[[], Env] | None = None
    _copies: list[Env] = field(default_factory=list)
    _warned: bool = False
    _seen_metrics: set[str] = field(default_factory=set)

    @property
    def batch_size(self) -> int:
        """How many episodes play at once. Sampled actions would depend on the rest of a batch."""
        return _SIDE_BY_SIDE if self.make_copy and self.deterministic else self.envs.num_envs

    def start(self, policy: Predictor, seed: int, episodes: int = 1) -> Iterator[EnvStep]:
        """Reset env i with `seed + i`, and return the steps until the first `episodes` end."""
        if self.task is not None and isinstance(policy, Policy):
            policy = policy.on(self.task)
        envs = self._envs_for(episodes)
        envs.seed(seed)
        return self._steps(policy, envs, envs.reset(), episodes)

    def play(self, policy: Predictor, first_seed: int, episodes: int) -> Iterator[Rollout]:
        """Yield the episodes with seeds from `first_seed` up, and spare the global generators."""
        seeds, signal = range(first_seed, first_seed + episodes), SuccessSignal()
        for start in range(0, episodes, self.batch_size):
            own = seeds[start : start + self.batch_size]
            batch = [Rollout(seed=seed, task=self.task) for seed in own]
            running = dict(enumerate(batch))
            with own_randomness(seeds[start]):
                for step in self.start(policy, seeds[start], len(batch)):
                    for index, rollout in list(running.items()):
                        rollout.add(step.rewards[index], step.infos[index], signal)
                        if step.dones[index]:
                            del running[index]
            self._require_metrics(batch, step.infos[0])
            yield from batch

    def _envs_for(self, episodes: int) -> VecEnv:
        if episodes <= self.envs.num_envs:
            return self.envs
        assert self.make_copy is not None
        while len(self._copies) < episodes - 1:
            self._copies.append(self.make_copy())
        assert isinstance(self.envs, SideBySide)
        return SideBySide([*self.envs.envs, *self._copies[: episodes - 1]])

    def _require_metrics(self, batch: list[Rollout], info: Info) -> None:
        """Refuse a declared metric that the first episodes lack, as a misspelt one does."""
        self._seen_metrics.update(*(rollout.metrics for rollout in batch))
        for name in declared_aggregations(self.envs):
            if name not in self._seen_metrics:
                hint = suggest(name, {*map(str, info), *self._seen_metrics})
                raise InputError(
                    f"No step of a whole episode gave the metric {name}. {hint} If it is just "
                    "rare, list it in wrapper.info_metric.optional, or have your own wrapper "
                    "return None for it."
                )

    def _steps(self, policy: Predictor, envs: VecEnv, obs: Any, episodes: int) -> Iterator[EnvStep]:
        state, starts, ended = None, np.ones(envs.num_envs, bool), np.zeros(episodes, bool)
        for _ in range(self.max_steps):
            actions, state = policy.predict(obs, state, starts, deterministic=self.deterministic)
            next_obs, rewards, starts, infos = envs.step(actions)
            if self.render:
                envs.render()
            yield EnvStep(obs, actions, rewards, starts, infos, next_obs)
            obs, ended = next_obs, ended | starts[:episodes]
            if ended.all():
                return
        if not self._warned:
            self._warned = True
            limit = "Give the env a time limit."
            log.warning("An episode was cut off after %d steps. %s", self.max_steps, limit)


def declared_aggregations(envs: VecEnv) -> dict[str, list[str]]:
    """Return what the `MetricWrapper`s inside `envs` declare."""
    if not envs.has_attr("metric_aggregations"):
        return {}
    declared: dict[str, list[str]] = envs.get_attr("metric_aggregations", 0)[0]
    return declared

"""Draws a burst's batches from a replay buffer.

They are copies, so the simulator can write to the buffer while the learner works on them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor
from torch.utils._pytree import tree_map

from fastwam.agents.update import Batch
from fastwam.envs.mixture import TASK_CODE
from fastwam.policies.sac import FastSACPolicy
from fastwam.runs.seeds import own_randomness

_Scaling = tuple[np.ndarray, np.ndarray, float]  # mean, factor and limit


class Transitions(NamedTuple):
    """N transitions of `n_steps` each. Tensors are (N, D), on the agent's device."""

    observations: Any  # flat, or a dict where there are frames
    actions: Tensor
    next_observations: Any
    rewards: np.ndarray  # (N,), as are the discounts, which are 0 after a terminal step
    discounts: np.ndarray


class Batches:
    """Draws from one buffer or several, in the form that `policy`'s update takes."""

    def __init__(
        self,
        policy: FastSACPolicy,
        make_sampler: Callable[[ReplayBuffer, Callable[[Any], Any]], "Sampler"],
        keeps_dicts: bool,
    ) -> None:
        self._policy, self._make_sampler = policy, make_sampler
        self._flatten = (lambda obs: obs) if keeps_dicts else policy.features
        self._samplers: dict[ReplayBuffer, Sampler] = {}

    def draw(
        self,
        sources: Sequence[tuple[ReplayBuffer | None, int]],
        count: int,
        normalizer: VecNormalize | None,
        generator: np.random.Generator,
    ) -> Batch:
        """Return `count` stacked batches, each with the given number of rows from each buffer."""
        sizes = {buffer: size for buffer, size in sources if buffer is not None and size}
        self._samplers = {  # a user may have replaced a buffer
            buffer: self._samplers.get(buffer) or self._make_sampler(buffer, self._flatten)
            for buffer in sizes
        }
        parts = [
            self._stack(self._samplers[buffer].draw(count * size, normalizer, generator), count)
            for buffer, size in sizes.items()
        ]
        fields = parts[0] if len(parts) == 1 else tree_map(lambda *x: torch.cat(x, 1), *parts)
        noise = generator.standard_normal((2, *fields[1].shape), np.float32)
        return Batch(*fields, *torch.from_numpy(noise).to(fields[1].device))

    def note_step(self) -> None:
        """Count a step that the agent has stored."""
        for sampler in self._samplers.values():
            sampler.note_step()

    def _stack(self, drawn: Transitions, count: int) -> Any:
        obs, actions, next_obs, rewards, discounts = drawn
        tasks: Any = 0
        if self._policy.tasks > 1:
            codes = obs[TASK_CODE] if isinstance(obs, dict) else self._policy.task_codes(obs)
            tasks = codes.argmax(1).cpu().numpy()
        columns = (self._policy.head.rescale(rewards, discounts, tasks), discounts)
        scalars = (torch.from_numpy(column[:, None]).to(actions) for column in columns)
        return tree_map(lambda x: x.unflatten(0, (count, -1)), (obs, actions, next_obs, *scalars))


class Sampler:
    """Leaves the draw to the buffer's own `sample`, which any buffer has."""

    def __init__(self, buffer: ReplayBuffer, gamma: float, flatten: Callable[[Any], Any]) -> None:
        self.buffer, self._gamma, self._flatten = buffer, gamma, flatten

    def draw(
        self, count: int, normalizer: VecNormalize | None, generator: np.random.Generator
    ) -> Transitions:
        with own_randomness(int(generator.integers(2**32))):
            obs, actions, next_obs, dones, rewards, discounts = self.buffer.sample(
                count, normalizer
            )
        discounts = (1 - dones) * (self._gamma if discounts is None else discounts)
        columns = (column.float().cpu().numpy().ravel() for column in (rewards, discounts))
        return Transitions(self._flatten(obs), actions.float(), self._flatten(next_obs), *columns)

    def note_step(self) -> None:
        pass


class ArraySampler(Sampler):
    """Reads the arrays of SB3's plain buffers in compiled code, at a tenth of `sample`'s cost."""

    def draw(
        self, count: int, normalizer: VecNormalize | None, generator: np.random.Generator
    ) -> Transitions:
        buffer = _storage(self.buffer)
        if not buffer.size():
            self.buffer.sample(1)  # one that holds steps back then stores them
        firsts = generator.integers(buffer.size() * buffer.n_envs, size=count)
        lasts, rewards, discounts = n_step_returns(buffer, firsts, self._gamma, normalizer)
        scaling = _observation_scaling(normalizer, math.prod(buffer.obs_shape))
        return Transitions(
            self._take("observations", firsts, scaling),
            self._take("actions", firsts, _observation_scaling(None, buffer.action_dim)),
            self._take("next_observations", lasts, scaling),
            rewards,
            discounts,
        )

    def _table(self, name: str) -> np.ndarray:
        """Return one of the buffer's arrays, with a row for each place."""
        array: np.ndarray = getattr(_storage(self.buffer), name)
        return array.reshape(array.shape[0] * array.shape[1], -1)

    def _take(self, name: str, places: np.ndarray, scaling: _Scaling) -> Tensor:
        from fastwam.agents.compiled.replay import take

        return torch.from_numpy(take(self._table(name), places, *scaling))


class DeviceSampler(ArraySampler):
    """Keeps a copy of the observations and actions on the buffer's device, and sends new rows only.

    Rewards stay on the host, where a reward model may rewrite them.
    """

    _TABLES = ("observations", "actions", "next_observations")
    _MOST_HELD_BACK = 1024  # steps that a buffer may store later than the agent does

    def __init__(self, buffer: ReplayBuffer, gamma: float, flatten: Callable[[Any], Any]) -> None:
        super().__init__(buffer, gamma, flatten)
        self._copies: dict[str, Tensor] = {}
        self._position = self._new_steps = 0

    def note_step(self) -> None:
        self._new_steps += 1

    def _send_new_rows(self) -> None:
        buffer = _storage(self.buffer)
        may_have_lapped = self._new_steps + self._MOST_HELD_BACK >= buffer.buffer_size
        if not self._copies or (self._new_steps and may_have_lapped):
            tables = {name: torch.from_numpy(self._table(name)) for name in self._TABLES}
            self._copies = {
                k: t.to(buffer.device, torch.float32, copy=True) for k, t in tables.items()
            }
        elif count := (buffer.pos - self._position) % buffer.buffer_size * buffer.n_envs:
            for name, copy in self._copies.items():
                places = (self._position * buffer.n_envs + np.arange(count)) % len(copy)
                copy[places] = torch.from_numpy(self._table(name)[places]).to(copy)
        self._position, self._new_steps = buffer.pos, 0

    def _take(self, name: str, places: np.ndarray, scaling: _Scaling) -> Tensor:
        self._send_new_rows()
        rows = self._copies[name][places]
        mean, factor = (torch.from_numpy(array).to(rows) for array in scaling[:2])
        return ((rows - mean) * factor).clamp(-scaling[2], scaling[2])


def make_sampler(buffer: ReplayBuffer, gamma: float, flatten: Callable[[Any], Any]) -> Sampler:
    """Return the fastest sampler that draws as `buffer.sample` would."""
    storage = _storage(buffer)
    is_plain = (
        type(storage) in (ReplayBuffer, NStepReplayBuffer)
        and not storage.optimize_memory_usage
        and storage.observations.dtype in (np.float32, np.float64)
        and storage.actions.dtype == np.float32
    )
    fast = ArraySampler if storage.device.type == "cpu" else DeviceSampler
    return (fast if is_plain else Sampler)(buffer, gamma, flatten)


def n_step_returns(
    buffer: ReplayBuffer, firsts: np.ndarray, gamma: float, normalizer: VecNormalize | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the last place, the return and the discount of the transitions from `firsts`."""
    from fastwam.agents.compiled.replay import sum_returns

    return sum_returns(
        (buffer.rewards, buffer.dones, buffer.timeouts),
        firsts,
        (buffer.pos - 1) % buffer.buffer_size,
        getattr(buffer, "n_steps", 1),
        float(getattr(buffer, "gamma", gamma)),
        _reward_scale(normalizer),
    )


def _storage(buffer: ReplayBuffer) -> Any:
    return getattr(buffer, "storage", buffer)  # a relabelling buffer stands in front of it


def _reward_scale(normalizer: VecNormalize | None) -> tuple[float, float]:
    if normalizer is None or not normalizer.norm_reward:
        return 1.0, math.inf
    return float(normalizer.ret_rms.var + normalizer.epsilon) ** -0.5, float(normalizer.clip_reward)


def _observation_scaling(normalizer: VecNormalize | None, size: int) -> _Scaling:
    if normalizer is None or not normalizer.norm_obs:
        return np.zeros(size), np.ones(size), math.inf
    moments: Any = normalizer.obs_rms
    factor = (moments.var + normalizer.epsilon) ** -0.5
    return moments.mean.ravel(), factor.ravel(), float(normalizer.clip_obs)

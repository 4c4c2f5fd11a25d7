"""The replay buffer of `FastSAC`. A step's index in it is `row * n_envs + env`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.normalize import FLAT_KEY, ObservationNormalizer
from fastwam.nn.jpeg import decode_jpeg, encode_jpeg

if TYPE_CHECKING:
    from fastwam.agents.hindsight import Hindsight

TRUNCATED = "TimeLimit.truncated"
BEFORE, AFTER = 0, 1  # a step's two observations
_CANDIDATES = 8  # for each step that is drawn by its task's weight

Encoded = dict[tuple[tuple[int, ...], bytes], bytes]  # compressed, by a frame's shape and pixels


class NStepBuffer(ReplayBuffer):
    """Holds raw observations, which are arrays or dicts of them, and samples n-step transitions.

    A channels-first stack of frames is stored as references to JPEG frames, which neighbouring
    steps share.

    Attributes:
        parts: Each key of the observations, as (row, env, `BEFORE` or `AFTER`, ...).
        actions: (row, env, A). `rewards`, `dones` and `timeouts` are (row, env), as in SB3.
    """

    is_dict = True

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        n_steps: int = 1,
        gamma: float = 0.99,
    ) -> None:
        rows = max(buffer_size // n_envs, 1)
        BaseBuffer.__init__(self, rows, observation_space, action_space, device, n_envs)
        self.n_steps, self.gamma = n_steps, gamma
        self.optimize_memory_usage, self.handle_timeout_termination = False, True  # SB3 reads these
        self.is_dict = isinstance(observation_space, spaces.Dict)
        self.spaces: dict[str, Any] = dict(self._by_key(observation_space))
        self.parts = {key: self._allocate(space) for key, space in self.spaces.items()}
        self.actions = np.zeros((rows, n_envs, self.action_dim), np.float32)
        self.rewards, self.dones, self.timeouts = np.zeros((3, rows, n_envs), np.float32)
        self._recent: Encoded = {}  # the last step's frames

    @property
    def observations(self) -> Any:  # type: ignore[override]
        return self._as_observed({key: part[:, :, BEFORE] for key, part in self.parts.items()})

    @property
    def next_observations(self) -> Any:  # type: ignore[override]
        return self._as_observed({key: part[:, :, AFTER] for key, part in self.parts.items()})

    @property
    def newest(self) -> int:
        """The row that was added last."""
        return (self.pos - 1) % self.buffer_size

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    def add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Sequence[Any]
    ) -> None:
        row, known, self._recent = self.pos, self._recent, {}
        for side, given in enumerate(map(self._by_key, (obs, next_obs))):
            for key, part in self.parts.items():
                is_frames = part.dtype == object
                values = [self._encode(x, known) for x in given[key]] if is_frames else given[key]
                part[row, :, side] = values
        self.actions[row] = action.reshape(self.n_envs, -1)
        self.rewards[row], self.dones[row] = reward, done
        self.timeouts[row] = [info.get(TRUNCATED, False) for info in infos]
        self.pos = (row + 1) % self.buffer_size
        self.full |= self.pos == 0

    def sample(
        self,
        batch_size: int,
        env: VecNormalize | None = None,
        *,
        generator: np.random.Generator | None = None,
        task_weights: Sequence[float] = (),
        hindsight: "Hindsight | None" = None,
    ) -> ReplayBufferSamples:
        """Return normalised transitions of `n_steps`, or of fewer where an episode ends.

        Args:
            task_weights: Draw the tasks in these proportions, however many steps each has here.
            hindsight: Gives a share of the transitions a goal that their episode reached.
        """
        from fastwam.agents.compiled.replay import sum_returns

        generator = generator or np.random.default_rng(np.random.randint(2**31))
        firsts = self.draw_indices(batch_size, generator, task_weights)
        goals: dict[str, np.ndarray] = {}
        if hindsight is not None:
            relabelled, goals = hindsight.choose_goals(self, firsts, generator)
        steps = (self.rewards, self.dones, self.timeouts)
        lasts, returns, discounts = sum_returns(
            steps, firsts, self.newest, self.n_steps, float(self.gamma), _reward_scale(env)
        )
        if hindsight is not None and relabelled.size:
            changed = hindsight.returns(self, firsts, lasts, goals, relabelled)
            lasts[relabelled], returns[relabelled], discounts[relabelled] = changed

        normalizer = ObservationNormalizer.of(env)
        is_terminal = (discounts == 0).astype(np.float32)
        return ReplayBufferSamples(
            self._observe(firsts, BEFORE, normalizer, goals),
            self.to_torch(self.actions.reshape(-1, self.action_dim)[firsts], copy=False),
            self._observe(lasts, AFTER, normalizer, goals),
            *(self.to_torch(x[:, None], copy=False) for x in (is_terminal, returns, discounts)),
        )

    def draw_indices(
        self, count: int, generator: np.random.Generator, task_weights: Sequence[float] = ()
    ) -> np.ndarray:
        """Tasks are weighted by resampling uniform draws, which needs no index of the tasks."""
        if len(task_weights) < 2:
            return generator.integers(self.size() * self.n_envs, size=count)
        candidates = self.draw_indices(_CANDIDATES * count, generator)
        tasks = self.read(TASK_CODE, candidates, BEFORE).argmax(1)
        weights = np.take(task_weights, tasks) / np.bincount(tasks)[tasks]
        return generator.choice(candidates, count, p=weights / weights.sum())

    def read(self, key: str, indices: np.ndarray, side: int) -> np.ndarray:
        """Return one key of the raw observations `BEFORE` or `AFTER` some steps."""
        values: np.ndarray = self.parts[key][(*np.divmod(indices, self.n_envs), side)]
        return values

    def _observe(
        self,
        indices: np.ndarray,
        side: int,
        normalizer: ObservationNormalizer,
        replaced: Mapping[str, np.ndarray],
    ) -> Any:
        return self._as_observed(
            {key: self._read_key(key, indices, side, normalizer, replaced) for key in self.parts}
        )

    def _read_key(
        self,
        key: str,
        indices: np.ndarray,
        side: int,
        normalizer: ObservationNormalizer,
        replaced: Mapping[str, np.ndarray],
    ) -> torch.Tensor:
        from fastwam.agents.compiled.replay import take

        part, shape = self.parts[key], self.spaces[key].shape
        table, rows = part.reshape(2 * self.dones.size, -1), 2 * indices + side
        if key in replaced:
            table, rows = replaced[key].reshape(len(rows), -1), np.arange(len(rows))
        if part.dtype == object:
            frames = self._decompress(table[rows], (*shape[1:], _colours(shape[0])))
            values = frames.transpose(0, 3, 1, 2)
        elif key in normalizer.fields:
            mean, std = normalizer.fields[key]
            values = take(table, rows, mean.ravel(), 1 / std.ravel(), float(normalizer.clip))
        else:
            values = table[rows].astype(np.float32, copy=False)
        return self.to_torch(values.reshape(-1, *shape), copy=False)

    def _by_key(self, obs: Any) -> Any:
        return obs if self.is_dict else {FLAT_KEY: obs}

    def _as_observed(self, parts: dict[str, Any]) -> Any:
        return parts if self.is_dict else parts[FLAT_KEY]

    def _allocate(self, space: Any) -> np.ndarray:
        rows = (self.buffer_size, self.n_envs, 2)
        if is_image_space(space):
            return np.empty((*rows, space.shape[0] // _colours(space.shape[0])), object)
        return np.zeros(
            (*rows, *space.shape), np.float32 if space.dtype == np.float16 else space.dtype
        )

    def _encode(self, stack: np.ndarray, known: Encoded) -> list[bytes]:
        encoded = []
        for frame in stack.reshape(-1, _colours(len(stack)), *stack.shape[1:]):
            frame = np.ascontiguousarray(frame.transpose(1, 2, 0))
            pixels = (frame.shape, frame.tobytes())
            if pixels not in known:
                known[pixels] = self._compress(frame)
            encoded.append(self._recent.setdefault(pixels, known[pixels]))
        return encoded

    @staticmethod
    def _compress(frame: np.ndarray) -> bytes:
        return encode_jpeg(frame)

    @staticmethod
    def _decompress(encoded: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Map (B, K) compressed frames to (B * K, *shape) bytes."""
        return np.stack([decode_jpeg(data) for data in encoded.flat])


def _colours(channels: int) -> int:
    """Return the channels of one frame in a stack: RGB where they divide so, and otherwise grey."""
    return 1 if channels % 3 else 3


def _reward_scale(normalizer: VecNormalize | None) -> tuple[float, float]:
    if normalizer is None or not normalizer.norm_reward:
        return 1.0, math.inf
    return float(normalizer.ret_rms.var + normalizer.epsilon) ** -0.5, float(normalizer.clip_reward)

"""A replay buffer whose rewards come from a model, in batches."""

import zlib
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import nn

from fastwam.agents.sac import FastSAC
from fastwam.errors import InputError, require_count
from fastwam.rewards.models import score_frames
from fastwam.rewards.wrappers import FRAME

_TRUNCATED = "TimeLimit.truncated"
_ROWS_AT_ONCE = 256
RECENT_STEPS = 1000


class RelabellingBuffer:
    """Holds transitions back from an agent's own buffer until `model` has scored their frames.

    Building one puts it in the place of `agent.replay_buffer`. The agent's envs need a
    `RewardCamera`.

    Args:
        agent: Any off-policy one.
        model: The reward model.
        batch_size: Frames that are scored at a time.
        keep_frames: Store the frames too, without loss, so that `relabel` can score them again.
        adds: Add the model's reward to each step's own, which is otherwise never read.

    Attributes:
        storage: The agent's own buffer, which has only scored transitions.
        recent: The model's latest rewards.
    """

    def __init__(
        self,
        agent: OffPolicyAlgorithm,
        model: nn.Module,
        batch_size: int = 32,
        keep_frames: bool = False,
        adds: bool = False,
    ) -> None:
        require_count("batch_size", batch_size)
        assert agent.replay_buffer is not None
        self.storage, self.model, self.batch_size = agent.replay_buffer, model, batch_size
        self.recent: deque[float] = deque(maxlen=RECENT_STEPS)
        self._staged: list[dict[str, Any]] = []
        self._frames = np.empty(self.storage.rewards.shape, object) if keep_frames else None
        self._own = np.zeros_like(self.storage.rewards) if adds else None
        self._frame_shape: tuple[int, ...] = ()
        self._observe: Callable[[np.ndarray, np.ndarray], None] | None = (
            agent.observe_rewards if isinstance(agent, FastSAC) else None
        )
        agent.replay_buffer = self  # type: ignore[assignment]

    def add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[Any]
    ) -> None:
        """Stage a step of each env."""
        if FRAME not in infos[0]:
            raise InputError("RelabellingBuffer needs envs that are wrapped in a RewardCamera.")
        step = deepcopy({"obs": obs, "next_obs": next_obs, "action": action, "done": done})
        step["infos"] = [{_TRUNCATED: info.get(_TRUNCATED, False)} for info in infos]
        self._staged.append({"step": step, "frames": np.stack([info[FRAME] for info in infos])})
        if self._own is not None:
            self._staged[-1]["reward"] = np.array(reward)
        if len(self._staged) * len(infos) >= self.batch_size:
            self.flush()

    def flush(self) -> None:
        """Score and store all that is staged."""
        staged, self._staged = self._staged, []
        if not staged:
            return
        frames = np.concatenate([item["frames"] for item in staged])
        self._frame_shape = frames.shape[1:]
        rewards = score_frames(self.model, frames).reshape(len(staged), -1)
        rows = (self.storage.pos + np.arange(len(staged))) % self.storage.buffer_size
        for item, row, reward in zip(staged, rows, rewards, strict=True):
            if self._own is not None:
                self._own[row] = item["reward"]
            self.storage.add(reward=reward + self._own_rewards(row), **item["step"])
            if self._frames is not None:
                self._frames[row] = [zlib.compress(frame) for frame in item["frames"]]
        self.recent.extend(rewards.ravel().tolist())
        self._report(rows)

    def sample(self, batch_size: int, env: Any = None) -> Any:
        if not self.size():
            self.flush()
        return self.storage.sample(batch_size, env)

    def size(self) -> int:
        """Return the rows that can be sampled."""
        return self.storage.size()

    def sample_frames(self, count: int) -> np.ndarray:
        """Return (count, H, W, 3) of the stored frames."""
        return self._decode(np.random.choice(self._kept().ravel(), count))

    def relabel(self) -> None:
        """Score every stored frame again, after the model has changed."""
        kept = self._kept()
        for start in range(0, len(kept), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(kept)))
            rewards = score_frames(self.model, self._decode(kept[rows]))
            self.storage.rewards[rows] = rewards.reshape(len(rows), -1) + self._own_rewards(rows)
            self._report(rows)

    def state_dict(self) -> dict[str, Any]:
        """Return what resuming needs beside `storage`."""
        return {
            "staged": list(self._staged),
            "frames": None if self._frames is None else self._kept(),
            "frame_shape": self._frame_shape,
            "recent": list(self.recent),
            "own_rewards": None if self._own is None else self._own[: self.size()],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._staged, self._frame_shape = state["staged"], state["frame_shape"]
        self.recent.extend(state["recent"])
        if self._frames is not None:
            self._frames[: len(state["frames"])] = state["frames"]
        if self._own is not None:
            self._own[: len(state["own_rewards"])] = state["own_rewards"]

    def _own_rewards(self, rows: Any) -> Any:
        return 0 if self._own is None else self._own[rows]

    def _kept(self) -> np.ndarray:
        if self._frames is None:
            raise InputError("This RelabellingBuffer was built without keep_frames=True.")
        return self._frames[: self.size()]

    def _decode(self, blobs: np.ndarray) -> np.ndarray:
        pixels = bytearray().join(map(zlib.decompress, blobs.flat))
        return np.frombuffer(pixels, np.uint8).reshape(-1, *self._frame_shape)

    def _report(self, rows: np.ndarray) -> None:
        """Tell categorical critics what rewards there are, as those decide their range."""
        if self._observe is not None:
            terminal = self.storage.dones[rows] * (1 - self.storage.timeouts[rows])
            self._observe(self.storage.rewards[rows], terminal)

"""A replay buffer whose rewards come from a model, in batches."""

from collections import deque
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import nn

from fastwam.agents.buffers import TRUNCATED
from fastwam.agents.sac import FastSAC
from fastwam.envs.mixture import TASK_CODE
from fastwam.errors import InputError, require_count
from fastwam.rewards.frames import StoredFrames
from fastwam.rewards.wrappers import FRAME

RECENT_STEPS = 1000


class RelabellingBuffer:
    """Holds transitions back from an agent's own buffer until `model` has scored their frames.

    Building one puts it in the place of `agent.replay_buffer`. The agent's envs need a
    `RewardCamera`.

    Args:
        agent: Any off-policy one.
        model: The reward model or, for several tasks, each one's by its index.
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
        model: nn.Module | Mapping[int, nn.Module],
        batch_size: int = 32,
        keep_frames: bool = False,
        adds: bool = False,
    ) -> None:
        require_count("batch_size", batch_size)
        assert agent.replay_buffer is not None
        self.storage, self.batch_size = agent.replay_buffer, batch_size
        self.models = dict(model) if isinstance(model, Mapping) else {0: model}
        self._is_by_task = isinstance(model, Mapping)
        self.recent: deque[float] = deque(maxlen=RECENT_STEPS)
        self._staged: list[dict[str, Any]] = []
        self._frames = np.empty(self.storage.rewards.shape, object) if keep_frames else None
        self._adds, self._own = adds, np.zeros_like(self.storage.rewards)
        self._is_new = np.ones(self._own.shape, bool)  # since the last snapshot
        self._frame_shape: tuple[int, ...] = ()
        self._observe = agent.observe_rewards if isinstance(agent, FastSAC) else None
        agent.replay_buffer = self  # type: ignore[assignment]

    def add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[Any]
    ) -> None:
        """Stage a step of each env."""
        if FRAME not in infos[0]:
            raise InputError("RelabellingBuffer needs envs that are wrapped in a RewardCamera.")
        step = deepcopy({"obs": obs, "next_obs": next_obs, "action": action, "done": done})
        step["infos"] = [{TRUNCATED: info.get(TRUNCATED, False)} for info in infos]
        self._staged.append({"step": step, "frames": np.stack([info[FRAME] for info in infos])})
        if self._adds:
            self._staged[-1]["reward"] = np.array(reward)
        if len(self._staged) * len(infos) >= self.batch_size:
            self.flush()

    def flush(self) -> None:
        """Score and store all that is staged."""
        staged, self._staged = self._staged, []
        if not staged:
            return
        frames = StoredFrames.of(np.stack([item["frames"] for item in staged]))
        self._frame_shape = frames.shape
        rows = (self.storage.pos + np.arange(len(staged))) % self.storage.buffer_size
        for item, row in zip(staged, rows, strict=True):
            self._own[row], self._is_new[row] = item.get("reward", 0), True
            self.storage.add(reward=self._own[row], **item["step"])
        rewards = np.sum(
            [frames.score(x, self._of(task, rows)) for task, x in self.models.items()], 0
        )
        self.storage.rewards[rows] += rewards
        if self._frames is not None:
            self._frames[rows] = frames.blobs
        self.recent.extend(rewards.ravel().tolist())
        self._report(rows)

    def sample(self, batch_size: int, env: Any = None, **options: Any) -> Any:
        if not self.size():
            self.flush()
        return self.storage.sample(batch_size, env, **options)

    def size(self) -> int:
        """Return the rows that can be sampled."""
        return self.storage.size()

    def snapshot(self, task: int = 0) -> tuple[StoredFrames, np.ndarray, np.ndarray]:
        """Return, for another thread, the frames, their own rewards and which are of `task`."""
        rows = np.arange(self.size())
        chosen = self._of(task, rows)
        self._is_new[rows] &= ~chosen
        return self._kept(rows), self._own[rows], chosen

    def relabel(self, known: np.ndarray | None = None, task: int = 0) -> None:
        """Score every stored frame of a task again, after its model has changed.

        `known` are its rewards for the last `snapshot`, which leave only later frames to score.
        """
        rows = np.arange(self.size())
        chosen = self._of(task, rows)
        unknown = chosen if known is None else chosen & self._is_new[rows]
        learned = self._kept(rows).score(self.models[task], unknown)
        if known is not None:
            np.copyto(learned[: len(known)], known, where=~unknown[: len(known)])
        np.copyto(self.storage.rewards[: len(rows)], learned + self._own[rows], where=chosen)
        self._report(rows)

    def state_dict(self) -> dict[str, Any]:
        """Return what resuming needs beside `storage`."""
        return {
            "staged": list(self._staged),
            "frames": None if self._frames is None else self._kept().blobs,
            "frame_shape": self._frame_shape,
            "recent": list(self.recent),
            "own_rewards": self._own[: self.size()],
            "is_new": self._is_new[: self.size()],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._staged, self._frame_shape = state["staged"], state["frame_shape"]
        self.recent.extend(state["recent"])
        arrays = {"frames": self._frames, "own_rewards": self._own, "is_new": self._is_new}
        for name, array in arrays.items():
            if array is not None and (stored := state.get(name)) is not None:
                array[: len(stored)] = stored[:, None] if stored.ndim == 1 else stored  # format 2

    def _kept(self, rows: np.ndarray | None = None) -> StoredFrames:
        if self._frames is None:
            raise InputError("This RelabellingBuffer was built without keep_frames=True.")
        blobs = self._frames[: self.size()] if rows is None else self._frames[rows]
        return StoredFrames(blobs, self._frame_shape)

    def _tasks(self, rows: np.ndarray) -> np.ndarray:
        """Return the index of each step's task, (rows, envs)."""
        obs = self.storage.observations
        if isinstance(obs, dict) and TASK_CODE in obs:
            return np.asarray(obs[TASK_CODE][rows].argmax(-1))
        return np.zeros(self._own[rows].shape, int)

    def _of(self, task: int, rows: np.ndarray) -> np.ndarray:
        """Mark the steps that the model of `task` scores."""
        return np.asarray((self._tasks(rows) == task) | (not self._is_by_task))

    def _report(self, rows: np.ndarray) -> None:
        """Tell categorical critics what rewards there are, as those decide their range."""
        if self._observe is not None:
            terminal = self.storage.dones[rows] * (1 - self.storage.timeouts[rows])
            self._observe(self.storage.rewards[rows], terminal, self._tasks(rows))

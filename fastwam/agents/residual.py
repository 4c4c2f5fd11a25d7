"""The env and the demonstrations as an agent sees them that shifts a frozen policy's chunks."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fastwam.agents.demonstrations import stack_indices, visited_frames
from fastwam.data.episodes import Arrays, Episode
from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper
from fastwam.policies.residual import FrozenPolicy
from fastwam.policies.spec import TASK_INDEX


class ResidualWrapper(Wrapper):
    """A step plays one of `base`'s chunks, shifted by the action, and sums its rewards.

    Args:
        task: The index of the env's among `base`'s tasks, if that has any.
    """

    def __init__(self, env: Env, base: FrozenPolicy, task: int) -> None:
        super().__init__(env)
        self._base, self._task, self._max_shift = base, task, base.max_shift.numpy()
        self.observation_space, self.action_space = base.observation_space, base.action_space
        self._seen: deque[Arrays] = deque(maxlen=base.spec.history)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        self._seen.extend([self._read(obs)] * self._base.spec.history)
        return self._observe(), info

    def step(self, action: Any) -> Step:
        space: Any = self.env.action_space
        chunk = self._base.limit(self._chunk + self._max_shift * action, self._seen[-1])
        total, own_total, sim_steps = 0.0, 0.0, 0
        for shifted in chunk.reshape(-1, *space.shape):
            obs, reward, terminated, truncated, info = self.env.step(shifted)
            self._seen.append(self._read(obs))
            total += float(reward)
            own_total += info.get("env_reward", float(reward))
            sim_steps += info.get("sim_steps", 1)
            if terminated or truncated:
                break
        info = {**info, "env_reward": own_total, "sim_steps": sim_steps}
        return self._observe(), total, terminated, truncated, info

    def _read(self, obs: Any) -> Arrays:
        return self._base.spec.scale_frames(self._base.spec.read(obs)[0])

    def _observe(self) -> np.ndarray:
        inputs = {key: np.hstack([step[key] for step in self._seen]) for key in self._seen[0]}
        (seen,), (self._chunk,) = _propose(self._base, inputs, self._task)
        return np.asarray(seen)


def in_chunks(episode: Episode, base: FrozenPolicy, task: int) -> list[Episode]:
    """Return a demonstration as `ResidualWrapper` would have shown it, once from each phase.

    Each action is the mean shift from the proposal to what was done. `successes` and `frames`
    keep the row of each chunk's last step.
    """
    spec, length = base.spec, episode.length
    parts = episode.visited_states()
    joined = {FLAT_KEY: np.hstack(list(parts.values()))} if parts else {}
    parts |= {key: visited_frames(episode, key) for key in spec.cameras}
    states = spec.read(joined | parts)[0]
    pasts = stack_indices(length + 1, spec.history)
    seen, proposed = _propose(base, {key: rows[pasts, 0] for key, rows in states.items()}, task)

    done = np.hstack(list(episode.action.values()))
    chunked = []
    for phase in range(min(spec.execute, length)):
        starts = np.arange(phase, length, spec.execute)
        lasts = np.minimum(starts + spec.execute, length) - 1
        pairs = zip(starts, lasts + 1, strict=True)
        shifts = np.array([(done[a:b] - proposed[a, : b - a]).mean(0) for a, b in pairs])
        chunked.append(
            replace(
                episode,
                state={FLAT_KEY: seen[starts]},
                final_state={FLAT_KEY: seen[-1]},
                action={"shift": (shifts / base.max_shift.numpy().clip(min=1e-12)).clip(-1, 1)},
                reward=None if episode.reward is None else np.add.reduceat(episode.reward, starts),
                successes=None if episode.successes is None else episode.successes[lasts],
                frames={
                    key: episode.frames[key][lasts]
                    for key in episode.frames
                    if key not in spec.cameras
                },
            )
        )
    return chunked


@torch.inference_mode()
def _propose(base: FrozenPolicy, inputs: Arrays, task: int) -> tuple[np.ndarray, np.ndarray]:
    tensors = {key: torch.from_numpy(rows) for key, rows in inputs.items()}
    tensors[TASK_INDEX] = torch.full((len(next(iter(inputs.values()))),), task)
    seen, chunks = base(tensors)
    return seen.numpy(), chunks.numpy()

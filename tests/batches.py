"""Batched simulators of every kind, over an env whose steps can be checked by hand."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

LIMIT = 6


class Walk(gym.Env):
    """Observes its place and its step. It moves by its action, earns its new place, and falls off
    beyond 1."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = np.array([self.np_random.uniform(-0.5, 0.5), 0.0])
        return self._state, {}

    def step(self, action):
        self._state = np.add(self._state, [0.5 * float(action[0]), 1])
        place, step = self._state
        info = {"is_success": bool(place > 0), "reward_place": place}
        return self._state, place, abs(place) > 1, step == LIMIT, info


class Tensors(VectorWrapper):
    """Takes and gives torch tensors, as a simulator on a GPU does, and has no partial reset."""

    def reset(self, *, seed=None, options=None):
        return torch.tensor(self.env.reset(seed=seed)[0]), {}

    def step(self, actions):
        *arrays, info = self.env.step(actions.numpy())
        return *map(torch.tensor, arrays), {key: torch.tensor(x) for key, x in info.items()}


class SeededOnce(VectorWrapper):
    def __init__(self, env):
        super().__init__(env)
        env.reset(seed=5)

    def reset(self, *, seed=None, options=None):
        return self.env.reset()


def make(kind, num_envs):
    wrappers = {"tensors": Tensors, "seeded_once": SeededOnce}
    mode = AutoresetMode.NEXT_STEP if kind in wrappers else AutoresetMode(kind)
    envs = SyncVectorEnv([Walk] * num_envs, autoreset_mode=mode)
    return wrappers[kind](envs) if kind in wrappers else envs

"""Steps the envs of several episodes at once, so that one call to the policy serves them all."""

from collections.abc import Sequence

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from fastwam.envs.dmc import DMControlEnv
from fastwam.envs.metaworld import MetaWorldEnv
from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.types import Env, Info, layers_of
from fastwam.envs.wrappers import ActionRepeat, EnforceMaxPathLength, FrameStack, RewardScale
from fastwam.nn.background import Background
from fastwam.runs.machine import usable_cores

# These share nothing with their copies, never draw a frame, and end all episodes at the same step.
_INDEPENDENT_LAYERS = {
    *(MetaWorldEnv, DMControlEnv),
    *(ActionRepeat, EnforceMaxPathLength, EpisodeMonitor, FrameStack, RewardScale),
}


def can_play_side_by_side(env: Env) -> bool:
    """Say whether copies of `env` can step on several threads, and still play as it does."""
    return all(type(layer) in _INDEPENDENT_LAYERS for layer in layers_of(env))


class SideBySide(DummyVecEnv):
    """Envs that stay where their episodes end, since a reset costs as much as ten steps.

    Half of them step on a second thread, which runs while MuJoCo has released Python's lock.
    """

    def __init__(self, envs: Sequence[Env]) -> None:
        super().__init__([lambda env=env: env for env in envs])  # type: ignore[misc]
        self._own_share = (len(envs) + 1) // 2 if usable_cores() > 1 else len(envs)
        self._second_thread = Background()

    def step_wait(self) -> VecEnvStepReturn:
        infos: list[Info] = [{}] * self.num_envs

        def step(indices: range) -> None:
            for index in indices:
                action = self.actions[index].copy()
                obs, self.buf_rews[index], terminated, truncated, info = self.envs[index].step(
                    action
                )
                self._save_obs(index, obs)
                self.buf_dones[index] = terminated or truncated
                infos[index] = {**info, "TimeLimit.truncated": truncated and not terminated}

        if others := range(self._own_share, self.num_envs):
            self._second_thread.start(lambda: step(others))
        try:
            step(range(self._own_share))
        finally:
            self._second_thread.wait()
        return self._obs_from_buf(), np.copy(self.buf_rews), np.copy(self.buf_dones), infos

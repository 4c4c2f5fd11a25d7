"""Saves the training envs with a run, and starts a new episode where the old one cannot go on."""

import logging
import warnings
from collections.abc import Mapping
from copy import deepcopy
from operator import itemgetter
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize
from torch.utils._pytree import tree_map

from fastwam.agents.finite import VecFiniteGuard
from fastwam.envs.batched import BatchedVecEnv
from fastwam.envs.normalize import RAW_TERMINAL, capture_normalizer, restore_normalizer
from fastwam.rewards.buffer import RelabellingBuffer

log = logging.getLogger(__name__)


class EnvStateCallback(BaseCallback):
    """The episodes under way, the steps so far, and the normalizer's moments.

    A simulator resumes by replaying its episode. Any other env starts a new one, as does a robot
    that evaluation has moved. To the agent, the old episode then ends as at a time limit.

    Args:
        may_replay: Whether the envs are surely simulators.
    """

    def __init__(
        self, envs: VecFiniteGuard, normalized: VecNormalize | None, may_replay: bool
    ) -> None:
        super().__init__()
        self._envs, self._normalized, self._may_replay = envs, normalized, may_replay
        self._is_interrupted, self._is_batched = False, isinstance(envs.venv, BatchedVecEnv)

    def interrupt(self) -> None:
        """Start new episodes before the agent's next action."""
        self._is_interrupted = True

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": (self._envs.steps, self._envs.sim_steps),
            "episodes": [] if self._is_batched else self._envs.env_method("journal"),
            "normalizer": self._normalized and capture_normalizer(self._normalized),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._envs.steps, self._envs.sim_steps = state["steps"]
        if self._normalized is not None:
            restore_normalizer(self._normalized, state["normalizer"])
        journals = list(enumerate(state["episodes"]))
        if self._is_batched:
            reason = "A batched simulator cannot be restored."
        elif not self._may_replay:
            reason = "Only a simulator resumes in mid-episode, and env.real=false marks one."
        elif all(self._envs.env_method("replay", x, indices=index)[0] for index, x in journals):
            return
        else:
            reason = "The env did not repeat the old one from its seed and its actions."
        log.info("The run goes on with a new episode. %s", reason)
        for index, journal in journals:
            self._envs.env_method("skip", journal, indices=index)
        self.interrupt()

    def _on_rollout_start(self) -> None:
        if not self._is_interrupted:
            return
        model, envs = self.model, self.training_env
        if (buffer := getattr(model, "replay_buffer", None)) is not None:
            _truncate_last_steps(buffer)
        model._last_obs, model._last_episode_starts = self._reset(), np.ones(envs.num_envs, bool)
        if self._normalized is not None:
            model._last_original_obs = self._normalized.get_original_obs()

    def _on_step(self) -> bool:
        """SB3 stores this step next, so it is changed in place into an episode's last."""
        if not self._is_interrupted:
            return True
        obs, dones, infos = (self.locals[name] for name in ("new_obs", "dones", "infos"))
        if self._normalized is None:
            raw = final = deepcopy(obs)
            first = self._reset()
        else:  # the reset moves the running moments, by which SB3 undoes the normalisation
            raw, first = self._normalized.get_original_obs(), self._reset()
            final = self._normalized.normalize_obs(raw)
        for index in np.flatnonzero(~dones):
            for name, rows in (("terminal_observation", final), (RAW_TERMINAL, raw)):
                infos[index][name] = tree_map(itemgetter(index), rows)
            infos[index]["TimeLimit.truncated"] = True
        dones[:] = True
        if isinstance(obs, dict):
            obs.update(first)
        else:
            obs[:] = first
        return True

    def _reset(self) -> Any:
        self._is_interrupted = False
        return self.training_env.reset()


def _truncate_last_steps(buffer: Any) -> None:
    """End the newest stored episodes, so that no return or goal reaches into the next."""
    if isinstance(buffer, RelabellingBuffer):
        buffer.flush()
        buffer = buffer.storage
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it does so
            buffer.truncate_last_trajectory()
    elif buffer.size():
        row = buffer.pos - 1
        is_under_way = buffer.dones[row] == 0
        buffer.dones[row, is_under_way] = buffer.timeouts[row, is_under_way] = 1

"""`FastSAC` with hindsight experience replay (Andrychowicz et al., 2017), for goal envs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.agents.buffers import KeyedReplayBuffer
from fastwam.agents.keyed_sampling import transitions
from fastwam.agents.sac import FastSAC
from fastwam.agents.sampling import Sampler, Transitions, n_step_returns
from fastwam.envs.spaces import describe
from fastwam.errors import InputError, require_number

_ACHIEVED, _DESIRED = "achieved_goal", "desired_goal"
_CANDIDATES = 4  # for each row that is relabelled
_MET_WEIGHT = 0.05  # of a step whose new goal was met before it


class HindsightSAC(FastSAC):
    """Learns from its steps as if a goal that their episode reached later had been the aim.

    The env's observation has `achieved_goal` and `desired_goal`, and its `compute_reward` takes
    batches of both. Arguments not listed here are `FastSAC`'s.

    Args:
        hindsight_share: Of each batch, which gets such a goal.
    """

    def __init__(self, *args: Any, hindsight_share: float = 0.8, **kwargs: Any) -> None:
        self.hindsight_share = hindsight_share
        self.ends_at_goal = False  # whether the env has been seen to end an episode on success
        self._has_differed = False
        super().__init__(*args, **kwargs)

    def goal_rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Return the env's reward for each of N pairs of goals."""
        assert self.env is not None
        infos: list[Any] = [{}] * len(achieved)
        (rewards,) = self.env.env_method("compute_reward", achieved, desired, infos, indices=[0])
        if np.size(rewards) != len(achieved):
            given = f"{np.size(rewards)} rewards for {len(achieved)} goals"
            raise InputError(f"The env's compute_reward must take batches, but it gave {given}.")
        return np.asarray(rewards, np.float32).ravel()

    def _make_sampler(self, buffer: ReplayBuffer, flatten: Callable[[Any], Any]) -> Sampler:
        return HindsightSampler(self, buffer, flatten)

    def _store_transition(self, replay_buffer: Any, *step: Any) -> None:
        row, infos = replay_buffer.pos, step[-1]
        super()._store_transition(replay_buffer, *step)
        if (ended := np.flatnonzero(replay_buffer.dones[row])).size or not row:
            self._check_rewards(replay_buffer, row)
        for env in ended:
            is_terminal = not replay_buffer.timeouts[row, env]
            self.ends_at_goal |= is_terminal and bool(infos[env].get("is_success"))

    def _check_rewards(self, buffer: KeyedReplayBuffer, row: int) -> None:
        goals = (buffer.parts[key][row, :, 1] for key in (_ACHIEVED, _DESIRED))
        computed = self.goal_rewards(*goals)
        differs = not np.allclose(computed, buffer.rewards[row], 1e-3, 1e-3)
        if differs and self._has_differed:  # once may be a goal that rounding took over a threshold
            raise InputError(
                f"A step's reward is {buffer.rewards[row]}, but compute_reward gives {computed}. "
                "Hindsight needs the env's own reward, without action_repeat, reward_scale or "
                "reward.signal."
            )
        self._has_differed = differs

    def _setup_model(self) -> None:
        space, name = self.observation_space, type(self).__name__
        if not isinstance(space, spaces.Dict) or not {_ACHIEVED, _DESIRED} <= space.keys():
            wanted = f"observations with {_ACHIEVED} and {_DESIRED}"
            raise InputError(f"{name} needs a goal env's {wanted}, not {describe(space)}.")
        if self.replay_buffer_class is not None:
            raise InputError(f"{name} has a buffer of its own, and takes no replay_buffer_class.")
        require_number("hindsight_share", self.hindsight_share, 0.0, 1.0)
        if self.env is not None and not self.env.has_attr("compute_reward"):
            raise InputError(f"{name} needs one env with a compute_reward method.")
        if self._vec_normalize_env is not None and self._vec_normalize_env.norm_reward:
            raise InputError("Hindsight computes the env's own rewards, so do not normalise them.")
        super()._setup_model()


class HindsightSampler(Sampler):
    """Relabels raw goals before the normalizer sees them, and sums every step's reward anew."""

    buffer: KeyedReplayBuffer

    def __init__(
        self, agent: HindsightSAC, buffer: ReplayBuffer, flatten: Callable[[Any], Any]
    ) -> None:
        super().__init__(buffer, agent.gamma, flatten)
        self._agent = agent

    def draw(
        self, count: int, normalizer: VecNormalize | None, generator: np.random.Generator
    ) -> Transitions:
        buffer = self.buffer
        firsts = generator.integers(buffer.size() * buffer.n_envs, size=count)
        goals = self._after(_DESIRED, firsts)
        if (chosen := np.flatnonzero(generator.random(count) < self._agent.hindsight_share)).size:
            firsts[chosen], goals[chosen] = self._draw_reached(len(chosen), generator)
        lasts, rewards, discounts = n_step_returns(buffer, firsts, self._gamma, None)
        if chosen.size:
            relabelled = self._returns(firsts[chosen], lasts[chosen], goals[chosen])
            lasts[chosen], rewards[chosen], discounts[chosen] = relabelled
        return transitions(
            buffer,
            firsts,
            lasts,
            normalizer,
            self._flatten,
            {_DESIRED: goals},
            (rewards, discounts),
        )

    def _draw_reached(
        self, count: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return places, each with a goal that its episode reached later.

        Most episodes never move the object at first, and a goal that is met from the start teaches
        little. So such pairs are drawn less often.
        """
        from fastwam.agents.compiled.replay import steps_left

        buffer, rewards = self.buffer, self._agent.goal_rewards
        places = generator.integers(buffer.size() * buffer.n_envs, size=_CANDIDATES * count)
        newest = (buffer.pos - 1) % buffer.buffer_size
        ahead = generator.integers(steps_left(buffer.dones, places, newest))
        goals = self._after(_ACHIEVED, self._later(places, ahead))
        before = buffer.parts[_ACHIEVED][(*np.divmod(places, buffer.n_envs), 0)]
        weights = np.where(rewards(before, goals) < rewards(goals, goals), 1.0, _MET_WEIGHT)
        kept = generator.choice(len(places), count, p=weights / weights.sum())
        return places[kept], goals[kept]

    def _returns(
        self, firsts: np.ndarray, lasts: np.ndarray, goals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each last place, return and discount under `goals`. Arrays here are (N, steps)."""
        buffer, agent, offsets = self.buffer, self._agent, np.arange(self.buffer.n_steps)
        spans = (lasts - firsts) // buffer.n_envs % buffer.buffer_size
        places = self._later(firsts[:, None], np.minimum(offsets, spans[:, None]))
        achieved = self._after(_ACHIEVED, places.ravel())
        rewards = agent.goal_rewards(achieved, goals.repeat(len(offsets), 0)).reshape(places.shape)

        rows = np.divmod(places, buffer.n_envs)
        ends = buffer.dones[rows] > buffer.timeouts[rows]
        if agent.ends_at_goal:  # then the old goal no longer ends an episode, and the new one does
            at_goal = agent.goal_rewards(goals, goals)[:, None]
            ends = (ends & (buffer.rewards[rows] < at_goal)) | (rewards >= at_goal)
            spans = np.where(ends.any(1), ends.argmax(1), spans)
        taken, last = offsets <= spans[:, None], (np.arange(len(spans)), spans)
        for terminal in (False, True):
            if (seen := rewards[taken & (ends == terminal)]).size:
                agent.observe_rewards(np.array([seen.min(), seen.max()]), [terminal] * 2)
        returns = (rewards * taken * self._gamma**offsets).sum(1)
        return places[last], returns, ~ends[last] * self._gamma ** (spans + 1)

    def _later(self, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
        envs = self.buffer.n_envs
        later: np.ndarray = (places + steps * envs) % (self.buffer.buffer_size * envs)
        return later

    def _after(self, key: str, places: np.ndarray) -> np.ndarray:
        values: np.ndarray = self.buffer.parts[key][(*np.divmod(places, self.buffer.n_envs), 1)]
        return values

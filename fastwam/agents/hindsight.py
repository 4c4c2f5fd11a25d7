"""Hindsight experience replay (Andrychowicz et al., 2017), for goal envs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from fastwam.agents.buffers import AFTER, BEFORE, NStepBuffer
from fastwam.envs.curriculum import final_success
from fastwam.envs.spaces import describe
from fastwam.errors import InputError

GOAL_KEYS = _ACHIEVED, _DESIRED = "achieved_goal", "desired_goal"
_CANDIDATES = 4  # for each transition that is relabelled
_MET_WEIGHT = 0.05  # of a step whose new goal was met before it
_CHECKED_ROWS = 300  # after which only the last step of each episode is checked


def require_goal_env(space: spaces.Space[Any], envs: VecEnv | None) -> None:
    if not isinstance(space, spaces.Dict) or not {*GOAL_KEYS} <= space.keys():
        wanted = f"observations with {_ACHIEVED} and {_DESIRED}"
        raise InputError(f"Hindsight needs a goal env's {wanted}, not {describe(space)}.")
    if envs is not None and not envs.has_attr("compute_reward"):
        raise InputError("Hindsight needs one env with a compute_reward method.")


class Hindsight:
    """Relabels transitions with goals that their episodes reached, and asks the env what follows.

    Args:
        envs: Returns the agent's.
        share: Of each batch, which is relabelled.
        observe_rewards: Is told the relabelled rewards, and whether each ends an episode.

    Attributes:
        ends_at_goal: Whether the env ends an episode once its goal is reached.
    """

    def __init__(
        self, envs: Callable[[], Any], share: float, observe_rewards: Callable[[Any, Any], None]
    ) -> None:
        self._envs, self._share, self._observe_rewards = envs, share, observe_rewards
        self.ends_at_goal = self._has_differed = False
        self._termination_is_batched: bool | None = None  # unknown until it is first needed

    def state_dict(self) -> dict[str, bool]:
        return {"ends_at_goal": self.ends_at_goal, "has_differed": self._has_differed}

    def load_state_dict(self, state: Mapping[str, bool]) -> None:
        self.ends_at_goal, self._has_differed = state["ends_at_goal"], state["has_differed"]

    def choose_goals(
        self, buffer: NStepBuffer, firsts: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Redraw a share of `firsts` in place. Return which, and every transition's raw goal.

        Most episodes never move the object at first, and a goal that is met from the start teaches
        little. So such pairs are drawn less often.
        """
        from fastwam.agents.compiled.replay import steps_left

        goals = buffer.read(_DESIRED, firsts, AFTER)
        if (chosen := np.flatnonzero(generator.random(len(firsts)) < self._share)).size:
            starts = buffer.draw_indices(_CANDIDATES * len(chosen), generator)
            ahead = generator.integers(steps_left(buffer.dones, starts, buffer.newest))
            reached = buffer.read(_ACHIEVED, _later(buffer, starts, ahead), AFTER)
            before = self._rewards(buffer.read(_ACHIEVED, starts, BEFORE), reached)
            weights = np.where(before < self._rewards(reached, reached), 1.0, _MET_WEIGHT)
            kept = generator.choice(len(starts), len(chosen), p=weights / weights.sum())
            firsts[chosen], goals[chosen] = starts[kept], reached[kept]
        return chosen, {_DESIRED: goals}

    def returns(
        self,
        buffer: NStepBuffer,
        firsts: np.ndarray,
        lasts: np.ndarray,
        goals: Mapping[str, np.ndarray],
        chosen: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `chosen` transitions' last steps, returns and discounts under their goals."""
        offsets = np.arange(buffer.n_steps)
        spans = (lasts - firsts)[chosen] // buffer.n_envs % buffer.buffer_size
        steps = _later(buffer, firsts[chosen, None], np.minimum(offsets, spans[:, None]))  # (N, n)
        achieved = buffer.read(_ACHIEVED, steps.ravel(), AFTER)
        desired = goals[_DESIRED][chosen].repeat(len(offsets), 0)
        rewards = self._rewards(achieved, desired).reshape(steps.shape)

        ends = buffer.dones.flat[steps] > buffer.timeouts.flat[steps]
        if self.ends_at_goal:  # then the old goal no longer ends an episode, and the new one does
            if (ended := np.flatnonzero(ends)).size:
                old_goals = buffer.read(_DESIRED, steps.flat[ended], AFTER)
                ends.flat[ended] = ~self._is_at_goal(achieved[ended], old_goals)
            ends |= self._is_at_goal(achieved, desired).reshape(steps.shape)
            spans = np.where(ends.any(1), ends.argmax(1), spans)
        taken, last = offsets <= spans[:, None], (np.arange(len(spans)), spans)
        for terminal in (False, True):
            if (seen := rewards[taken & (ends == terminal)]).size:
                self._observe_rewards(np.array([seen.min(), seen.max()]), [terminal] * 2)
        returns = (rewards * taken * buffer.gamma**offsets).sum(1)
        return steps[last], returns, ~ends[last] * buffer.gamma ** (spans + 1)

    def check_step(self, buffer: NStepBuffer, infos: Sequence[Mapping[str, Any]]) -> None:
        """Refuse an env whose newest step is not what its own goal functions give."""
        row = buffer.newest
        if buffer.size() > _CHECKED_ROWS and not buffer.dones[row].any():
            return
        achieved, desired = (buffer.parts[key][row, :, AFTER] for key in GOAL_KEYS)
        computed = self._rewards(achieved, desired)
        differs = not np.allclose(computed, buffer.rewards[row], 1e-3, 1e-3)
        if differs and self._has_differed:  # once may be a goal that rounding took over a threshold
            raise InputError(
                f"A step's reward is {buffer.rewards[row]}, but compute_reward gives {computed}. "
                "Hindsight needs a reward that follows from the two goals alone: not from info, "
                "and without action_repeat, reward_scale or reward.signal."
            )
        self._has_differed = differs
        if buffer.size() == 1 and self._envs().has_attr("compute_terminated"):
            self.ends_at_goal = bool(self._call("compute_terminated", desired[0], desired[0], {}))
        for env in np.flatnonzero(buffer.dones[row] > buffer.timeouts[row]).tolist():
            if self._is_at_goal(achieved[[env]], desired[[env]]).item():
                self.ends_at_goal = True
            elif not self.ends_at_goal and (final_success(infos[env]) or infos[env].get("success")):
                raise InputError(
                    "The env ends an episode at its goal, but hindsight cannot tell where it would "
                    "for others. Give it compute_terminated(achieved_goal, desired_goal, info)."
                )

    def _is_at_goal(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Ask the env. If it does not say, a sparse reward is at its highest there."""
        if self._termination_is_batched is None:
            if not self._envs().has_attr("compute_terminated"):
                return self._rewards(achieved, desired) >= self._rewards(desired, desired)
            pair = desired[[0, 0]]
            try:
                given = self._call("compute_terminated", pair, pair, [{}, {}])
            except (TypeError, ValueError):  # it takes the truth of an array
                given = None
            self._termination_is_batched = np.size(given) == len(pair)
        if self._termination_is_batched:
            ends = self._call("compute_terminated", achieved, desired, [{}] * len(achieved))
        else:  # as in gymnasium-robotics' mazes
            pairs = zip(achieved, desired, strict=True)
            ends = [self._call("compute_terminated", *pair, {}) for pair in pairs]
        return np.asarray(ends, bool).ravel()

    def _rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        rewards = self._call("compute_reward", achieved, desired, [{}] * len(achieved))
        if np.size(rewards) != len(achieved):
            given = f"{np.size(rewards)} rewards for {len(achieved)} goals"
            raise InputError(f"The env's compute_reward must take batches, but it gave {given}.")
        return np.asarray(rewards, np.float32).ravel()

    def _call(self, method: str, *args: Any) -> Any:
        try:
            return self._envs().env_method(method, *args, indices=[0])[0]
        except KeyError as error:
            raise InputError(
                f"The env's {method} reads {error} from info, which hindsight does not store. "
                "algo=sb3_sac does, with +algo.replay_buffer_class=HerReplayBuffer and "
                "+algo.replay_buffer_kwargs.copy_info_dict=true."
            ) from error


def _later(buffer: NStepBuffer, indices: np.ndarray, steps: np.ndarray) -> np.ndarray:
    later: np.ndarray = (indices + steps * buffer.n_envs) % buffer.dones.size
    return later

"""The facts about an env that a recipe follows from."""

import math
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv

from fastwam.envs.first_of_batch import FirstOfBatch
from fastwam.envs.success import SuccessSignal
from fastwam.envs.types import Env, layers_of
from fastwam.envs.wrappers import ActionRepeat, EnforceMaxPathLength
from fastwam.runs.seeds import own_randomness
from fastwam.training.envs import EnvFactory

_LONG_EPISODE = 200  # agent steps
_SEVERAL_JOINTS, _MANY_JOINTS = 8, 17
_DISCOUNTS = (0.95, 0.99)
_HORIZONS = 10  # in an episode. With TD-MPC2's 5, a walker learns more slowly.


@dataclass(frozen=True)
class Problem:
    """An env of which nothing is known counts as a short task with a goal, as an arm has.

    Attributes:
        episode_steps: The agent steps until its time limit, if it states one.
        has_success: False only where it surely has no success flag.
        is_seeded: Whether it is a simulator with a flag, whose seed decides an episode's start.
        has_state: Whether it is a simulator with a flag, which observes one array of its state.
        arm_dims: How many of those values, from the first, are the arm's own, if the env says.
    """

    episode_steps: int | None = None
    has_success: bool = True
    action_size: int = 1
    is_seeded: bool = False
    has_state: bool = False
    arm_dims: int = 0

    @classmethod
    def of(cls, factory: EnvFactory) -> "Problem":
        """Only a simulator is reset and takes a step, and hardware is not even opened."""
        if factory.is_real:
            return cls()
        with own_randomness(0), closing(factory.without_recorders().stack("wrappers")[0]) as env:
            has_success = factory.env.get("success") is not False
            is_seeded = has_state = False
            if has_success and factory.is_simulator(env):
                has_success = _shows_success(env)
                is_seeded = has_success and _repeats_its_start(env)
                has_state = has_success and _is_vector(env.observation_space)
            is_as_given = env.observation_space == env.unwrapped.observation_space
            arm_dims = getattr(env.unwrapped, "arm_dims", 0) if is_as_given else 0
            actions = spaces.flatdim(env.action_space)
            return cls(episode_steps(env), has_success, actions, is_seeded, has_state, arm_dims)

    @property
    def recipes(self) -> list[str]:
        """The names of those that suit it."""
        suits = {
            "no_success": True,
            "long_episodes": (self.episode_steps or 0) > _LONG_EPISODE,
            "long_horizon": self.action_size >= _SEVERAL_JOINTS and self.discount == _DISCOUNTS[1],
            "many_joints": self.action_size >= _MANY_JOINTS,
        }
        return [name for name, is_suited in suits.items() if is_suited and not self.has_success]

    @property
    def facts(self) -> dict[str, float]:
        """What a recipe reads as `${problem:NAME}`."""
        n_steps = 3 if self.discount == _DISCOUNTS[1] else 1
        steps = self.episode_steps or 0
        sizes = {"episode_steps": steps, "arm_dims": self.arm_dims}
        return {"discount": self.discount, "n_steps": n_steps, **sizes}

    @property
    def discount(self) -> float:
        low, high = _DISCOUNTS
        if self.episode_steps is None:
            return low if self.has_success else high
        return round(min(max(1 - _HORIZONS / self.episode_steps, low), high), 3)


def episode_steps(env: Env) -> int | None:
    """Return the agent steps until the first time limit among the layers of `env`."""
    steps = math.inf
    for layer in layers_of(env):
        if isinstance(layer, ActionRepeat):
            steps /= max(round(layer.repeat), 1)
        elif isinstance(layer, EnforceMaxPathLength):
            steps = min(steps, layer.max_path_length)
        else:
            steps = min(steps, _own_limit(layer) or math.inf)
    return None if steps == math.inf else math.ceil(steps)


def _own_limit(layer: object) -> float | None:
    if isinstance(layer, FirstOfBatch):
        batch = layer.envs.unwrapped
        if isinstance(batch, SyncVectorEnv):
            return episode_steps(batch.envs[0])
        return _own_limit(batch) or getattr(batch.spec, "max_episode_steps", None)
    stated = (vars(layer).get(name) for name in ("max_episode_steps", "_max_episode_steps"))
    return next((limit for limit in stated if isinstance(limit, int | float)), None)


def _is_vector(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"


def _repeats_its_start(env: Env) -> bool:
    first, second = (deepcopy(env.reset(seed=0)[0]) for _ in range(2))
    return data_equivalence(first, second)


def _shows_success(env: Env) -> bool:
    env.reset(seed=0)
    space = deepcopy(env.action_space)
    space.seed(0)
    return SuccessSignal().now(env.step(space.sample())[4]) is not None

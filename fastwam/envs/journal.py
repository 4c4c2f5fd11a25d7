"""Seeds each training episode, and remembers enough of it to play it again."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import flatten
from gymnasium.wrappers import NormalizeReward

from fastwam.envs.curriculum import Curriculum, CurriculumSettings
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper, layers_of
from fastwam.runs.seeds import training_episode_seed


class EpisodeJournal(Wrapper):
    """The outermost wrapper of a training env.

    An episode's seed and its actions decide the state of the simulator and of every wrapper, so
    replaying them resumes in mid-episode with no code for any one simulator. An env that may be
    hardware must never replay, and goes on with `skip`.

    Args:
        env: The whole stack.
        layers: The stack's wrappers by name, whose parameters `set_parameter` can change.
    """

    def __init__(
        self, env: Env, layers: Mapping[str, object], curriculum: CurriculumSettings
    ) -> None:
        super().__init__(env)
        self._layers, self._curriculum = layers, Curriculum(curriculum)
        self._curriculum_at_start = self._curriculum.state_dict()
        self._stream = 0
        self._episode = 0
        self._obs: Any = None
        self._actions: list[Any] = []
        self._parameters: dict[tuple[str, str], Any] = {}
        self._changes: list[tuple[int, str, str, Any]] = []  # after how many actions; -1: reset
        self._skipped: Mapping[str, Any] | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        """Start the next episode, or with `seed`, the first of a new stream of them."""
        goes_on = seed is None or self._skipped is not None
        self._stream, self._episode = (self._stream, self._episode + 1) if goes_on else (seed, 0)  # type: ignore[assignment]
        return self._start(options)

    def step(self, action: Any) -> Step:
        self._actions.append(np.array(action))
        self._obs, reward, terminated, truncated, info = self.env.step(action)
        cuts, info = self._curriculum.step(terminated or truncated, info)
        obs = deepcopy(self._obs) if cuts else self._obs  # the reset may reuse its array
        return obs, reward, terminated, truncated or cuts, info

    def set_parameter(self, layer: str, name: str, value: Any) -> None:
        """Set an attribute of one of the stack's wrappers."""
        setattr(self._layers[layer], name, value)
        self._parameters[layer, name] = value
        self._changes.append((len(self._actions), layer, name, value))

    def journal(self) -> dict[str, Any]:
        """Return the episode so far, as `replay` takes it."""
        if self._skipped is not None:
            return dict(self._skipped)
        return {
            "stream": self._stream,
            "episode": self._episode,
            "curriculum": self._curriculum_at_start,
            "curriculum_now": self._curriculum.state_dict(),
            "actions": np.array(self._actions),
            "changes": list(self._changes),
            "obs": self._flat_obs(),
            "reward_moments": [
                (dict(vars(layer.return_rms)), layer.discounted_reward)
                for layer in self._reward_normalizers()
            ],
        }

    def skip(self, journal: Mapping[str, Any]) -> None:
        """Give up `journal`'s episode without a step. The next `reset` starts the one after."""
        self._stream, self._episode, self._skipped = journal["stream"], journal["episode"], journal
        for _, *change in journal["changes"]:
            self.set_parameter(*change)
        self._restore_reward_moments(journal)
        self._curriculum.load_state_dict(journal["curriculum"])

    def go_on_after(self, journal: Mapping[str, Any]) -> None:
        """Do the same for a `journal` whose episode has ended."""
        self.skip({**journal, "curriculum": journal["curriculum_now"]})

    def replay(self, journal: Mapping[str, Any]) -> bool:
        """Bring the env to where `journal` ends, and say whether it looks as it did then."""
        changes: dict[int, list[Any]] = {}
        for position, *change in journal["changes"]:
            changes.setdefault(position, []).append(change)

        def change_parameters(position: int) -> None:
            for change in changes.get(position, ()):
                self.set_parameter(*change)

        self._stream, self._episode = journal["stream"], journal["episode"]
        change_parameters(-1)
        self._curriculum.load_state_dict(journal["curriculum"])
        self._start(None)
        for position, action in enumerate(journal["actions"]):
            change_parameters(position)
            self.step(action)
        change_parameters(len(self._actions))
        self._restore_reward_moments(journal)
        return np.array_equal(self._flat_obs(), journal["obs"])

    def _reward_normalizers(self) -> list[NormalizeReward[Any, Any]]:
        """Their moments outlast an episode, so a replay does not bring them back."""
        stacks = getattr(self.env, "task_envs", [self.env])
        return [x for env in stacks for x in layers_of(env) if isinstance(x, NormalizeReward)]

    def _restore_reward_moments(self, journal: Mapping[str, Any]) -> None:
        stored = journal["reward_moments"]
        for layer, (moments, discounted) in zip(self._reward_normalizers(), stored, strict=False):
            vars(layer.return_rms).update(moments)
            layer.discounted_reward = discounted

    def _flat_obs(self) -> np.ndarray:
        return np.array(flatten(self.observation_space, self._obs))

    def _start(self, options: Info | None) -> Reset:
        self._actions, self._skipped = [], None
        self._changes = [(-1, *key, value) for key, value in self._parameters.items()]
        self._curriculum_at_start = self._curriculum.state_dict()
        seed = self._curriculum.begin(
            self._episode, training_episode_seed(self._stream, self._episode)
        )
        self._obs, info = self.env.reset(seed=seed, options=options)
        return self._obs, info

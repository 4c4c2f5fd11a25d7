"""Recorded experience, one episode at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np

from fastwam.errors import InputError

Arrays = dict[str, np.ndarray]
EnvSettings = dict[str, Any]  # {"env": ..., "wrapper": ...}, as in a resolved config

PREVIOUS = "previous_"  # before an action's key, in the state

_UNREAD = {
    "depth": "{} is a depth camera, and is left out.",
    "missing": "The videos or images of {} are missing.",
    "unread": "{} holds images that are not RGB bytes, JPEG or PNG, and is left out.",
}


@dataclass(frozen=True)
class Description:
    """What a data set says about itself.

    Attributes:
        source: Its path.
        fps: Steps a second.
        names: Of each key's dimensions, such as its joints.
        cameras: Each one's kind. Only "colour" is read, and not "depth", "missing" for one that
            has no files, or "unread" for any other image.
        other_columns: Numbers that are read only if `data.state_keys` or `action_keys` asks.
        env_args: robomimic's account of the simulator.
    """

    source: str = "The data"
    fps: float | None = None
    names: dict[str, list[str]] = field(default_factory=dict)
    cameras: dict[str, str] = field(default_factory=dict)
    other_columns: list[str] = field(default_factory=list)
    env_args: dict[str, Any] = field(default_factory=dict)

    def unread_cameras(self) -> str:
        """Return a sentence for each camera that gives no frames."""
        said = [_UNREAD[kind].format(key) for key, kind in self.cameras.items() if kind in _UNREAD]
        return " ".join(said)


@dataclass(frozen=True)
class Episode:
    """T steps. `action[key][t]` was taken in `state[key][t]`, and each array is (T, D).

    Attributes:
        frames: Each camera's (T, H, W, 3) uint8 frames. A reader decodes them at each access.
        reward: (T,), if the data has rewards.
        final_state: The (D,) observation after the last action, if the data has it.
        terminated: Whether the episode ended by itself, and not at a time limit.
        source: The file and the episode in it, for messages.
        number: Its own, in its data set.
        task: The task's name or its instruction, if the data has one.
        is_validation: Whether the data set marks it for validation.
        about: Its data set's description.
        successes: (T,), whether the task was solved after each step, if the data says.
    """

    action: Arrays
    state: Arrays
    frames: Mapping[str, np.ndarray] = field(default_factory=dict)
    reward: np.ndarray | None = None
    final_state: Arrays | None = None
    terminated: bool = False
    source: str = "An episode"
    number: int | None = None
    task: str | None = None
    is_validation: bool = False
    about: Description = field(default_factory=Description)
    successes: np.ndarray | None = None

    @property
    def length(self) -> int:
        return len(next(iter(self.action.values())))

    @property
    def sizes(self) -> dict[str, dict[str, int]]:
        """D, by side and key."""
        sides = {"action": self.action, "state": self.state}
        return {side: {key: x.shape[1] for key, x in sides[side].items()} for side in sides}

    def with_previous_action(self, first: Arrays | None = None) -> "Episode":
        """Add each action key to the state as `previous_<key>`.

        The first step gets `first`, or else its own action.
        """
        first = first or {key: rows[0] for key, rows in self.action.items()}
        added = {PREVIOUS + key: np.vstack([first[key], x]) for key, x in self.action.items()}
        state = self.state | {key: rows[:-1] for key, rows in added.items()}
        final = self.final_state and self.final_state | {k: rows[-1] for k, rows in added.items()}
        return replace(self, state=state, final_state=final)


class LazyFrames(Mapping[str, np.ndarray]):
    """Decodes a camera's frames at each look-up and keeps none, as videos outgrow memory."""

    def __init__(self, sources: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self.sources = sources

    def __getitem__(self, key: str) -> np.ndarray:
        return self.sources[key]()

    def __contains__(self, key: object) -> bool:
        return key in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


@dataclass(frozen=True, repr=False)
class Demonstrations(Sequence[Episode]):
    """Episodes that agree in their keys and sizes.

    Attributes:
        envs: For each data set among them, the settings that `fastwam collect` stored, or None.
    """

    episodes: Sequence[Episode]
    envs: Sequence[EnvSettings | None] = (None,)

    def __post_init__(self) -> None:
        for episode in self.episodes[1:]:
            first = self.episodes[0]
            if episode.sizes != first.sizes:
                raise InputError(
                    f"{episode.source} has the keys and sizes {episode.sizes}, "
                    f"but {first.source} has {first.sizes}."
                )

    @property
    def env(self) -> EnvSettings | None:
        """The settings that all the episodes were recorded under, if known."""
        return self.envs[0] if all(env == self.envs[0] for env in self.envs) else None

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> "Demonstrations": ...

    def __getitem__(self, index: int | slice) -> "Episode | Demonstrations":
        if isinstance(index, slice):
            return replace(self, episodes=self.episodes[index])
        return self.episodes[index]

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        return f"<{len(self)} episodes, {sum(episode.length for episode in self):,} steps>"

"""Recorded experience, one episode at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np

from fastwam.data.video_source import VideoSource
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
        names_tasks: False where its episodes have only its file's name for a task.
    """

    source: str = "The data"
    fps: float | None = None
    names: dict[str, list[str]] = field(default_factory=dict)
    cameras: dict[str, str] = field(default_factory=dict)
    other_columns: list[str] = field(default_factory=list)
    env_args: dict[str, Any] = field(default_factory=dict)
    names_tasks: bool = True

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
        may_be_truncated: Whether `terminated` comes from a flag that a time limit sets too.
        interventions: (T,), whether a person had taken over from a policy, if the data says.
        timestamps: (T,) float64 seconds, if the data has a clock.
        step_tasks: Each step's task, only where that changes within the episode.
        fingerprint: Of the whole recording, which its copies and its parts share.
        problems: What curation found, by the name of the check.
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
    may_be_truncated: bool = False
    timestamps: np.ndarray | None = None
    step_tasks: Sequence[str] | None = None
    fingerprint: str = ""
    problems: Mapping[str, str] = field(default_factory=dict)
    interventions: np.ndarray | None = None

    @property
    def length(self) -> int:
        return len(next(iter(self.action.values())))

    @property
    def sizes(self) -> dict[str, dict[str, int]]:
        """D, by side and key."""
        sides = {"action": self.action, "state": self.state}
        return {side: {key: x.shape[1] for key, x in sides[side].items()} for side in sides}

    def visited_states(self) -> Arrays:
        """Return each key's (T + 1, D) states. Without a final one, the last repeats."""
        final = self.final_state or {key: rows[-1] for key, rows in self.state.items()}
        return {key: np.vstack([rows, final[key]]) for key, rows in self.state.items()}

    def with_problem(self, check: str, text: str) -> "Episode":
        return replace(self, problems={**self.problems, check: text})

    def take(self, steps: np.ndarray) -> "Episode":
        """Return the episode at `steps`, which never go back. Its frames stay on the disk."""
        if np.array_equal(steps, np.arange(self.length)):
            return self
        following = steps[-1] + 1
        is_cut = following < self.length
        return replace(
            self,
            action={key: rows[steps] for key, rows in self.action.items()},
            state={key: rows[steps] for key, rows in self.state.items()},
            frames=LazyFrames({key: self._frames_at(key, steps) for key in self.frames}),
            reward=None if self.reward is None else self.reward[steps],
            final_state=(
                {key: x[following] for key, x in self.state.items()} if is_cut else self.final_state
            ),
            terminated=self.terminated and not is_cut,
            successes=None if self.successes is None else self.successes[steps],
            timestamps=None if self.timestamps is None else self.timestamps[steps],
            interventions=None if self.interventions is None else self.interventions[steps],
            step_tasks=self.step_tasks and [self.step_tasks[step] for step in steps],
        )

    def _frames_at(self, camera: str, steps: np.ndarray) -> Callable[[], np.ndarray]:
        source = self.frames.sources[camera] if isinstance(self.frames, LazyFrames) else None
        if isinstance(source, VideoSource):
            return source.take(steps)
        return lambda: self.frames[camera][steps]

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
        left_out: The episodes that were read, but are not among them.
    """

    episodes: Sequence[Episode]
    envs: Sequence[EnvSettings | None] = (None,)
    left_out: Sequence[Episode] = ()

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

    def without(self, check: str, find_problem: Callable[[Episode], str]) -> "Demonstrations":
        """Leave out each episode for which `find_problem` gives a text."""
        found = [(episode, find_problem(episode)) for episode in self]
        dropped = [episode.with_problem(check, text) for episode, text in found if text]
        kept = [episode for episode, text in found if not text]
        return replace(self, episodes=kept, left_out=[*self.left_out, *dropped])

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

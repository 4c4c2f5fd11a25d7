"""Plays a policy and keeps all that it saw and did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastwam.data.episodes import Arrays, Episode
from fastwam.data.writer import Recording
from fastwam.envs.monitor import EpisodeStats
from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.success import SuccessSignal
from fastwam.errors import FastwamError
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.policies.policy import Predictor
from fastwam.runs.seeds import own_randomness, training_episode_seed


@dataclass
class Recorder:
    """Records episodes on training's seeds, so that evaluation never meets one of them.

    Attributes:
        played: The episodes so far, kept or not.
        successes: Of those, the ones that succeeded at any step. None without a success signal.
    """

    runner: EpisodeRunner
    policy: Predictor
    played: int = 0
    successes: int | None = None

    def record(self, count: int, seed: int, max_failures: int | None) -> Iterator[Recording]:
        """Yield `count` episodes. With `max_failures`, drop failures, up to so many in a row."""
        kept = failures = 0
        while kept < count:
            episode_seed = training_episode_seed(seed, self.played)
            with own_randomness(episode_seed):
                recording = self._play(episode_seed)
            self.played += 1
            if recording.success is not None:
                self.successes = (self.successes or 0) + recording.success
            if recording.success is False and max_failures is not None:
                failures += 1
                if failures >= max_failures:
                    raise FastwamError(
                        f"Gave up after {failures} failures in a row: {self.successes} of "
                        f"{self.played} episodes succeeded on {self.runner.task}, and nothing is "
                        "written. Allow longer episodes, raise max_failures, or pass "
                        "keep_failures=true."
                    )
            else:
                kept, failures = kept + 1, 0
                yield recording

    def _play(self, seed: int) -> Recording:
        steps, stats = list(self.runner.start(self.policy, seed)), EpisodeStats()
        seen = [_copy_parts(obs) for obs in (steps[0].obs, *(step.next_obs for step in steps))]
        actions = [step.actions[0].ravel() for step in steps]
        rewards = [float(step.infos[0].get("env_reward", step.rewards[0])) for step in steps]
        successes = []
        for step in steps:
            stats.add(step.rewards[0], step.infos[0], SuccessSignal())
            successes.append(bool(stats.success_final))
        terminated = steps[-1].dones[0] and not steps[-1].infos[0]["TimeLimit.truncated"]

        parts = {key: np.stack([parts[key] for parts in seen]) for key in seen[0]}
        state = {key: rows for key, rows in parts.items() if rows.ndim == 2}
        episode = Episode(
            action={"action": np.stack(actions)},
            state={key: rows[:-1] for key, rows in state.items()},
            frames={key: frames[:-1] for key, frames in parts.items() if key not in state},
            reward=np.array(rewards, np.float32),
            final_state={key: rows[-1] for key, rows in state.items()},
            terminated=bool(terminated),
            task=self.runner.task,
            successes=None if stats.success_any is None else np.array(successes),
        )
        numbers = [*state.values(), episode.action["action"], np.array(rewards)]
        if not all(np.isfinite(values).all() for values in numbers):
            raise FastwamError(f"The episode with seed {seed} holds a NaN or an infinity.")
        return Recording(episode, seed, stats.success_any)


def _copy_parts(obs: Any) -> Arrays:
    """Copy the one env's observation: of an image its newest frame, of anything else a vector."""
    parts = {}
    for key, value in obs.items() if isinstance(obs, dict) else [(FLAT_KEY, obs)]:
        array = np.array(value[0])
        is_image = array.ndim == 3 and array.dtype == np.uint8 and array.shape[2] % 3 == 0
        parts[key] = array[..., -3:] if is_image else array.ravel()
    return parts

"""Judges a policy without a simulator, by how well it predicts episodes that it has not seen."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Episode
from fastwam.evaluation.callback import crosses
from fastwam.imitation.policy import ChunkPolicy

_MOST_CHUNKS = 2000  # evenly spaced; generating tokens for every step would take minutes
_MOST_PLOTTED = 32


@dataclass(frozen=True)
class HeldOut:
    """Episodes that training has not seen."""

    episodes: Sequence[Episode]

    def errors(self, policy: ChunkPolicy) -> dict[str, dict[str, float]]:
        """Return the mean absolute and the RMS error over whole chunks, in the data's units.

        `repeat_error` is that of holding the action before the chunk for the whole of it.
        """
        stride = math.ceil(sum(episode.length for episode in self.episodes) / _MOST_CHUNKS)
        errors: dict[str, list[np.ndarray]] = {"action_error": [], "repeat_error": []}
        for episode in self.episodes:
            steps = np.arange(1, episode.length, stride)  # the first step has no action before it
            if steps.size:
                truth = _true_chunks(episode, policy)
                errors["action_error"].append(_predict(policy, episode, steps) - truth[steps])
                errors["repeat_error"].append(truth[steps - 1, :1] - truth[steps])
        pooled = {name: np.concatenate(parts, dtype=np.float64) for name, parts in errors.items()}
        return {
            name: {"mean": float(np.abs(error).mean()), "rms": float(np.sqrt((error**2).mean()))}
            for name, error in pooled.items()
        }

    def plot(self, policy: ChunkPolicy, path: Path) -> None:
        """Draw predicted chunks over the first episode's true actions, a panel per dimension."""
        from matplotlib.figure import Figure

        episode, layout = self.episodes[0], policy.codec.layout
        steps = np.arange(0, episode.length, layout.horizon)
        truth, chunks = _true_chunks(episode, policy)[:, 0], _predict(policy, episode, steps)
        names = [f"{key}[{index}]" for key, size in layout.action.items() for index in range(size)]
        shown = np.sort(np.argsort(-truth.std(0), kind="stable")[:_MOST_PLOTTED])
        columns = min(len(shown), 4)
        rows = math.ceil(len(shown) / columns)
        figure = Figure(figsize=(3.4 * columns, 1.7 * rows + 0.8), layout="constrained")
        for place, dimension in enumerate(shown, start=1):
            axes = figure.add_subplot(rows, columns, place)
            (true,) = axes.plot(truth[:, dimension], color="0.3", linewidth=1)
            times = steps + np.arange(layout.horizon)[:, None]
            predicted, *_ = axes.plot(times, chunks[..., dimension].T, color="C1", linewidth=1.2)
            axes.set_title(names[dimension], fontsize=9, parse_math=False)
            axes.tick_params(labelsize=8)
        labels = ["recorded", "predicted chunks"]
        figure.legend([true, predicted], labels, loc="outside upper center", ncols=2, frameon=False)
        figure.supxlabel("Step of a held-out episode", fontsize=10)
        figure.savefig(path)


def _true_chunks(episode: Episode, policy: ChunkPolicy) -> np.ndarray:
    chunks = action_chunks(episode, policy.codec.layout.horizon)
    return np.concatenate([chunks[key] for key in policy.codec.layout.action], -1)


def _predict(policy: ChunkPolicy, episode: Episode, steps: np.ndarray) -> np.ndarray:
    state = {key: rows[steps] for key, rows in episode.state.items()}
    frames = {key: episode.frames[key][steps] for key in policy.codec.layout.cameras}
    return policy.chunks(state, frames, len(steps), deterministic=True)


class HeldOutCallback(BaseCallback):
    """Takes `EvalMetricCallback`'s place, and has the same attributes, where there is no env.

    Args:
        measure: Returns `HeldOut.errors`.
        every: Steps between evaluations, or 0 for none. One more follows the last step.
        on_new_best: Called when the action error is the lowest so far.
        after_evaluation: Called after each.
    """

    def __init__(
        self,
        measure: Callable[[], dict[str, dict[str, float]]],
        every: int,
        on_new_best: Callable[[], None],
        after_evaluation: Callable[[], None],
    ) -> None:
        super().__init__()
        self._measure, self._every = measure, every
        self._on_new_best, self._after_evaluation = on_new_best, after_evaluation
        self.scores: dict[str, float] = {}
        self.metrics: dict[str, dict[str, float]] = {}
        self.solved = False
        self.last_step = -1
        self.best_rank = (False, -math.inf, -math.inf)
        self.seconds = 0.0

    def is_due_within(self, steps: int) -> bool:
        return self._every > 0 and crosses(self.model.num_timesteps, steps, self._every)

    def _on_step(self) -> bool:
        step = self.num_timesteps
        if self._every and step % self._every == 0 and step < self.model._total_timesteps:
            self._evaluate()
        return True

    def _on_training_end(self) -> None:
        if self._every:
            self._evaluate()

    def _evaluate(self) -> None:
        started = time.perf_counter()
        self.metrics, self.last_step = self._measure(), self.num_timesteps
        self.seconds += time.perf_counter() - started
        for name, results in self.metrics.items():
            for kind, value in results.items():
                self.logger.record(f"eval/{name}/{kind}", value)
        if (rank := (False, 0.0, -self.metrics["action_error"]["mean"])) > self.best_rank:
            self.best_rank = rank
            self._on_new_best()
        self._after_evaluation()

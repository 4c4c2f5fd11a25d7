"""Judges a policy without a simulator, by how well it predicts episodes that it has not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.data.frame_cache import with_scaled_frames
from fastwam.data.steps import Steps
from fastwam.data.tasks import task_indices
from fastwam.evaluation.evaluator import EvalResult
from fastwam.evaluation.predictions import plot_predictions
from fastwam.policies.layout import Layout
from fastwam.policies.policy import Policy
from fastwam.runs.seeds import own_randomness

_MOST_CHUNKS = 2000  # evenly spaced; generating tokens for every step would take minutes
_MOST_PLOTTED = 20  # chunks; more would be too short to see
_BATCH = 128
_DRAWS = 4


class HeldOutEvaluator:
    """Episodes that training has not seen, in an `Evaluator`'s place where there is no env."""

    def __init__(self, episodes: Sequence[Episode], layout: Layout) -> None:
        self._episodes, self._layout = episodes, layout
        self._tasks = task_indices(episodes, layout.tasks) if layout.tasks else None

    @cached_property
    def steps(self) -> Steps:
        layout = self._layout
        return Steps(with_scaled_frames(self._episodes, layout.cameras, layout.resolution))

    def is_promising(self) -> bool:
        return False

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: object) -> None:
        pass

    def evaluate(self, policy: Any, step: int, only_if_solved: bool, is_last: bool) -> EvalResult:
        return EvalResult({}, self.errors(policy))

    def errors(self, policy: Policy) -> dict[str, dict[str, float]]:
        """Return errors over whole chunks, in the data's units.

        `action_error` has the `mean` absolute error and the `rms` error of the deterministic
        policy, which is the one that is served.

        Where samples differ, `nearest` is the error of the one that is nearest to each chunk, as a
        geometric mean over the chunks. It then chooses `best/`: a policy that grows surer makes a
        few large misses, which raise `mean` while its success still rises. `crps` is the continuous
        ranked probability score, which is least for the demonstrations' own distribution.

        `repeat_error` is that of holding the action before the chunk for the whole of it.
        """
        rows = np.setdiff1d(self.steps.spaced(_MOST_CHUNKS), self.steps.starts)
        truth = self.true_chunks(rows)
        errors = {
            "action_error": self.predict(policy, rows, True) - truth,
            "repeat_error": self.true_chunks(rows - 1)[:, :1] - truth,
        }
        measures = {
            name: {"mean": float(np.abs(error).mean()), "rms": float(np.sqrt((error**2).mean()))}
            for name, error in errors.items()
        }
        with own_randomness(0):
            draws = np.stack([self.predict(policy, rows, False) for _ in range(_DRAWS)])
        if spread := np.mean([np.abs(x - draws[:i]).mean() for i, x in enumerate(draws) if i]):
            misses = np.abs(draws - truth).mean((2, 3))
            measures["action_error"]["nearest"] = _geometric_mean(misses.min(0))
            measures["action_error"]["crps"] = float(misses.mean() - spread / 2)
        return measures

    def plot(self, policy: Policy, path: Path) -> None:
        """Draw predicted chunks over the true actions of the first episode, or of its start."""
        horizon = self._layout.horizon
        shown = np.arange(min(self.steps.episodes[0].length, _MOST_PLOTTED * max(horizon, 10)))
        chunks = self.predict(policy, shown[::horizon], True)
        plot_predictions(self.true_chunks(shown)[:, 0], chunks, policy.spec).savefig(path)

    def true_chunks(self, rows: np.ndarray) -> np.ndarray:
        chunks = self.steps.chunks(rows, self._layout.horizon)
        return np.concatenate([chunks[key] for key in self._layout.action], -1, dtype=np.float64)

    def predict(
        self,
        policy: Policy,
        rows: np.ndarray,
        deterministic: bool,
        frames_from: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return the chunks at some steps. `frames_from` gives a camera other steps' frames."""
        layout = self._layout
        chunks = np.empty((len(rows), layout.horizon, sum(layout.action.values())))
        for task, places in self._batches(rows):
            seen = self.steps.observations(rows[places], layout.history, layout.cameras)
            for camera, others in (frames_from or {}).items():
                seen |= self.steps.frames(others[places], layout.history, [camera])
            seen = {key: x if layout.history > 1 else x[:, 0] for key, x in seen.items()}
            chunks[places] = replace(policy, task=task).chunks(seen, deterministic)
        return chunks

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[int | None, np.ndarray]]:
        """Yield places in `rows` that share a task."""
        tasks = 0 * rows if self._tasks is None else self._tasks[self.steps.owners(rows)]
        for task in np.unique(tasks):
            places = np.flatnonzero(tasks == task)
            for batch in np.split(places, range(_BATCH, len(places), _BATCH)):
                yield None if self._tasks is None else int(task), batch


def _geometric_mean(errors: np.ndarray) -> float:
    """A floor keeps a few exact predictions, as of a robot at rest, from deciding it."""
    floor = errors.mean() / 100
    return float(np.exp(np.log(errors.clip(min=floor)).mean())) if floor else 0.0

"""Judges a policy without a simulator, by how well it predicts episodes that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Episode
from fastwam.evaluation.evaluator import Verdict
from fastwam.policies.actors import ChunkActor
from fastwam.policies.codec import Layout
from fastwam.policies.policy import Policy

_MOST_CHUNKS = 2000  # evenly spaced; generating tokens for every step would take minutes
_MOST_PLOTTED = 32


@dataclass(frozen=True)
class HeldOut:
    """Episodes that training has not seen, in an `Evaluator`'s place where there is no env."""

    episodes: Sequence[Episode]

    def is_promising(self, training_successes: object) -> bool:
        return False

    def evaluate(self, policy: Policy, step: int, only_if_solved: bool) -> Verdict:
        return Verdict({}, self.errors(policy))

    def errors(self, policy: Policy) -> dict[str, dict[str, float]]:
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

    def plot(self, policy: Policy, path: Path) -> None:
        """Draw predicted chunks over the first episode's true actions, a panel per dimension."""
        from matplotlib.figure import Figure

        episode, layout = self.episodes[0], _layout(policy)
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


def _layout(policy: Policy) -> Layout:
    assert isinstance(policy.actor, ChunkActor)
    return policy.actor.codec.layout


def _true_chunks(episode: Episode, policy: Policy) -> np.ndarray:
    chunks = action_chunks(episode, _layout(policy).horizon)
    return np.concatenate([chunks[key] for key in _layout(policy).action], -1)


def _predict(policy: Policy, episode: Episode, steps: np.ndarray) -> np.ndarray:
    rows = {**episode.state, **{key: episode.frames[key] for key in policy.spec.cameras}}
    return policy.chunks({key: x[steps] for key, x in rows.items()})

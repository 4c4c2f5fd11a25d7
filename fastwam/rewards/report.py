"""How well a reward follows progress on videos that it was not fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from torch import nn

from fastwam.rewards.models import score_frames
from fastwam.rewards.views import split_views

_STRIP = 10  # frames


@dataclass(frozen=True)
class HeldOutRewards:
    """Held-out videos, and the reward of each of their frames."""

    names: list[str]
    clips: list[np.ndarray]
    curves: list[np.ndarray]

    @classmethod
    def score(cls, model: nn.Module, names: list[str], clips: list[np.ndarray]) -> "HeldOutRewards":
        return cls(names, clips, [score_frames(model, clip) for clip in clips])

    def summary(self) -> dict[str, Any]:
        """A reward that never changes follows nothing, so its correlation counts as 0."""
        correlations = [
            float(spearmanr(np.arange(len(curve)), curve).statistic) if np.ptp(curve) else 0.0
            for curve in self.curves
        ]
        return {
            "held_out": len(self.curves),
            "rank_correlation": float(np.mean(correlations)),
            "first_reward": float(np.mean([curve[0] for curve in self.curves])),
            "last_reward": float(np.mean([curve[-1] for curve in self.curves])),
            "rising": int(sum(curve[-1] > curve[0] for curve in self.curves)),
            "videos": [
                {"name": name, "rank_correlation": correlation}
                for name, correlation in zip(self.names, correlations, strict=True)
            ],
        }

    def plot(self) -> Figure:
        """Draw every curve, under frames of the first video."""
        views = len(split_views(self.clips[0]))
        figure = Figure(figsize=(10, 3.4 + views), layout="constrained")
        strip, axes = figure.subplots(2, sharex=True, height_ratios=(views, 3))
        clip, shares = self.clips[0], np.linspace(0, 1, _STRIP)
        shown = np.round(shares * (len(clip) - 1)).astype(int)
        margin = shares[1] / 2
        strip.imshow(
            np.hstack(list(np.concatenate(split_views(clip[shown]), 1))),
            extent=(-margin, 1 + margin, 0, 1),
            aspect="auto",
        )
        strip.set_title(self.names[0], fontsize=10, parse_math=False)
        strip.set_axis_off()
        for curve in self.curves[1:]:
            axes.plot(np.linspace(0, 1, len(curve)), curve, color="0.75", linewidth=0.8)
        times = np.linspace(0, 1, len(clip))
        axes.plot(times, self.curves[0], "o-", color="#0072B2", markevery=shown.tolist())
        axes.set(xlabel="Share of each held-out video", ylabel="Learned reward")
        axes.spines[["top", "right"]].set_visible(False)
        return figure

"""The figure of predicted chunks over a held-out episode."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fastwam.policies.spec import Spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 40
_COLUMNS = 4


def plot_predictions(truth: np.ndarray, chunks: np.ndarray, spec: Spec) -> "Figure":
    """Draw back-to-back (N, H, A) chunks over (T, A) actions, with a panel for each joint."""
    from matplotlib.figure import Figure

    shown = np.sort(np.argsort(-truth.std(0), kind="stable")[:_MOST_PANELS])
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    size = (max(3.6 * columns, 6), max(1.6 * rows, 2.4) + 0.8)
    figure = Figure(figsize=size, layout="constrained")
    times = np.arange(chunks[..., 0].size).reshape(chunks.shape[:2]) / (spec.rate or 1)
    for place, joint in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, place)
        (true,) = axes.plot(times.ravel()[: len(truth)], truth[:, joint], color="0.3", linewidth=1)
        style = {"color": "C1", "linewidth": 1.2, "marker": ".", "markevery": [0], "markersize": 4}
        predicted, *_ = axes.plot(times.T, chunks[..., joint].T, **style)  # type: ignore[arg-type]
        axes.set_title(spec.joints[joint], fontsize=10, parse_math=False)
        axes.ticklabel_format(useOffset=False)
        axes.tick_params(labelsize=8)
        if place > len(shown) - columns:
            axes.set_xlabel("Time (s)" if spec.rate else "Step", fontsize=9)
    labels = ["held-out episode", "predicted chunks, each from its dot"]
    figure.legend([true, predicted], labels, loc="outside upper center", ncols=2, frameon=False)
    if len(shown) < truth.shape[1]:
        figure.supxlabel(f"The {len(shown)} of {truth.shape[1]} joints that move most", fontsize=10)
    return figure

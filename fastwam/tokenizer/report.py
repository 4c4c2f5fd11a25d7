"""What a round trip through the tokens does to held-out chunks, as numbers and as a figure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_EXAMPLES = 4


@dataclass(frozen=True)
class RoundTrip:
    """`original` and `decoded` hold (B, T, D) for each key, in the data's own units."""

    original: dict[str, np.ndarray]
    decoded: dict[str, np.ndarray]
    token_counts: np.ndarray
    normalised_rmse: float
    episodes: int
    vocab_size: int
    clipped: int

    @cached_property
    def errors(self) -> dict[str, dict[str, np.ndarray]]:
        """For each key, the (D,) `rmse` and `max_error`, and the data's `range` to set them by."""
        errors = {}
        for key, original in self.original.items():
            error = np.abs(self.decoded[key] - original)
            errors[key] = {
                "rmse": np.sqrt(np.mean(error**2, axis=(0, 1))),
                "max_error": error.max(axis=(0, 1)),
                "range": np.ptp(original, axis=(0, 1)),
            }
        return errors

    def summary(self) -> dict[str, Any]:
        return {
            "held_out_episodes": self.episodes,
            "chunks": len(self.token_counts),
            "vocab_size": self.vocab_size,
            "tokens_per_chunk": float(self.token_counts.mean()),
            "max_tokens": int(self.token_counts.max()),
            "normalised_rmse": self.normalised_rmse,
            "clipped": self.clipped,
            "errors": {
                key: {name: values.tolist() for name, values in measures.items()}
                for key, measures in self.errors.items()
            },
        }

    def table(self) -> str:
        lines = []
        for key, measures in self.errors.items():
            lines.append(f"Round-trip error of {key}, in the data's units")
            lines.append(" dim" + "".join(f"{name:>12}" for name in measures))
            for index, row in enumerate(zip(*measures.values(), strict=True)):
                lines.append(f"{index:4}" + "".join(f"{value:12.3g}" for value in row))
            lines.append("")
        counts = self.token_counts
        values = sum(chunks[0].size for chunks in self.original.values())
        lines += [
            f"Held out          {len(counts):,} chunks of {values} values",
            f"Tokens per chunk  {counts.mean():.1f} on average, {counts.max()} at most",
            f"Vocabulary        {self.vocab_size:,} tokens",
            f"Normalised RMSE   {self.normalised_rmse:.4f}",
            f"Clipped           {self.clipped:,} coefficients",
        ]
        return "\n".join(lines)

    def plot(self) -> Figure:
        """Draw the token counts, each dimension's error, and the chunks that fare worst."""
        names = [f"{key}[{i}]" for key, x in self.original.items() for i in range(x.shape[-1])]
        original = np.concatenate(list(self.original.values()), axis=-1)
        decoded = np.concatenate([self.decoded[key] for key in self.original], axis=-1)
        rmse = np.concatenate([measures["rmse"] for measures in self.errors.values()])

        figure = Figure(figsize=(12, 7), dpi=110, layout="constrained")
        top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
        counts, bars = top.subplots(1, 2, width_ratios=(1, 3))
        self._draw_counts(counts)
        bars.bar(names, rmse)
        bars.set(title="Round-trip error by dimension", ylabel="RMSE, in the data's units")
        bars.tick_params("x", labelrotation=90, labelsize=8)
        bars.margins(x=0.01)

        bottom.suptitle("The worst chunk of the dimensions with the largest errors")
        worst = np.argsort(-rmse)[:_EXAMPLES]
        panels = bottom.subplots(1, len(worst), squeeze=False)[0]
        for axes, dim in zip(panels, worst, strict=True):
            chunk = np.square(decoded[..., dim] - original[..., dim]).sum(axis=1).argmax()
            axes.plot(original[chunk, :, dim], ".-", color="0.3", label="recorded")
            axes.plot(decoded[chunk, :, dim], color="C1", label="decoded")
            axes.set(title=names[dim], xlabel="Step in the chunk")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panels[0].legend()
        return figure

    def _draw_counts(self, axes: Axes) -> None:
        low, high = self.token_counts.min(), self.token_counts.max()
        width = (high - low) // 30 + 1  # whole numbers, so that every bin spans as many counts
        axes.hist(self.token_counts, np.arange(low - 0.5, high + width, width).tolist())
        axes.set(xlabel="Tokens", ylabel="Held-out chunks")
        axes.set_title(f"{self.token_counts.mean():.1f} tokens per chunk")

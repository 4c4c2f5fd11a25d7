"""Statistics as a table that flags the dimensions on which normalising goes wrong."""

from collections.abc import Mapping

from torch import Tensor

from fastwam.data.normalizer import CLAMP, SingleFieldLinearNormalizer
from fastwam.data.stats import MEASURES, SIDES, Stats

_COLUMNS = ("min", "q01", "mean", "q99", "max", "std")


def stats_table(stats: Stats) -> str:
    """Return plain text: for each key, a line per dimension."""
    blocks = []
    for side in SIDES:
        for key, entries in stats[side].items():
            measures = {name: entries[f"global_{name}"] for name in MEASURES}
            flags = _flags(measures)
            counts = [f"{flags.count(flag)} {flag}" for flag in sorted(set(flags) - {""})]
            lines = [
                ", ".join([f"{side} {key}: {len(flags)} dimensions", *counts]),
                " dim" + "".join(f"{name:>11}" for name in _COLUMNS),
            ]
            for index, flag in enumerate(flags):
                cells = "".join(f"{float(measures[name][index]):11.4g}" for name in _COLUMNS)
                lines.append(f"{index:4}{cells}  {flag}".rstrip())
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _flags(measures: Mapping[str, Tensor]) -> list[str]:
    by_range = SingleFieldLinearNormalizer(measures, "min/max")
    # An outlier would reach the clamp if the quantiles went to -1 and 1.
    centre, radius = (
        (measures["q99"] + measures["q01"]) / 2,
        (measures["q99"] - measures["q01"]) / 2,
    )
    reach = (measures["max"] - centre).maximum(centre - measures["min"])
    flags = ["with outliers" if is_far else "" for is_far in reach > CLAMP * radius]
    for index in by_range.nearly_constant:
        flags[index] = "nearly constant"
    for index in by_range.constant:
        flags[index] = "constant"
    return flags

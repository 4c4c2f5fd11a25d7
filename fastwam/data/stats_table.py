"""Statistics as a table that flags the dimensions on which normalising goes wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence

from torch import Tensor

from fastwam.data.episodes import Episode
from fastwam.data.normalizer import CLAMP, SingleFieldLinearNormalizer
from fastwam.data.stats import MEASURES, SIDES, Stats

_COLUMNS = ("min", "q01", "mean", "q99", "max", "std")
_MOST_TASKS = 20


def describe_sets(episodes: Sequence[Episode]) -> str:
    """Return what each data set says about itself."""
    lines = []
    for source, about in {episode.about.source: episode.about for episode in episodes}.items():
        own = [episode for episode in episodes if episode.about.source == source]
        rate = f"{about.fps:g} frames a second" if about.fps else "no stated frame rate"
        lines.append(f"{source}: {len(own):,} episodes, {rate}")
        tasks = Counter(episode.task for episode in own if episode.task)
        lines += [f"  Task: {t!r} ({n:,} episodes)" for t, n in tasks.most_common(_MOST_TASKS)]
        facts = {
            "Further tasks: ": str(max(len(tasks) - _MOST_TASKS, 0) or ""),
            "Episodes for validation: ": str(sum(episode.is_validation for episode in own) or ""),
            "Colour cameras: ": ", ".join(k for k, x in about.cameras.items() if x == "colour"),
            "": about.unread_cameras(),
            "Other columns, which data.state_keys can add: ": ", ".join(about.other_columns),
        }
        lines += [f"  {label}{text}" for label, text in facts.items() if text]
    return "\n".join(map(_printable, lines))


def stats_table(stats: Stats, names: Mapping[str, Sequence[str]] | None = None) -> str:
    """Return plain text: for each key, a line per dimension, with its name if it has one."""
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
            labels = [f"{_printable(name)}  " for name in (names or {}).get(key, ())]
            labels = labels if len(labels) == len(flags) else [""] * len(flags)
            width = max(map(len, labels))
            for index, flag in enumerate(flags):
                cells = "".join(f"{float(measures[name][index]):11.4g}" for name in _COLUMNS)
                lines.append(f"{index:4}{cells}  {labels[index].ljust(width)}{flag}".rstrip())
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


def _printable(text: str) -> str:
    """Keep a file's text from steering the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

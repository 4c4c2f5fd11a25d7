"""Fits statistics that were computed elsewhere to a data set, and checks them against it."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from fastwam.data.chunks import chunk_positions, pool
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.stats import MEASURES, SIDES, Stats, compute_stats
from fastwam.data.transforms import Transform
from fastwam.errors import InputError

log = logging.getLogger(__name__)

Field = dict[str, torch.Tensor]

# For each range: the share of a dimension's values that belongs outside, and the most that passes.
_RANGES = {("q01", "q99"): (0.02, 0.05), ("min", "max"): (0.0, 0.01)}
_RANGE_SLACK = 1e-3  # of the range; openpi reads its quantiles off a histogram
_LARGEST_SHIFT = 0.5  # of the mean, in deviations
_LARGEST_RATIO = 2.0  # between deviations
_NEGLIGIBLE = 1e-4
_OTHER_UNITS = 10.0  # the ratio of spreads, or the shift in spreads, of most dimensions
_SIDE_PREFIX = re.compile(r"^(observation\.state|observation|state|actions?)(\.|$)")


def adopt_stats(
    stats: Stats,
    source: str,
    episodes: Sequence[Episode],
    horizon: int,
    transforms: Sequence[Transform] = (),
) -> Stats:
    """Return `stats` under the data's keys and sizes, or refuse those of other units.

    Statistics that are a little off, as quantiles averaged over episodes are, still normalise.
    """
    positions = horizon if transforms else 1  # those that the global entries cover
    actual = compute_stats(episodes, positions, transforms)
    adopted = dict(stats)
    for side in SIDES:
        adopted[side] = {}
        for key, name in _pair_keys(source, side, list(actual[side]), list(stats[side])).items():
            where = f"{source}: {side} {name}"
            field = _fit_size(where, stats[side][name], len(actual[side][key]["global_mean"]))
            adopted[side][key] = _fit_horizon(where, field, horizon if side == "action" else 1)

    parts: dict[str, Iterable[Arrays]] = {
        "state": [pool([episode.state for episode in episodes])],
        "action": chunk_positions(episodes, positions, transforms),
    }
    for side in SIDES:
        outside = _shares_outside(adopted[side], parts[side])
        for key, field in adopted[side].items():
            _require_same_units(f"{source} does not fit the data's {key}", field, actual[side][key])
            faults = [*_range_faults(outside[key]), *_moment_faults(field, actual[side][key])]
            if faults:
                log.warning(
                    "%s does not fit the data's %s: %s. `fastwam stats` computes exact statistics.",
                    *(source, key, "; ".join(faults)),
                )
    return adopted


def _require_same_units(problem: str, field: Field, actual: Field) -> None:
    def ends(entries: Field) -> torch.Tensor:
        if "global_mean" in field and "global_std" in field:
            return entries["global_mean"] + torch.tensor([[-1], [1]]) * entries["global_std"]
        names = next(x for x in _RANGES if f"global_{x[0]}" in field and f"global_{x[1]}" in field)
        return torch.stack([entries[f"global_{name}"] for name in names])

    if not any(
        {f"global_{x}" for x in pair} <= field.keys() for pair in (*_RANGES, ("mean", "std"))
    ):
        return
    both = torch.stack([ends(field), ends(actual)])  # (source, end, D)
    narrow, wide = (both[:, 1] - both[:, 0]).aminmax(dim=0)
    shift = (both[0] - both[1]).mean(0).abs()
    is_far = ((wide > _OTHER_UNITS * narrow) | (shift > _OTHER_UNITS * wide))[narrow > _NEGLIGIBLE]
    if 2 * is_far.sum() > len(is_far):
        raise InputError(
            f"{problem}: in most dimensions, they differ by over {_OTHER_UNITS:g} times. They may "
            "be in other units, or from another robot. Leave out normalizer.stats to compute them."
        )


def _pair_keys(source: str, side: str, wanted: list[str], offered: list[str]) -> dict[str, str]:
    if len(wanted) == len(offered) == 1:
        return {wanted[0]: offered[0]}  # one array each: their names do not matter
    # FastWAM stores `observation.state.arm` as `arm`, and `observation.state` as `default`.
    short = {key: _SIDE_PREFIX.sub("", key) or "default" for key in wanted}
    pairs = {key: key if key in offered else short[key] for key in wanted}
    if not set(pairs.values()) <= set(offered) or len(set(pairs.values())) < len(wanted):
        raise InputError(
            f"The data has the {side} keys {wanted}, but {source} has {offered}. "
            f"Choose among the data's with data.{side}_keys."
        )
    return pairs


def _fit_size(where: str, field: Field, size: int) -> Field:
    """Drop the zeros with which openpi pads every robot to one size."""
    found = next(iter(field.values())).shape[-1]
    if found < size or any(entry[..., size:].any() for entry in field.values()):
        raise InputError(f"{where} has {found} dimensions, but the data has {size}.")
    return {name: entry[..., :size] for name, entry in field.items()}


def _fit_horizon(where: str, field: Field, horizon: int) -> Field:
    """Give each measure `horizon` stepwise rows. Without enough, the global entry serves all."""
    rows = min((len(entry) for entry in field.values() if entry.ndim == 2), default=0)
    if 0 < rows < horizon:
        log.warning(
            "%s covers chunks of %d, but data.horizon is %d. Its global entries serve every step.",
            *(where, rows, horizon),
        )
    fitted = {name: entry for name, entry in field.items() if entry.ndim == 1}
    for name in MEASURES:
        if rows >= horizon and f"stepwise_{name}" in field:
            fitted[f"stepwise_{name}"] = field[f"stepwise_{name}"][:horizon]
        elif f"global_{name}" in field:
            fitted[f"stepwise_{name}"] = field[f"global_{name}"].repeat(horizon, 1)
    return fitted


def _shares_outside(
    fields: dict[str, Field], parts: Iterable[Arrays]
) -> dict[str, dict[tuple[str, str], list[np.ndarray]]]:
    """Return, by key and range, each part's (D,) share of values outside that range."""
    shares: dict[str, dict[tuple[str, str], list[np.ndarray]]] = {key: {} for key in fields}
    for part in parts:
        for key, field in fields.items():
            for names in _RANGES:
                if all(f"global_{name}" in field for name in names):
                    low, high = (field[f"global_{name}"].numpy() for name in names)
                    slack = _RANGE_SLACK * (high - low) + _NEGLIGIBLE
                    is_outside = (part[key] < low - slack) | (part[key] > high + slack)
                    shares[key].setdefault(names, []).append(is_outside.mean(axis=0))
    return shares


def _range_faults(outside: dict[tuple[str, str], list[np.ndarray]]) -> Iterator[str]:
    for (low, high), parts in outside.items():
        share = np.mean(parts, axis=0)
        expected, allowed = _RANGES[low, high]
        if share.max() > allowed:
            yield (
                f"up to {share.max():.0%} of the values, not {expected:.0%}, lie outside "
                f"{low} to {high} in dimensions {np.flatnonzero(share > allowed).tolist()}"
            )


def _moment_faults(field: Field, actual: Field) -> Iterator[str]:
    if "global_mean" in field and "global_std" in field:
        stds = torch.stack([field["global_std"], actual["global_std"]])
        narrow, wide = stds.aminmax(dim=0)
        shift = (field["global_mean"] - actual["global_mean"]).abs()
        faults = {
            "the mean is off by over half a deviation": shift - _LARGEST_SHIFT * wide,
            "the deviation is off by over a factor of 2": wide - _LARGEST_RATIO * narrow,
        }
        for text, excess in faults.items():
            if dimensions := np.flatnonzero(excess.numpy() > _NEGLIGIBLE).tolist():
                yield f"{text} in dimensions {dimensions}"

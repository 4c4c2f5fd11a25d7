"""Widens statistics that came from elsewhere, so that the normalizer clamps none of the data."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from fastwam.config.settings import TrainSettings
from fastwam.data.chunks import pool
from fastwam.data.episodes import Episode
from fastwam.data.normalizer import CLAMP
from fastwam.data.stats import SCOPES, Stats
from fastwam.policies.preprocessor import Preprocessor
from fastwam.training.data import data_stats

log = logging.getLogger(__name__)

_MOST_CLAMPED = 0.05  # of a state dimension's values


def covering_stats(
    preprocessor: Preprocessor, episodes: Sequence[Episode], settings: TrainSettings
) -> Stats | None:
    """Return the statistics, changed only in the dimensions that they would clamp.

    A policy can never give a clamped action, and cannot tell clamped states apart.
    """
    layout, normalizer = preprocessor.layout, settings.normalizer
    if layout.mode is None or preprocessor.stats is None or settings.data.allows("clamping"):
        return preprocessor.stats
    own = data_stats(settings.data, episodes, normalizer.cache_dir, normalizer.strict_cache)
    stats = deepcopy(preprocessor.stats)
    clamped = {
        "action": _clamped_actions(preprocessor, own),
        "state": _clamped_states(preprocessor, episodes),
    }
    if settings.init is None and not normalizer.cover_actions:
        clamped["action"] = {}  # the user has asked for the clamp
    for side, masks in clamped.items():
        for key in masks.keys() & stats[side].keys():
            widened = _widened(stats[side][key], own[side][key], masks[key])
            if any(not x.equal(stats[side][key].get(name, x + 1)) for name, x in widened.items()):
                log.info("Widening the normalizer for %s in dimensions %s.", key, _list(masks[key]))
            stats[side][key] |= widened

    for key, mask in _clamped_actions(Preprocessor(layout, stats), own).items():
        if key in clamped["action"]:
            settings.data.refuse(
                "clamping",
                f"The normalizer ({layout.mode}) clamps {key} in dimensions {_list(mask)}, so the "
                "policy could never give some of the data's actions. normalizer=zscore avoids "
                "that, in a run without init= or tokenizer.path.",
            )
    return stats


def _clamped_actions(preprocessor: Preprocessor, own: Stats) -> dict[str, Tensor]:
    layout = preprocessor.layout
    limit = torch.full((layout.horizon, sum(layout.transformed.values())), CLAMP)
    lows, highs = preprocessor.denormalize(-limit), preprocessor.denormalize(limit)
    masks = {
        key: ((lows[key] > entries["stepwise_min"]) | (highs[key] < entries["stepwise_max"])).any(0)
        for key, entries in own["action"].items()
    }
    return {key: mask for key, mask in masks.items() if mask.any()}


def _clamped_states(preprocessor: Preprocessor, episodes: Sequence[Episode]) -> dict[str, Tensor]:
    if not (sizes := preprocessor.layout.state):
        return {}
    plain = Preprocessor(
        replace(preprocessor.layout, angles=[], state_dims=sum(sizes.values())), preprocessor.stats
    )
    states = {key: torch.tensor(x) for key, x in pool([e.state for e in episodes]).items()}
    shares = (plain.normalize_state(states).abs() >= CLAMP).float().mean(0)
    masks = zip(sizes, (shares > _MOST_CLAMPED).split(list(sizes.values())), strict=True)
    return {key: mask for key, mask in masks if mask.any()}


def _widened(old: dict[str, Tensor], new: dict[str, Tensor], mask: Tensor) -> dict[str, Tensor]:
    """Keep the centre that the network knows, and let each spread cover the new data too."""
    widened = {}
    for scope in SCOPES:
        for name, wider in {"min": min, "q01": min, "max": max, "q99": max, "std": max}.items():
            key = f"{scope}_{name}"
            if key not in old and name not in ("min", "max"):
                continue
            ours = new[key]
            if name == "std":
                ours = ours.hypot(new[f"{scope}_mean"] - old[f"{scope}_mean"])
            theirs = old.get(key, ours)
            ends = theirs.minimum(ours) if wider is min else theirs.maximum(ours)
            widened[key] = torch.where(mask, ends, theirs)
    return widened


def _list(mask: Tensor) -> list[int]:
    return [int(index) for index in mask.nonzero()]

"""Brings a data set into the joint order of another, and refuses other rates, joints and units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastwam.data.chunks import pool
from fastwam.data.episodes import PREVIOUS, Arrays, Episode

Refuse = Callable[[str, str], None]  # takes a check's name and a problem, and may let that pass

_OTHER_RATE = 1.02  # times; 29.97 and 30 frames a second are one rate
_OTHER_UNITS = 10  # times
_UNIT_FACTORS = np.array([180 / np.pi, 100, 1000])  # to degrees, centimetres and millimetres
_STILL = 1e-3  # a joint that moves less says nothing of its units


@dataclass(frozen=True)
class Conventions:
    """How a data set, or a policy that was trained on one, describes its robot.

    Attributes:
        rate: Steps a second.
        names: Of each key's joints.
        ranges: Each key's least and greatest values, (2, D).
    """

    source: str
    rate: float | None
    names: Mapping[str, list[str]]
    ranges: Arrays

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Conventions":
        about, arrays = episodes[0].about, pool([e.state | e.action for e in episodes])
        ranges = {key: np.stack([rows.min(0), rows.max(0)]) for key, rows in arrays.items()}
        return cls(about.source, about.fps, about.names, ranges)


def pooled(sets: Sequence[Sequence[Episode]], refuse: Refuse) -> list[list[Episode]]:
    """Make each set conform to every earlier one, as the first may name no joints and no rate."""
    done, conventions = [list(sets[0])], []
    for episodes in sets[1:]:
        conventions.append(Conventions.of(done[-1]))
        for earlier in conventions:
            episodes = conformed(episodes, earlier, refuse)
        done.append(list(episodes))
    return done


def conformed(episodes: Sequence[Episode], to: Conventions, refuse: Refuse) -> list[Episode]:
    """Return one data set's episodes with their joints in the order of `to`."""
    about = episodes[0].about
    pair = f"{to.source} and {about.source}"
    compare_rates(pair, to.rate, about.fps, refuse)
    orders = {}
    for key in episodes[0].state | episodes[0].action:
        wanted, own = to.names.get(key), about.names.get(key)
        if not wanted or not own or wanted == own:
            continue
        if sorted(set(wanted)) == sorted(own):
            orders[key] = [own.index(name) for name in wanted]
        else:
            problem = f"{pair} have other joints in {key}: {wanted} and {own}."
            refuse("joint_names", problem)
    names = {**about.names, **{key: to.names[key] for key in orders}}
    ordered = [
        replace(_reordered(e, orders), about=replace(e.about, names=names)) for e in episodes
    ]
    for key, ranges in Conventions.of(ordered).ranges.items():
        if key in to.ranges:
            _compare_units(pair, key, np.stack([to.ranges[key], ranges]), refuse)
    return ordered


def compare_rates(pair: str, first: float | None, second: float | None, refuse: Refuse) -> None:
    if first and second and max(first, second) > _OTHER_RATE * min(first, second):
        rates = f"{pair} have rates of {first:g} and {second:g} steps a second"
        refuse("rates", f"{rates}, so one action would last another time in each.")


def _reordered(episode: Episode, orders: Mapping[str, list[int]]) -> Episode:
    orders = {**orders, **{PREVIOUS + key: order for key, order in orders.items()}}

    def reorder(arrays: Arrays) -> Arrays:
        return {key: x[..., orders[key]] if key in orders else x for key, x in arrays.items()}

    final = episode.final_state and reorder(episode.final_state)
    action, state = reorder(episode.action), reorder(episode.state)
    return replace(episode, action=action, state=state, final_state=final)


def _compare_units(pair: str, key: str, both: np.ndarray, refuse: Refuse) -> None:
    """Other units scale both how far a joint moves and how large its values are.

    One joint may also just move less in one set, so alone it must differ by a unit's own factor.
    """
    spans, sizes = both[:, 1] - both[:, 0], np.abs(both).max(1)
    moves = spans.min(0) > _STILL
    ratios = np.stack([x.max(0) / x.min(0).clip(min=_STILL) for x in (spans, sizes)])
    is_scaled = moves & (ratios > _OTHER_UNITS).all(0)
    by_factor = np.isclose(ratios[..., None], _UNIT_FACTORS, rtol=0.25).all(0).any(-1)
    if 2 * is_scaled.sum() > moves.sum() or (is_scaled & by_factor).any():
        dimensions = np.flatnonzero(is_scaled).tolist()
        first, second = ("{:.3g} to {:.3g}".format(*each) for each in both[..., dimensions[0]])
        refuse(
            "units",
            f"{pair} seem to have {key} in other units, in dimensions {dimensions}. Dimension "
            f"{dimensions[0]} runs from {first} in the first, and from {second} in the second.",
        )

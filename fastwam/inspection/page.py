"""Writes what inspection has found as a page that opens from disk, and as a table."""

import csv
import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fastwam.inspection.findings import Inspected, Severity
from fastwam.inspection.motion import joints
from fastwam.reports.sheets import as_cell
from fastwam.reports.text import printable

_MOST_POINTS = 100  # of a curve
_COLUMNS, _WIDTH, _HEIGHT = 4, 200, 56  # of the panels in an episode's figure
_MOST_PANELS = 64


class _Panel(NamedTuple):
    name: str
    x: int
    y: int
    curves: dict[str, str]  # SVG points, by side


def exclusion(inspected: Sequence[Inspected], already: Sequence[object]) -> str:
    """Return the override that leaves out what training would otherwise learn from, if anything."""
    labels = [own.label for own in inspected if own.severity is Severity.EXCLUDE]
    quoted = (x if x.isdecimal() else repr(x) for x in (*map(str, already), *labels))
    return shlex.quote(f"data.exclude=[{','.join(quoted)}]") if labels else ""


def write_table(inspected: Sequence[Inspected], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "data", "task", "steps", "problems", "notes", "exclude"])
        for own in inspected:
            episode, texts = own.episode, (" ".join(own.problems), " ".join(own.notes))
            names = (
                own.label.rpartition(":")[0] or Path(episode.about.source).name,
                episode.task or "",
            )
            excludes = own.severity is Severity.EXCLUDE
            row = (episode.number, *names, episode.length, *texts, excludes)
            writer.writerow(as_cell(printable(x)) if isinstance(x, str) else x for x in row)


def write_page(inspected: Sequence[Inspected], title: str, exclude: str, folder: Path) -> None:
    templates = Environment(
        loader=PackageLoader("fastwam.inspection", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    (folder / "curves").mkdir()
    figure, ranges = templates.get_template("curves.svg.jinja"), _ranges(inspected)
    for number, own in enumerate(inspected):
        panels = _panels(own, ranges)
        size = (_COLUMNS * _WIDTH, math.ceil(len(panels) / _COLUMNS) * _HEIGHT)
        (folder / f"curves/{number}.svg").write_text(
            figure.render(panels=panels, size=size), "utf-8"
        )
    worst_first = sorted(enumerate(inspected), key=lambda x: (-x[1].severity, -len(x[1].problems)))
    page = templates.get_template("index.html.jinja")
    text = page.render(episodes=worst_first, title=title, exclude=exclude, size=size)
    (folder / "index.html").write_text(text, "utf-8")


def _curves(own: Inspected) -> dict[str, dict[str, np.ndarray]]:
    """Return each joint's values by side. A command and a position of one name share a panel."""
    curves: dict[str, dict[str, np.ndarray]] = {}
    for side in ("action", "state"):
        names, values = joints(own.episode, side)
        for name, column in zip(names, values.T, strict=True):
            curves.setdefault(name, {})[side] = column
    return dict(list(curves.items())[:_MOST_PANELS])


def _ranges(inspected: Sequence[Inspected]) -> dict[str, np.ndarray]:
    """Return each panel's usual ends, so that a joint that hardly moves looks so."""
    ends: dict[str, list[list[float]]] = {}
    for own in inspected:
        for name, sides in _curves(own).items():
            values = np.concatenate(list(sides.values()))
            ends.setdefault(name, []).append([values.min(), values.max()])
    return {name: np.median(each, 0) for name, each in ends.items()}


def _panels(own: Inspected, ranges: dict[str, np.ndarray]) -> list[_Panel]:
    panels = []
    for index, (name, sides) in enumerate(_curves(own).items()):
        every = np.concatenate([*sides.values(), ranges[name]])
        low, span = every.min(), np.ptp(every) or 1.0
        points = {side: _points((values - low) / span) for side, values in sides.items()}
        panels.append(_Panel(name, index % _COLUMNS * _WIDTH, index // _COLUMNS * _HEIGHT, points))
    return panels


def _points(heights: np.ndarray) -> str:
    """Thin a curve to each stretch's lowest and highest point, which keeps a glitch in sight."""
    steps = np.arange(len(heights))
    if len(steps) > _MOST_POINTS:
        size = math.ceil(2 * len(steps) / _MOST_POINTS)
        stretches = np.pad(heights, (0, -len(steps) % size), "edge").reshape(-1, size)
        ends = steps[::size] + np.array([stretches.argmin(1), stretches.argmax(1)])
        steps = np.unique(ends)
    xs = 4 + steps * (_WIDTH - 16) / max(len(heights) - 1, 1)
    ys = _HEIGHT - 4 - heights[steps] * (_HEIGHT - 20)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))

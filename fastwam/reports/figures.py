"""Draws a protocol's scores and curves, at the text width of a paper."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from fastwam.reports.curves import Curve, average, trace
from fastwam.reports.groups import Group
from fastwam.reports.published import Published
from fastwam.reports.runs import SUCCESS_SCORES
from fastwam.reports.summary import Options, Summary
from fastwam.reports.text import score_title

_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # searching for a free position is slow
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "fastwam",  # the same runs give the same file
    "text.parse_math": False,  # a $ in a name is a $
}
# Okabe and Ito's colours, which readers with colour blindness can tell apart, then darker ones.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#000000"),
)
_MARKERS = "os^Dv<>PX*h"
_PUBLISHED = {"linestyle": "--", "linewidth": 0.8, "marker": ".", "markersize": 2}
_CLOCKS = {
    "step": "Agent or gradient steps",
    "train_seconds": "Seconds of training",
    "sim_steps": "Simulator steps",
}
_WIDTH = 6.75  # inches


@dataclass(frozen=True)
class Drawing:
    """A figure, saved as `svg` and as a PDF beside it. `kind` is `scores` or a clock."""

    kind: str
    svg: Path


def draw(
    summary: Summary, options: Options, published: Sequence[Published], stem: Path
) -> list[Drawing]:
    """Save a protocol's figures as `<stem>_<kind>.svg` and `.pdf`."""
    stem.parent.mkdir(exist_ok=True)
    drawings = []
    with style.context(["default", _STYLE]):
        figures = {
            "scores": _scores(summary),
            "step": _curves(summary, options, "step"),
            "train_seconds": _curves(summary, options, "train_seconds"),
            "sim_steps": _curves(summary, options, "sim_steps", published) if published else None,
        }
        for kind, figure in figures.items():
            if figure is not None:
                svg = stem.with_name(f"{stem.name}_{kind}.svg")
                figure.savefig(svg, metadata={"Date": None})
                figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
                drawings.append(Drawing(kind, svg))
    return drawings


def _look(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def _scores(summary: Summary) -> Figure | None:
    """Draw the mean and the IQM of the groups that have every task."""
    tasks, score = summary.protocol.tasks, summary.score
    rows = [
        row
        for row in summary.rows[score]
        if row.group in summary.leaders
        and len({run.identity.task for run in row.runs}) == len(tasks)
    ]
    if len(rows) < 2:
        return None
    labels = [textwrap.fill(row.group.label, 42) for row in rows]
    pitch = 0.1 + 0.12 * max(label.count("\n") + 1 for label in labels)
    figure = Figure((_WIDTH, 0.8 + pitch * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for y, row in enumerate(rows):
        look = _look(summary.leaders.index(row.group))
        for axes, estimate in zip(panels, (row.mean, row.iqm), strict=True):
            if estimate.interval:
                axes.hlines(y, *estimate.interval, color=look["color"], linewidth=6, alpha=0.3)
            axes.plot(estimate.value, y, markersize=4.5, **look)
    for axes, title in zip(panels, ("Mean", "IQM"), strict=True):
        axes.set(title=f"{title}, {rows[0].task}", xlabel=score_title(score))
        axes.set(ylim=(len(rows) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.tick_params(axis="y", length=0)
        axes.grid(False, axis="y")
    panels[0].set_yticks(range(len(rows)), labels)
    return figure


def _curves(
    summary: Summary, options: Options, clock: str, published: Sequence[Published] = ()
) -> Figure | None:
    panels = _panels(summary, options, clock, pool=not published)
    if not any(panels.values()):
        return None
    methods = list(dict.fromkeys(curve.label for curve in published))
    looks = {group.label: _look(index) for index, group in enumerate(summary.leaders)}
    for index, label in enumerate(methods, len(looks)):
        looks[label] = _look(index) | _PUBLISHED
    figure, grid = _layout(len(panels), looks, _CLOCKS[clock], score_title(summary.score))

    for axes, (title, curves) in zip(grid, panels.items(), strict=True):
        axes.set_title(textwrap.fill(title, 22 if len(panels) > 6 else 32))
        for group, curve in curves.items():
            _plot(axes, curve, looks[group.label])
        for theirs in (curve for curve in published if curve.is_of(title)):
            steps = [step for step in theirs.points if step > 0]
            axes.plot(steps, [theirs.points[step] for step in steps], **looks[theirs.label])
        if published:  # budgets differ by orders of magnitude
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if axes.get_xlim()[1] > 10 else "{x:g}")
        if summary.score in SUCCESS_SCORES:
            axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
        else:
            axes.yaxis.set_major_locator(MaxNLocator(4))
    return figure


def _panels(
    summary: Summary, options: Options, clock: str, pool: bool
) -> dict[str, dict[Group, Curve]]:
    """Return each panel's curves by its title."""
    score, tasks = summary.score, summary.protocol.tasks
    overall = f"All {len(tasks)} tasks{'' if score in SUCCESS_SCORES else ', scaled'}"
    pool = pool and len(tasks) > 1 and options.can_pool(score, tasks)
    panels: dict[str, dict[Group, Curve]] = {title: {} for title in [overall, *tasks]}
    for group in summary.leaders:
        strata = {}
        for task, runs in group.by_task(score).items():
            traces = [trace(run, clock, score) for run in runs]
            if all(points[0].any() for points in traces):  # imitation has no simulator steps
                strata[task] = traces
                panels[task][group] = average([traces], options.estimator_for(summary.score))
        if pool and len(strata) == len(tasks):
            for task, traces in strata.items():
                for points in traces:
                    points[1] = [options.rescale(score, task, value) for value in points[1]]
            panels[overall][group] = average(
                list(strata.values()), options.estimator_for(summary.score)
            )
    return {title: curves for title, curves in panels.items() if curves}


def _layout(
    panels: int, legend: dict[str, dict[str, Any]], x_title: str, y_title: str
) -> tuple[Figure, list[Axes]]:
    """Place everything in inches: matplotlib's layout engines take seconds over many panels."""
    columns = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}.get(panels, 4)
    rows = math.ceil(panels / columns)
    width = _WIDTH if panels > 1 else 0.62 * _WIDTH
    letters = int(15 * width)  # in a line of the legend
    labels = [textwrap.fill(label, letters - 8) for label in legend]
    legend_columns = min(max(letters // (max(map(len, labels)) + 7), 1), len(labels))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / legend_columns)
    below = 0.12 + 0.16 * lines
    row_height = {1: 2.3, 2: 2.1, 3: 1.8, 4: 1.45}[columns]
    height = rows * row_height + below + 0.2

    figure = Figure((width, height))
    left, cell = 0.3, (width - 0.42) / columns
    grid = []
    for row, column in (divmod(index, columns) for index in range(panels)):
        x, y = left + column * cell + 0.4, height - (row + 1) * row_height + 0.22
        box = (x / width, y / height, (cell - 0.44) / width, (row_height - 0.54) / height)
        grid.append(figure.add_axes(box))
    figure.supxlabel(x_title, x=0.5 + 0.27 / width, y=(below + 0.03) / height, fontsize=8)
    figure.supylabel(y_title, x=0.1 / width, y=1 - rows * row_height / 2 / height, fontsize=8)
    handles = [Line2D([], [], **look) for look in legend.values()]
    figure.legend(handles, labels, loc="lower center", ncols=legend_columns, borderaxespad=0.1)
    return figure, grid


def _plot(axes: Axes, curve: Curve, look: dict[str, Any]) -> None:
    colour, measured, held = look["color"], curve.x <= curve.first_end, curve.x >= curve.first_end
    if curve.band is not None:
        axes.fill_between(curve.x, *curve.band, color=colour, alpha=0.15, linewidth=0)
    axes.plot(curve.x[measured], curve.mean[measured], color=colour)
    axes.plot(curve.x[held], curve.mean[held], linestyle=(0, (1, 1)), markevery=[-1], **look)

"""Draws the learning benchmark's results: MT10's success by simulator steps, and its minutes."""

import os
from pathlib import Path

import numpy as np
from jobs import MT10, RESULTS, Row
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from fastwam.reports.published import read_published
from fastwam.runs.files import read_json

OURS, STOCK = "#0072B2", "#D55E00"
PEERS = {"tdmpc2": ("TD-MPC2", "*"), "sac": ("SAC", "s"), "dreamerv3": ("DreamerV3", "^")}


def draw_by_steps(axes: Axes, rows: list[Row], marks: tuple[int, int]) -> None:
    steps = np.linspace(0, marks[-1], 101)

    def success(row: Row) -> np.ndarray:
        """A run that has stopped keeps its score on fresh episodes."""
        return np.interp(
            steps, *zip((0, 0), *row["curve"], strict=True), right=row["success_final"]
        )

    seeds = [[success(row) for row in rows if row["seed"] == seed] for seed in range(3)]
    curves = np.array([runs for runs in seeds if len(runs) == len(MT10)]).mean(1)
    axes.plot(steps, curves.mean(0), color=OURS, label="algo=sac")
    axes.fill_between(steps, curves.min(0), curves.max(0), color=OURS, alpha=0.2, linewidth=0)

    table = Path(os.environ["FASTWAM_SAMPLE_DATA"], "published/metaworld_success.csv")
    for method, (name, marker) in PEERS.items():
        published = [c for c in read_published(table, [method]) if any(map(c.is_of, MT10))]
        means = [np.mean([curve.points[mark] for curve in published]) for mark in marks]
        axes.plot(marks, means, marker, color="0.3", label=f"{name}, published")
    axes.set(title="MT10's tasks, one agent each", xlabel="Simulator steps of each agent")
    axes.set(ylabel="Mean final-step success")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=8, loc="lower center")


def draw_minutes(axes: Axes, rows: list[Row]) -> None:
    rows = sorted(rows, key=lambda row: -MT10.index(row["task"]))
    tasks = [row["task"].removesuffix("-v3") for row in rows]
    fills = [OURS if row["solved"] else "none" for row in rows]
    axes.scatter([row["train_seconds"] / 60 for row in rows], tasks, c=fills, edgecolors=OURS)
    axes.set(title="Each seed; hollow if it ran out of steps", xlim=(0, None))
    axes.set(xlabel="Minutes of training on one core")


def plot(*marks: int) -> None:
    rows = read_json(RESULTS / "learning_mt10.json")["results"]
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_by_steps(left, rows, marks)
    draw_minutes(right, rows)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/images/learning.png", dpi=110)

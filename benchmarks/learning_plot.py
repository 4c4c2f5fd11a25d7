"""Draws the learning benchmark's results: success by simulator steps, and each task's minutes."""

import os
from pathlib import Path

import numpy as np
from jobs import RESULTS, Row
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from fastwam.reports.published import read_published
from fastwam.runs.files import read_json

OURS, STOCK = "#0072B2", "#D55E00"
PEERS = {"tdmpc2": ("TD-MPC2", "*"), "sac": ("SAC", "s"), "dreamerv3": ("DreamerV3", "^")}


def draw_by_steps(axes: Axes, title: str, rows: list[Row], marks: tuple[int, ...]) -> None:
    """Draw the mean over the tasks, and its range over the seeds that have them all."""
    steps, tasks = np.linspace(0, marks[-1], 101), {row["task"] for row in rows}

    def success(row: Row) -> np.ndarray:
        """A run that has stopped keeps its score on fresh episodes."""
        return np.interp(
            steps, *zip((0, 0), *row["curve"], strict=True), right=row["success_final"]
        )

    seeds = [[success(row) for row in rows if row["seed"] == seed] for seed in range(3)]
    curves = np.array([runs for runs in seeds if len(runs) == len(tasks)]).mean(1)
    axes.plot(steps, curves.mean(0), color=OURS, label="algo=sac")
    axes.fill_between(steps, curves.min(0), curves.max(0), color=OURS, alpha=0.2, linewidth=0)

    table = Path(os.environ["FASTWAM_SAMPLE_DATA"], "published/metaworld_success.csv")
    for method, (name, marker) in PEERS.items():
        published = [c for c in read_published(table, [method]) if any(map(c.is_of, tasks))]
        means = [np.mean([curve.points[mark] for curve in published]) for mark in marks]
        axes.plot(marks, means, marker, color="0.3", label=f"{name}, published")
    axes.set(title=f"{title}, one agent each", xlabel="Simulator steps of each agent")
    axes.set(ylabel="Mean final-step success", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=8, loc="lower center")


def draw_minutes(axes: Axes, rows: list[Row]) -> None:
    first_seed = {row["task"]: row["train_seconds"] for row in rows if row["seed"] == 0}
    rows = sorted(rows, key=lambda row: first_seed[row["task"]])
    tasks = [row["task"].removesuffix("-v3") for row in rows]
    fills = [OURS if row["solved"] else "none" for row in rows]
    axes.scatter(tasks, [row["train_seconds"] / 60 for row in rows], c=fills, edgecolors=OURS)
    axes.set(title="Each run; hollow if it ran out of steps", ylim=(0, None))
    axes.set(ylabel="Minutes of training on one core")
    axes.tick_params("x", rotation=90, labelsize=8)
    axes.margins(x=0.01)
    axes.grid(axis="y", alpha=0.3)


def plot(*marks: int) -> None:
    mt10, others = (
        read_json(RESULTS / f"learning_{part}.json")["results"] for part in ("mt10", "others")
    )
    every = [*mt10, *others]
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    panels = figure.subplot_mosaic([["mt10", "all"], ["minutes", "minutes"]])
    draw_by_steps(panels["mt10"], "MT10's tasks", mt10, marks)
    draw_by_steps(panels["all"], f"{len({row['task'] for row in every})} tasks", every, marks)
    draw_minutes(panels["minutes"], every)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/images/learning.png", dpi=110)

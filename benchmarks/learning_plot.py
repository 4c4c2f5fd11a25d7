"""Draws the learning benchmark's results: MT10 by simulator steps, and some tasks by seconds."""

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


def draw_by_steps(axes: Axes, rows: list[Row]) -> None:
    seeds = [[row["curve"] for row in rows if row["seed"] == seed] for seed in range(3)]
    curves = np.array([runs for runs in seeds if len(runs) == len(MT10)]).mean(1)
    last = rows[0]["sim_steps"]
    steps = np.linspace(0, last, curves.shape[1] + 1)[1:]
    axes.plot(steps, curves.mean(0), color=OURS, label="algo=sac")
    axes.fill_between(steps, curves.min(0), curves.max(0), color=OURS, alpha=0.2, linewidth=0)

    table = Path(os.environ["FASTWAM_SAMPLE_DATA"], "published/metaworld_success.csv")
    for method, (name, marker) in PEERS.items():
        published = [c for c in read_published(table, [method]) if any(map(c.is_of, MT10))]
        success = np.mean([curve.points[last] for curve in published])
        axes.plot(last, success, marker, color="0.3", label=f"{name}, published")
    axes.set(title="MT10", xlabel="Simulator steps", ylabel="Final-step success")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=8, loc="lower center")


def draw_by_seconds(axes: Axes, task: str, rows: list[Row]) -> None:
    for variant, colour, label in (("sac", OURS, "algo=sac"), ("sb3_sac", STOCK, "Stock SB3")):
        for row in (row for row in rows if (row["task"], row["variant"]) == (task, variant)):
            axes.plot(row["seconds"], row["curve"], color=colour, linewidth=1, label=label)
    axes.set(title=task, xlabel="Seconds of training")


def plot(tasks: list[str]) -> None:
    ours, timed = (read_json(RESULTS / f"learning_{n}.json")["results"] for n in ("mt10", "clock"))
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    widths = [1.6] + [1] * len(tasks)
    first, *others = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
    draw_by_steps(first, ours)
    for axes, task in zip(others, tasks, strict=True):
        draw_by_seconds(axes, task, timed)
    others[-1].legend(frameon=False, fontsize=8, loc="center right")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/images/learning.png", dpi=110)

"""`algo=sac` at its defaults on DeepMind Control and gym's MuJoCo tasks.

Usage: python benchmarks/control.py PART [WORD ...]

dmc   Six tasks for 200k simulator steps.
gym   Four tasks for 100k simulator steps.
plot  Draws docs/images/control.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each run's last checkpoint is scored on ten fresh episodes. Rows are saved as they come, and not run
again. Words, such as a task, pick some of them.
"""

import os
import sys
from pathlib import Path

from jobs import RESULTS, Row, digest, evaluations, measure_missing, result, score, train
from learning_plot import OURS, STOCK
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fastwam.reports.published import read_published
from fastwam.runs.files import read_json

TASKS = {
    "dmc": [
        *("walker-run", "cheetah-run", "quadruped-run"),
        *("hopper-hop", "finger-turn-hard", "acrobot-swingup"),
    ],
    "gym": ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"],
}
PEERS = {"dmc": "tdmpc2", "gym": "flashsac"}
STEPS = 100_000  # agent steps
RECIPE = digest("algo/sac.yaml", "recipes/sac/no_success.yaml", "env/dmc.yaml")


def measure(task: str, seed: int) -> Row:
    env = ["env=dmc", f"env.task={task}"] if task in TASKS["dmc"] else ["env=gym", f"env.id={task}"]
    run = train(f"control_{RECIPE}/{task}_{seed}", *env, f"seed={seed}", f"steps={STEPS}")
    ending = {key: result(run)[key] for key in ("sim_steps", "train_seconds")}
    curve = [[line["sim_steps"], round(line["return_mean"])] for line in evaluations(run)]
    return score(run / "checkpoints/last", episodes=10) | ending | {"curve": curve}


def plot() -> None:
    file = Path(os.environ["FASTWAM_SAMPLE_DATA"], "published/control_returns.csv")
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    panels = iter(figure.subplots(2, 5).flat)
    for part, tasks in TASKS.items():
        rows = read_json(RESULTS / f"control_{part}.json")["results"]
        peers = read_published(file, [PEERS[part]])
        for task, axes in zip(tasks, panels, strict=False):
            for row in (row for row in rows if row["task"] == task):
                axes.plot(*zip(*row["curve"], strict=True), color=OURS, label="algo=sac")
                last = row["sim_steps"]
            (theirs,) = (curve for curve in peers if curve.is_of(task.replace("-v5", "-v4")))
            points = [point for point in theirs.points.items() if point[0] <= last]
            axes.plot(*zip(*points, strict=True), "o--", ms=3, color=STOCK, label=theirs.label)
            axes.set(title=task, xlim=(0, None), ylim=(0, None))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.spines[["top", "right"]].set_visible(False)
            if task == tasks[0]:
                axes.legend(frameon=False, fontsize=7)
    figure.supxlabel("Simulator steps")
    figure.supylabel("Return")
    figure.savefig("docs/images/control.png", dpi=90)


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "plot":
        plot()
    elif part in TASKS:
        jobs = [{"task": task, "seed": seed} for seed in (0, 1) for task in TASKS[part]]
        measure_missing(f"control_{part}", jobs, measure, RECIPE, words)
    else:
        sys.exit(__doc__)

"""`algo=sac` beyond Meta-World, scored at its last checkpoint on 50 fresh episodes.

Usage: python benchmarks/other_robots.py PART [WORD ...]

locomotion  Ours and stock SB3's SAC on HalfCheetah and Hopper for 100k steps, seeds 0 and 1.
lift        robosuite's Lift until it is solved, seeds 0 and 1. Use `.venv-robosuite/bin/python`.
plot        Draw both into docs/images/other_robots.png.

Rows are saved as they come, and not run again. Words, such as a task, pick some of them.
"""

import sys

from jobs import BASELINE, RESULTS, Row, curve, digest, measure_missing, result, score, train
from learning_plot import OURS, STOCK
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fastwam.runs.files import read_json

WALKERS = ("HalfCheetah-v5", "Hopper-v5")
LOCOMOTION = [
    {"task": task, "algo": algo, "seed": seed}
    for seed in (0, 1)
    for task in WALKERS
    for algo in ("sac", "sb3_sac")
]
LIFT_RECIPE = digest("algo/sac.yaml", "env/robosuite.yaml")


def locomotion(task: str, algo: str, seed: int) -> Row:
    settings = ["env=gym", f"env.id={task}", f"algo={algo}", "algo.gamma=0.99", f"seed={seed}"]
    if algo == "sb3_sac":
        settings.append("normalizer=none")
    name = f"locomotion/{algo}_{digest(f'algo/{algo}.yaml')}_{task}_{seed}"
    run = train(name, *settings, "steps=100000", "eval.every=10000", "eval.episodes=3")
    return score(run / "checkpoints/last") | curve(run, "return_mean")


def lift(seed: int) -> Row:
    run = train(f"lift_{LIFT_RECIPE}/{seed}", "env=robosuite", f"seed={seed}", "eval.stop_at=0.9")
    scores = score(run / "checkpoints/last")
    return {"steps": result(run)["steps"], **scores, **curve(run, "success_final")}


def plot() -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = dict(zip(("Lift", *WALKERS), figure.subplots(1, 3), strict=True))
    for name in ("lift", "locomotion", f"locomotion_{BASELINE}"):
        for row in read_json(RESULTS / f"{name}.json")["results"]:
            is_stock = row.get("algo") == "sb3_sac"
            if is_stock != name.endswith(BASELINE):  # stock SB3 has not changed since then
                continue
            panels[row.get("task", "Lift")].plot(
                [seconds / 60 for seconds in row["seconds"]],
                row["curve"],
                "--" if row["seed"] else "-",
                color=STOCK if is_stock else OURS,
                label=f"{'Stock SB3' if is_stock else 'algo=sac'}, seed {row['seed']}",
            )
    for task, axes in panels.items():
        score = "Return" if task in WALKERS else "Final-step success"
        axes.set(title=task, xlabel="Minutes of training", ylabel=score, xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    panels["Lift"].yaxis.set_major_formatter(PercentFormatter(1))
    panels[WALKERS[-1]].legend(frameon=False, fontsize=8)
    figure.savefig("docs/images/other_robots.png", dpi=110)


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "locomotion":
        recipe = digest("algo/sac.yaml", "algo/sb3_sac.yaml")
        measure_missing(part, LOCOMOTION, locomotion, recipe, words)
    elif part == "lift":
        measure_missing(part, [{"seed": 0}, {"seed": 1}], lift, LIFT_RECIPE, words)
    elif part == "plot":
        plot()
    else:
        sys.exit(__doc__)

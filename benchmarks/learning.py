"""Trains one agent per Meta-World task, and scores it on 50 fresh episodes.

Usage: python benchmarks/learning.py PART [WORD ...]

mt10      MT10's tasks until each is solved, for at most 500k simulator steps, seeds 0 to 2.
others    The other 40 tasks likewise, seed 0.
ablation  The recipe with one change at a time, on three tasks for 50k simulator steps, seed 0.
plot      Draws docs/images/learning.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each row is saved as it comes. Those that results/ holds for today's settings are not run again.
Words, such as a task and a seed, pick some of the rows.
"""

import random
import sys

from jobs import (
    MT10,
    Row,
    curve,
    digest,
    evaluations,
    fastwam,
    measure_missing,
    result,
    score,
    train,
)

from fastwam.runs.files import read_json, write_json

EARLY, MOST = 100_000, 500_000  # simulator steps, two to an agent step
THREE_TASKS = ["window-open-v3", "reach-v3", "button-press-topdown-v3"]  # solved within 50k
VARIANTS = {
    "sac": [],
    "independent noise": ["algo.noise_correlation=0"],
    "scalar critics": ["algo.n_atoms=1"],
    "one-step returns": ["algo.n_steps=1"],
    "no layer norm": ["algo.layer_norm=false"],
    "bfloat16": ["algo.precision=bfloat16"],
}
RECIPE = digest("algo/sac.yaml", "env/metaworld.yaml")


def other_tasks() -> list[str]:
    """In a random order, so that the rows of an unfinished benchmark are a fair sample."""
    import metaworld

    return random.Random(0).sample(sorted(metaworld.ALL_V3_ENVIRONMENTS.keys() - set(MT10)), 40)


def until_solved(task: str, seed: int) -> Row:
    """Score the last checkpoint within `EARLY` steps, and the one that the whole run hands over."""
    settings = [f"env.task={task}", f"seed={seed}", f"steps={EARLY // 2}"]
    run = train(f"learning_{RECIPE}/{task}_{seed}", *settings)
    if not (kept := run / "early.json").exists():
        write_json(kept, score(run / "checkpoints/last"))
    scores = early = read_json(kept)
    if not result(run)["solved"]:
        fastwam("train", f"resume={run}", f"steps={MOST // 2}")
    if result(run)["sim_steps"] > EARLY:
        scores = score(run)
    ending = {key: result(run)[key] for key in ("solved", "sim_steps", "train_seconds")}
    points = [[line["sim_steps"], line["success_final"]] for line in evaluations(run)]
    return {"early_success_final": early["success_final"], **scores, **ending, "curve": points}


def ablate(variant: str, task: str, seed: int, sim_steps: int) -> Row:
    name = f"learning_{RECIPE}/{variant.replace(' ', '_')}_{sim_steps}/{task}_{seed}"
    settings = [f"env.task={task}", f"seed={seed}", f"steps={sim_steps // 2}", *VARIANTS[variant]]
    run = train(name, *settings, "eval.every=2500", "eval.stop_at=null")
    return score(run / "checkpoints/last") | curve(run, "success_final")


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "plot":
        from learning_plot import plot

        plot(EARLY, MOST)
    elif part in ("mt10", "others"):
        tasks, seeds = (MT10, range(3)) if part == "mt10" else (other_tasks(), [0])
        runs = [{"task": task, "seed": seed} for seed in seeds for task in tasks]
        measure_missing(f"learning_{part}", runs, until_solved, RECIPE, words)
    elif part == "ablation":
        fixed = {"seed": 0, "sim_steps": 50_000}
        runs = [{"variant": v, "task": task, **fixed} for v in VARIANTS for task in THREE_TASKS]
        measure_missing("learning_ablation", runs, ablate, RECIPE, words)
    else:
        sys.exit(__doc__)

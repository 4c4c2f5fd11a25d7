"""Trains one agent per Meta-World task, and scores it on 50 fresh episodes.

Usage: python benchmarks/learning.py PART [WORD ...]

mt10    MT10's tasks until each is solved, for at most 500k simulator steps, seeds 0 to 2.
others  The other 40 tasks likewise, seed 0.
plot    Draws docs/images/learning.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each row is saved as it comes. Those that results/ holds for today's settings are not run again.
Words, such as a task and a seed, pick some of the rows.
"""

import random
import sys

from jobs import (
    MT10,
    Row,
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
RECIPE = digest("algo/sac.yaml", "env/metaworld.yaml", "recipes/sac/one_task.yaml")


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


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "plot":
        from learning_plot import plot

        plot(EARLY, MOST)
    elif part in ("mt10", "others"):
        tasks, seeds = (MT10, range(3)) if part == "mt10" else (other_tasks(), [0])
        runs = [{"task": task, "seed": seed} for seed in seeds for task in tasks]
        measure_missing(f"learning_{part}", runs, until_solved, RECIPE, words)
    else:
        sys.exit(__doc__)

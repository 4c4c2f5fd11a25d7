"""Improves an imitation policy by RL from success alone, and scores both on 50 fresh episodes.

Usage: python benchmarks/improving.py [WORD ...]

`bc` learns from ten scripted demonstrations, and `sac` goes on from it until it passes the early
stop or has had 200,000 simulator steps. Words, such as `assembly-v3 0`, pick the jobs that have
them all.
"""

import sys

from jobs import Row, demonstrations, digest, evaluations, measure_missing, result, score, train

TASKS = ["pick-place-v3", "assembly-v3", "coffee-push-v3", "stick-pull-v3"]
RECIPE = digest("algo/bc.yaml", "algo/sac.yaml", "recipes/from_imitation/sac.yaml")


def measure(task: str, seed: int) -> Row:
    shown = [f"data.path={demonstrations(task)}", "data.episodes=10"]
    job, name = [f"env.task={task}", f"seed={seed}", *shown], f"improving/{RECIPE}/{task}_{seed}"
    start = train(f"{name}_bc", *job, "algo=bc", "eval.every=0")
    run = train(name, *job, "algo=sac", "reward.signal=success", f"init={start}")
    return {
        **{key: result(run)[key] for key in ("sim_steps", "train_seconds")},
        "start": score(start),
        "end": score(run / "checkpoints/last"),
        "curve": [line["success_any"] for line in evaluations(run)],
    }


if __name__ == "__main__":
    jobs = [{"task": task, "seed": seed} for seed in (0, 1) for task in TASKS]
    measure_missing("improving", jobs, measure, RECIPE, sys.argv[1:])

"""`algo=sac` beyond Meta-World, scored at its last checkpoint on 50 fresh episodes.

Usage: python benchmarks/other_robots.py [WORD ...]

Lift needs robosuite's environment: `.venv-robosuite/bin/python benchmarks/other_robots.py Lift`.
Rows are saved as they come, and not run again. Words, such as a task, pick some of them.
"""

import sys

from jobs import Row, curve, digest, measure_missing, result, score, train

JOBS = [
    *(
        {"task": task, "algo": algo, "seed": seed}
        for seed in (0, 1)
        for task in ("HalfCheetah-v5", "Hopper-v5")
        for algo in ("sac", "sb3_sac")
    ),
    {"task": "Lift", "algo": "sac", "seed": 0},
]
RECIPE = digest("algo/sac.yaml", "algo/sb3_sac.yaml", "env/robosuite.yaml")


def measure(task: str, algo: str, seed: int) -> Row:
    if task == "Lift":
        settings, field = ["env=robosuite", "eval.stop_at=0.9"], "success_final"
    else:
        settings = ["env=gym", f"env.id={task}", "algo.gamma=0.99", "eval.every=10000"]
        field = "return_mean"
    name = f"other_robots_{RECIPE}/{algo}_{task}_{seed}"
    run = train(name, *settings, f"algo={algo}", f"seed={seed}", "steps=100000")
    return {"steps": result(run)["steps"], **score(run / "checkpoints/last"), **curve(run, field)}


if __name__ == "__main__":
    measure_missing("other_robots", JOBS, measure, RECIPE, sys.argv[1:])

"""Improves an imitation policy by RL from success alone, and scores both on 50 fresh episodes.

Usage: python benchmarks/improving.py DATA [WORD ...]

`bc` learns from ten scripted demonstrations, and `sac` goes on from it until it passes the early
stop or has had 200,000 simulator steps. For the Adroit door, DATA holds people's 25
demonstrations, as for human.py. Words, such as `assembly-v3 0`, pick the jobs that have them all.
"""

import sys
from pathlib import Path

from human import ADROIT, DOOR
from jobs import Row, demonstrations, digest, evaluations, measure_missing, result, score, train

TASKS = ["pick-place-v3", "assembly-v3", "coffee-push-v3", "stick-pull-v3", "door"]
RECIPE = digest("algo/bc.yaml", "algo/sac.yaml", "recipes/sac/from_imitation.yaml")


def measure(task: str, seed: int) -> Row:
    if task == "door":
        job = [*ADROIT, f"data.path={Path(sys.argv[1], DOOR)}"]
    else:
        job = [f"env.task={task}", f"data.path={demonstrations(task)}", "data.episodes=10"]
    job, name = [*job, f"seed={seed}"], f"improving/{RECIPE}/{task}_{seed}"
    start = train(f"{name}_bc", *job, "algo=bc", "eval.every=0")
    run = train(
        name, *job, "algo=sac", "reward.signal=success", f"init={start}", "eval.episodes=20"
    )
    return {
        **{key: result(run)[key] for key in ("sim_steps", "train_seconds")},
        "start": score(start),
        "end": score(run / "checkpoints/last"),
        "curve": [line["success_any"] for line in evaluations(run)],
    }


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = [{"task": task, "seed": seed} for seed in (0, 1) for task in TASKS]
    measure_missing("improving", jobs, measure, RECIPE, sys.argv[2:])

"""Fine-tunes `bc` on five episodes of a changed task, and scores it there on 50 fresh ones.

Usage: python benchmarks/fine_tuning.py [WORD ...]

The old policy has 50 scripted demonstrations of its own task. It is scored on the changed task too,
as is a policy that has the five episodes alone.
"""

import sys
from pathlib import Path

from jobs import Row, demonstrations, digest, measure_missing, score, train

CHANGES = [
    ("push-v3", "push-wall-v3"),
    ("pick-place-v3", "pick-place-wall-v3"),
    ("pick-place-v3", "shelf-place-v3"),
]
RECIPE = digest("algo/bc.yaml", "recipes/bc/fine_tuning.yaml")


def measure(old: str, new: str, seed: int) -> Row:
    def imitate(name: str, task: str, *more: str) -> Path:
        job = ["algo=bc", f"env.task={task}", f"data.path={demonstrations(task)}", "eval.every=0"]
        return train(f"fine_tuning/{RECIPE}/{name}_{seed}", *job, f"seed={seed}", *more)

    runs = {"old_policy": imitate(old, old), "five_alone": imitate(new, new, "data.episodes=5")}
    runs["fine_tuned"] = imitate(
        f"{old}_{new}", new, "data.episodes=5", f"init={runs['old_policy']}"
    )
    return {
        name: score(run / "checkpoints/last", f"env.task={new}")["success_any"]
        for name, run in runs.items()
    }


if __name__ == "__main__":
    jobs = [{"old": old, "new": new, "seed": seed} for seed in (0, 1) for old, new in CHANGES]
    measure_missing("fine_tuning", jobs, measure, RECIPE, sys.argv[1:])

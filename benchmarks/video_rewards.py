"""Trains `algo=sac` on rewards from 50 videos for 100k simulator steps, and scores where it ends.

Usage: python benchmarks/video_rewards.py [WORD ...]

Rows are saved as they come, and not run again. Words, such as `tcc` or a task, pick some of them.
"""

import sys
import tempfile

from jobs import RUNS, Row, curve, demonstrations, digest, fastwam, measure_missing, score, train

from fastwam.runs.files import read_json

TASKS = ["window-close-v3", "button-press-topdown-v3", "drawer-open-v3"]
JOBS = [
    *({"reward": "progress", "task": task, "seed": seed} for task in TASKS for seed in (0, 1)),
    *({"reward": reward, "task": TASKS[0], "seed": 0} for reward in ("tcc", "classifier")),
]
RECIPE = digest("reward/progress.yaml", "algo/sac.yaml")


def measure(reward: str, task: str, seed: int) -> Row:
    name = f"video_{RECIPE}/{reward}_{task}_{seed}"
    model = RUNS / f"{name}_model"
    if not (model / "report.json").exists():
        data = f"data.path={demonstrations(task, frames=True)}"
        with tempfile.TemporaryDirectory() as folder:
            options = [f"seed={seed}", f"out={model}", "overwrite=true", f"run_dir={folder}"]
            fastwam("reward", data, f"reward={reward}", *options)
    settings = [f"env.task={task}", f"seed={seed}", "steps=50000", "eval.every=5000"]
    run = train(name, f"reward.path={model}", *settings)
    correlation = round(read_json(model / "report.json")["rank_correlation"], 2)
    return {"rank_correlation": correlation, **score(run), **curve(run, "success_any")}


if __name__ == "__main__":
    measure_missing("video_rewards", JOBS, measure, RECIPE, sys.argv[1:])

"""Trains `algo=pixel_sac` at its defaults, and scores its last checkpoint on 50 fresh episodes.

Usage: python benchmarks/pixels.py [WORD ...]

The last release runs the two tasks that it could solve, until 30 episodes reach 90%. Lift needs the
extra `robosuite`. Rows are saved as they come, and not run again. Words pick some of them.
"""

import sys

from black_frames import on_black_frames
from jobs import BASELINE, Row, baseline_tree, digest, measure_missing, result, score, train

EASY = ["window-close-v3", "button-press-topdown-v3"]
RECIPE = digest(
    *("algo/pixel_sac.yaml", "algo/sac.yaml", "recipes/sac/one_task.yaml"),
    *("recipes/pixel_sac/state_estimator.yaml", "recipes/pixel_sac/flat_frames.yaml"),
)


def measure(task: str, version: str, seed: int) -> Row:
    job = ["env=robosuite" if task == "Lift" else "env=metaworld", f"env.task={task}"]
    name, job = f"pixels_{RECIPE}/{task}_{version}_{seed}", [*job, "algo=pixel_sac", f"seed={seed}"]
    if version == BASELINE:
        stop = ["eval.stop_at=0.9", "eval.confirm_episodes=20"]
        run, black = train(name, *job, *stop, tree=baseline_tree()), {}
    else:
        run = train(name, *job)
        black = {"black_frames_success_any": on_black_frames(run)}
    ending = {key: result(run)[key] for key in ("steps", "train_seconds", "eval_seconds")}
    return ending | score(run / "checkpoints/last") | black


if __name__ == "__main__":
    jobs = [{"task": x, "version": "now", "seed": 0} for x in (*EASY, "pick-place-v3", "Lift")]
    jobs += [{"task": task, "version": BASELINE, "seed": 0} for task in EASY]
    measure_missing("pixels", jobs, measure, RECIPE, sys.argv[1:])

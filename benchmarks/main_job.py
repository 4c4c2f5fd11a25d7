"""Times the main job from the command to the video, and scores its checkpoint.

Usage: python benchmarks/main_job.py

The seeds run one at a time, each with an empty statistics cache. Each policy also plays upstream
Meta-World's own env: 50 episodes of 500 steps on its fixed goals, each action repeated twice.
"""

import statistics
import tempfile
from pathlib import Path

import metaworld
from jobs import Row, fastwam, measure_each, result, save, score

from fastwam import load_policy

TASK = "window-open-v3"
SEEDS = range(5)


def upstream_success(run: Path) -> float:
    policy, benchmark = load_policy(run), metaworld.MT1(TASK, seed=42)
    env, successes = benchmark.train_classes[TASK](), 0
    for task in benchmark.train_tasks:
        env.set_task(task)
        obs, _ = env.reset()
        for step in range(env.max_path_length):
            if step % 2 == 0:
                action, _ = policy.predict(obs)
            obs, *_, info = env.step(action)
            if info["success"]:
                successes += 1
                break
    return successes / len(benchmark.train_tasks)


def main(folder: Path) -> None:
    seconds = {}
    for seed in SEEDS:
        run, cache = folder / str(seed), folder / f"cache_{seed}"
        overrides = [f"seed={seed}", f"run_dir={run}", f"normalizer.cache_dir={cache}"]
        seconds[seed] = fastwam("train", "env=metaworld", "algo=sac", *overrides)

    def measure(seed: int) -> Row:
        run = folder / str(seed)
        progress = {key: result(run)[key] for key in ("solved", "sim_steps", "train_seconds")}
        return {"seed": seed, "seconds": seconds[seed], **progress, **score(run)}

    rows = measure_each(measure, SEEDS)
    for row in rows:  # one at a time: upstream draws its goals from NumPy's global generator
        row["upstream_success_any"] = upstream_success(folder / str(row["seed"]))
    save("main_job", rows, median_seconds=statistics.median(seconds.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

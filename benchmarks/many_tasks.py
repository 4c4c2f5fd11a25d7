"""Trains one policy for many tasks or goals, and scores its last checkpoint on fresh episodes.

Usage: python benchmarks/many_tasks.py WORD ...

Words, such as `MT10 flow`, pick the jobs that have them all. Each task gets 50 episodes, and
imitation has 50 scripted demonstrations of each. Fetch needs the extra `robotics`.
"""

import resource
import sys
from pathlib import Path

from jobs import Row, demonstrations, digest, measure_missing, result, score, train

FETCH_STEPS = {"FetchPush-v4": 300_000, "FetchPickAndPlace-v4": 1_000_000}
SAC_STEPS = {"MT10": 300_000, "MT50": 1_500_000}  # less than the defaults
FILES = {
    "sac": ["algo/sac.yaml", "recipes/sac/several_tasks.yaml"],
    "flow": ["algo/bc.yaml", "algo/flow.yaml", "head/flow.yaml", "recipes/flow/several_tasks.yaml"],
    "sac_her": ["algo/sac.yaml", "algo/sac_her.yaml"],
}
SEEDS = {
    **{(suite, "flow"): 1 for suite in ("MT10", "MT50")},
    **{("MT10", "sac"): 2, ("MT50", "sac"): 1},
    **{(task, "sac_her"): 2 for task in FETCH_STEPS},
}


def trained(task: str, algo: str, seed: int, recipe: str) -> Path:
    if task in FETCH_STEPS:
        job = ["env=gym", f"env.id=gymnasium_robotics:{task}", f"steps={FETCH_STEPS[task]}"]
        job += ["eval.every=10000"]
    else:
        job = [f"env.task={task}"]
        if algo == "flow":
            job += [f"data.path={demonstrations(task)}", "eval.every=0"]
        else:
            job += [f"steps={SAC_STEPS[task]}"]
    return train(f"many_tasks/{task}_{algo}_{seed}_{recipe}", *job, f"algo={algo}", f"seed={seed}")


def measure(task: str, algo: str, seed: int, recipe: str) -> Row:
    run = trained(task, algo, seed, recipe)
    # That of the largest command so far, so pick one job at a time to tell them apart.
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    ending = {key: result(run)[key] for key in ("steps", "train_seconds")}
    return {**ending, "peak_megabytes": megabytes, **score(run / "checkpoints/last")}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = [
        {"task": task, "algo": algo, "seed": seed, "recipe": digest(*FILES[algo])}
        for (task, algo), seeds in SEEDS.items()
        for seed in range(seeds)
    ]
    measure_missing("many_tasks", jobs, measure, digest("env/metaworld.yaml"), sys.argv[1:])

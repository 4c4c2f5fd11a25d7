"""Times the main job from the command to the video, beside the last release.

Usage: python benchmarks/main_job.py [RELEASE_SEEDS]

The two versions take turns, with warm caches, on a machine that does nothing else. Ours runs ten
seeds. The release takes minutes a seed, so a number limits it to its first so many. Ours is scored
on 200 fresh episodes. Its first seed also plays upstream Meta-World's own env: its 50 fixed goals,
for 500 steps, with each action repeated twice. Finished runs are kept, and not run again.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

import metaworld
from jobs import (
    BASELINE,
    FASTWAM,
    RUNS,
    Row,
    baseline_tree,
    digest,
    measure_each,
    result,
    save,
    score,
)
from upstream import GOAL_SEED, upstream_success

from fastwam import load_policy
from fastwam.runs.files import read_json, write_json

TASK = "window-open-v3"
SEEDS = range(10)
OURS = digest("algo/sac.yaml", "env/metaworld.yaml", "recipes/sac/one_task.yaml")
FOLDER = (RUNS / "main_job").absolute()


def timed(version: str, seed: int, *overrides: str) -> Row:
    """Run the job in a tree of `version`, unless that has been done."""
    run = FOLDER / f"{version}_{seed}"
    if not (kept := run / "timing.json").exists():
        shutil.rmtree(run, ignore_errors=True)
        command = [*FASTWAM, "train", "env=metaworld", "algo=sac", f"seed={seed}", *overrides]
        command += [f"run_dir={run}", f"normalizer.cache_dir={FOLDER / version}"]
        tree = baseline_tree() if version == BASELINE else None  # `python -c` imports from there
        began = time.perf_counter()
        job = subprocess.Popen(command, cwd=tree, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            sys.exit(f"{run} failed.")
        seconds = round(time.perf_counter() - began, 1)
        write_json(kept, {"seconds": seconds, "peak_megabytes": usage.ru_maxrss // 1024})
    fields = ("solved", "sim_steps", "train_seconds", "eval_seconds")
    ending = {key: value for key, value in result(run).items() if key in fields}
    return {"version": version, "seed": seed, **read_json(kept), **ending}


def main(release_seeds: int = len(SEEDS)) -> None:
    for version in (OURS, BASELINE):
        timed(version, len(SEEDS), "steps=1100")  # warms the caches
    rows = []
    for seed in SEEDS:
        for version in (OURS, BASELINE) if seed < release_seeds else (OURS,):
            rows.append(timed(version, seed))
            print(rows[-1], flush=True)

    ours = [row for row in rows if row["version"] == OURS]
    runs = [FOLDER / f"{OURS}_{row['seed']}" for row in ours]
    for row, scores in zip(ours, measure_each(partial(score, episodes=200), runs), strict=True):
        row |= scores
    upstream = metaworld.MT1(TASK, GOAL_SEED)
    ours[0]["upstream_success_any"] = upstream_success(load_policy(runs[0]), upstream, TASK)
    medians = {
        version: statistics.median(row["seconds"] for row in rows if row["version"] == version)
        for version in (OURS, BASELINE)
    }
    save(
        "main_job", rows, median_seconds=medians, ratio=round(medians[OURS] / medians[BASELINE], 3)
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))

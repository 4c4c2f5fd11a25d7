"""Watches a long run's memory, its time per step, and the share of its time that saving takes.

Usage: python benchmarks/endurance.py

`long` is the main job, kept going for 150,000 steps with a buffer that fills after 30,000.
`full` is the worst case, at the end of a million steps: the default buffer, filled with copies of a
short run's rows, and trained on from there.
"""

import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
from jobs import FASTWAM, Row, evaluations, fastwam, measure_each, save

from fastwam.runs.checkpoint import Checkpoint, save_checkpoint

EVERY = 10_000  # as checkpoint.every
JOB = ["video.episodes=0", f"eval.every={EVERY}", "eval.episodes=1", "eval.stop_at=null"]
POLL_SECONDS = 0.01


def watch(run: Path, *arguments: str) -> Row:
    """Train. The memory of each stretch between evaluations is its median."""
    saving, megabytes, log = 0.0, {}, run / "evaluations.jsonl"
    with subprocess.Popen([*FASTWAM, "train", *arguments], stdout=subprocess.DEVNULL) as job:
        process = psutil.Process(job.pid)
        while job.poll() is None:
            resident, began = process.memory_info().rss, time.perf_counter()
            megabytes.setdefault(log.stat().st_size if log.exists() else 0, []).append(resident)
            time.sleep(POLL_SECONDS)
            if any(run.glob("checkpoints/.last.*")):
                saving += time.perf_counter() - began
    if job.returncode:
        sys.exit(f"The run failed with code {job.returncode}.")
    clock = [(line["step"], line["train_seconds"]) for line in evaluations(run)]
    return {
        "milliseconds_per_step": [
            round(1000 * (t1 - t0) / (s1 - s0), 2) for (s0, t0), (s1, t1) in pairwise(clock)
        ],
        "megabytes": [round(np.median(sizes) / 2**20) for sizes in megabytes.values()][:-1],
        "saving_share": round(saving / clock[-1][1], 4),
    }


def fill_buffer(last: Path, size: int) -> None:
    checkpoint = Checkpoint.open(last)
    files = {name: checkpoint.read(name) for name in checkpoint.manifest["files"]}
    _, buffer = files["resume.pt"]["agent"]["buffer"]
    rows = {name: x for name, (kind, x) in buffer.items() if kind == "rows"}
    buffer |= {name: ("rows", np.resize(x, (size, *x.shape[1:]))) for name, x in rows.items()}
    buffer["full"] = ("value", True)
    save_checkpoint(last, files, checkpoint.manifest)


def measure(name: str) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, name)
        if name == "long":
            arguments = [*JOB, "steps=150000", "algo.buffer_size=30000", f"run_dir={run}"]
        else:
            fastwam("train", *JOB, "steps=1000", f"run_dir={run}")
            fill_buffer(run / "checkpoints/last", 1_000_000)
            arguments = [f"resume={run}", f"steps={2 * EVERY}"]
        return {"name": name, **watch(run, *arguments)}


if __name__ == "__main__":
    save("endurance", measure_each(measure, ["long", "full"]))

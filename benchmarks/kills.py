"""Kills one Meta-World run at 50 random moments, and compares it with the unbroken run.

Usage: python benchmarks/kills.py

Half of the kills wait for a save to begin. A kill counts as during a save if it leaves the save's
unfinished folder behind.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from jobs import FASTWAM, Row, evaluations, fastwam, save

from fastwam.runs.checkpoint import Checkpoint, locate

KILLS = 50
JOB = ["steps=8000", "algo.learning_starts=200", "checkpoint.every=50", "video.episodes=0"]
JOB += ["eval.every=400", "eval.episodes=1", "eval.stop_at=null"]


def unfinished(run: Path) -> set[Path]:
    return set(run.glob("checkpoints/.*"))


def kill_once(run: Path, rng: random.Random, aim_at_save: bool) -> Row:
    log, leftovers = run / "train.log", unfinished(run)
    size = log.stat().st_size if log.exists() else 0
    arguments = [f"resume={run}"] if size else [*JOB, f"run_dir={run}"]
    with subprocess.Popen([*FASTWAM, "train", *arguments], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None and not (log.exists() and log.stat().st_size > size):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.6))
        while aim_at_save and job.poll() is None and not unfinished(run) - leftovers:
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, 0.01))
        if job.poll() is not None:
            sys.exit(f"The run ended with code {job.returncode} before it was killed.")
        job.kill()
    last = run / "checkpoints/last"
    step = Checkpoint.open(last).manifest["step"] if locate(last) else 0
    return {"saved_step": step, "during_save": bool(unfinished(run) - leftovers)}


def main(broken: Path, unbroken: Path) -> None:
    rng = random.Random(0)
    kills = [kill_once(broken, rng, aim_at_save=index % 2 == 1) for index in range(KILLS)]
    fastwam("train", f"resume={broken}")
    fastwam("train", *JOB, f"run_dir={unbroken}")

    ours, theirs = (torch.load(run / "checkpoints/last/weights.pt") for run in (broken, unbroken))
    logs = [[e | {"train_seconds": 0} for e in evaluations(run)] for run in (broken, unbroken)]
    facts = {
        "during_saves": sum(kill["during_save"] for kill in kills),
        "same_weights": all(torch.equal(ours[name], theirs[name]) for name in theirs),
        "same_evaluations": logs[0] == logs[1],
    }
    print(facts)
    save("kills", kills, **facts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "broken"), Path(scratch, "unbroken"))

"""Checks on Push-T that the held-out error ranks a run's checkpoints as the simulator does.

Usage: python benchmarks/held_out.py ZARR

`flow` trains with env=none, and each of its saves then plays 100 episodes. Beside them stands the
same network with the regression head, which averages.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from jobs import FASTWAM, RUNS, Row, evaluations, measure_each, save, score, train
from scipy.stats import spearmanr

from fastwam.runs.files import read_json

FOLDER = RUNS / "held_out"
STEPS = [1_000, 2_000, 5_000, 10_000, 20_000, 30_000]
AS_PUSHT = ["data.angles=[4]", "data.transforms=[{type:relative_joints,dims:[0,1]}]"]


def keep_saves(options: list[str]) -> None:
    """Train, and copy `last/` aside at each of `STEPS`, before the next save replaces it."""
    run, last = FOLDER / "flow", FOLDER / "flow/checkpoints/last"
    shutil.rmtree(FOLDER, ignore_errors=True)
    options = [*options, "eval.every=1000", "checkpoint.every=1000", "checkpoint.seconds=0"]
    command = [*FASTWAM, "train", *options, f"run_dir={run}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        for step in STEPS:
            manifest = last / "checkpoint.json"
            while not manifest.exists() or read_json(manifest)["step"] < step:
                if job.poll():
                    sys.exit(f"{run} failed.")
                time.sleep(0.5)
            shutil.copytree(last, FOLDER / str(step))


def measure(job: tuple[Path, Path]) -> Row:
    run, checkpoint = job
    step = read_json(checkpoint / "checkpoint.json")["step"]
    (line,) = (line for line in evaluations(run) if line["step"] == step)
    errors = {name: round(x, 2) for name, x in line["metrics"]["action_error"].items()}
    scores = score(checkpoint, "env=pusht", episodes=100)
    return {"head": run.name, "step": step, "action_error": errors, **scores}


def main(zarr: str) -> None:
    options = ["env=none", "algo=flow", f"data.path={zarr}", *AS_PUSHT]
    if not (FOLDER / str(STEPS[-1])).exists():
        keep_saves(options)
    averaging = ["head=regression", "algo.net_arch=[256,256,256]", "steps=10000"]
    other = train("held_out/regression", *options, *averaging)
    jobs = [(FOLDER / "flow", FOLDER / str(step)) for step in STEPS]
    rows = measure_each(measure, [*jobs, (other, other / "checkpoints/last")])
    flow, correlations = rows[: len(STEPS)], {}
    for name in flow[0]["action_error"]:
        errors = [row["action_error"][name] for row in flow]
        correlations[name] = round(spearmanr(errors, [x["success_any"] for x in flow]).statistic, 2)
    save("held_out", rows, rank_correlation=correlations)


if __name__ == "__main__":
    main(*sys.argv[1:2] or sys.exit(__doc__))

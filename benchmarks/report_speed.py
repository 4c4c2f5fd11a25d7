"""Times `fastwam report` over 500 synthetic runs, and writes results/report_speed.json."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from fastwam.runs.files import to_yaml, write_json
from fastwam.runs.folder import RunFolder
from fastwam.runs.installation import CONF
from fastwam.runs.provenance import hardware

SHAPES = [(5, 10, 10), (2, 50, 5), (500, 1, 1)]  # groups, tasks, seeds
EVALUATIONS = 50
RESULT = Path(__file__).parent / "results" / "report_speed.json"


def write_sweep(root: Path, shape: tuple[int, int, int]) -> None:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = OmegaConf.to_container(compose("train"), resolve=True)
    rng = np.random.default_rng(0)
    for job, (group, task, seed) in enumerate(product(*map(range, shape))):
        run = RunFolder(root / str(job))
        run.path.mkdir(parents=True)
        config["algo"]["batch_size"], config["env"]["task"] = 64 + group, f"task{task}-v3"
        run.config.write_text(to_yaml(config | {"seed": seed}))
        for n in range(1, EVALUATIONS + 1):
            success = rng.binomial(10, 0.9 * n / EVALUATIONS) / 10
            clocks = {"step": 2000 * n, "sim_steps": 4000 * n, "train_seconds": n + rng.random()}
            scores = {"success_any": success, "success_final": success}
            run.add_evaluation(clocks | scores | {"return_mean": rng.normal(1000 * success)})
        run.result.write_text(json.dumps({"status": "finished"}))


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(shape: tuple[int, int, int]) -> dict[str, float]:
    """Time the whole command, from the interpreter's start."""
    with tempfile.TemporaryDirectory() as scratch:
        write_sweep(Path(scratch, "sweep"), shape)
        command = [sys.executable, "-c", "from fastwam.cli import main; main()", "report"]
        started, used = time.perf_counter(), processor_seconds()
        arguments = [f"{scratch}/sweep", f"run_dir={scratch}/out"]
        subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)
        return dict(zip(("groups", "tasks", "seeds"), shape, strict=True)) | {
            "wall_seconds": round(time.perf_counter() - started, 1),
            "cpu_seconds": round(processor_seconds() - used, 1),
            "load_average": round(os.getloadavg()[0], 1),
        }


if __name__ == "__main__":
    sweeps = [measure(shape) for shape in SHAPES]
    write_json(RESULT, {"evaluations": EVALUATIONS, "sweeps": sweeps, "hardware": hardware()})
    print(RESULT.read_text())

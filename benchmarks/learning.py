"""Trains one agent per Meta-World task, and scores the last checkpoint on 50 fresh episodes.

Usage: python benchmarks/learning.py PART

mt10      MT10's tasks for 100k simulator steps, seeds 0 to 2, and drawer-open on seeds 3 and 4 too.
unseen    Five other tasks, drawn at random, seed 0.
sb3       Stock SB3's SAC on three of MT10's tasks, seed 0.
ablation  The recipe less one ingredient at a time, on three tasks for 50k simulator steps, seed 0.
plot      Draws docs/images/learning.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each row is saved as it comes. Those that results/ holds for today's settings are not run again.
"""

import hashlib
import json
import random
import sys
from threading import Lock

import yaml
from jobs import MT10, RESULTS, Row, evaluations, measure_each, result, save, score, train

from fastwam.runs.files import read_json
from fastwam.workflows.config import CONF

THREE_TASKS = ["window-open-v3", "drawer-open-v3", "door-open-v3"]
ABLATIONS = {
    "whole recipe": [],
    "independent noise": ["algo.noise_correlation=0"],
    "scalar critics": ["algo.n_atoms=1"],
    "one-step returns": ["algo.n_steps=1"],
    "no layer norm": ["algo.layer_norm=false"],
}

Job = tuple[str, int, int, str, list[str]]  # task, seed, agent steps, variant, its overrides


def unseen_tasks() -> list[str]:
    import metaworld

    return random.Random(0).sample(sorted(metaworld.ALL_V3_ENVIRONMENTS.keys() - set(MT10)), 5)


def jobs(part: str) -> list[Job]:
    if part == "mt10":
        pairs = [(task, seed) for seed in range(3) for task in MT10]
        pairs += [("drawer-open-v3", 3), ("drawer-open-v3", 4)]
        return [(task, seed, 50_000, "sac", []) for task, seed in pairs]
    if part == "unseen":
        return [(task, 0, 50_000, "sac", []) for task in unseen_tasks()]
    if part == "sb3":
        stock = ["algo=sb3_sac", "normalizer=none"]
        return [(task, 0, 15_000, "sb3_sac", stock) for task in THREE_TASKS]
    return [(task, 0, 25_000, *variant) for variant in ABLATIONS.items() for task in THREE_TASKS]


def measure(job: Job) -> Row:
    task, seed, steps, variant, overrides = job
    name = f"learning_{settings_digest()}/{variant.replace(' ', '_')}/{task}_{seed}"
    settings = [f"env.task={task}", f"seed={seed}", f"steps={steps}", *overrides]
    run = train(name, *settings, "eval.every=2500", "eval.stop_at=null")
    curve = evaluations(run)
    return {
        **{"variant": variant, "task": task, "seed": seed, "sim_steps": result(run)["sim_steps"]},
        **score(run / "checkpoints/last"),
        "curve": [line["success_final"] for line in curve],
        "seconds": [round(line["train_seconds"]) for line in curve],
    }


def settings_digest() -> str:
    files = ["algo/sac.yaml", "algo/sb3_sac.yaml", "env/metaworld.yaml"]
    settings = [yaml.safe_load((CONF / file).read_text()) for file in files]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def measure_missing(part: str) -> None:
    path, digest, lock = RESULTS / f"learning_{part}.json", settings_digest(), Lock()
    stored = read_json(path) if path.exists() else {}
    rows = stored["results"] if stored.get("settings") == digest else []
    done = {(row["task"], row["seed"], row["variant"]) for row in rows}

    def add(job: Job) -> Row:
        row = measure(job)
        with lock:
            rows.append(row)
            save(path.stem, rows, settings=digest)
        return row

    measure_each(add, [job for job in jobs(part) if (job[0], job[1], job[3]) not in done])


if __name__ == "__main__":
    if sys.argv[1:] == ["plot"]:
        from learning_plot import plot

        plot(THREE_TASKS)
    elif sys.argv[1:] in (["mt10"], ["unseen"], ["sb3"], ["ablation"]):
        measure_missing(sys.argv[1])
    else:
        sys.exit(__doc__)

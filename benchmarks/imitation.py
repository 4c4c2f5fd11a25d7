"""Learns from Meta-World's scripted experts, and scores the last checkpoint on 50 fresh episodes.

Usage: python benchmarks/imitation.py flow|bc|bc_tokens|frames|sac

flow, bc, bc_tokens  MT10's tasks, from 50 demonstrations each.
frames               bc from frames and four state values, beside the same policy given black
                     frames, and beside one that is trained without frames.
sac                  sac on pick-place with 10 demonstrations, for 100k simulator steps.
"""

import sys
from functools import partial
from pathlib import Path

from black_frames import on_black_frames
from jobs import (
    MT10,
    Row,
    demonstrations,
    digest,
    evaluations,
    measure_each,
    measure_missing,
    result,
    save,
    score,
    train,
)

FLOW_FILES = ["algo/bc.yaml", "algo/flow.yaml", "head/flow.yaml"]
FRAME_TASKS = ["button-press-topdown-v3", "drawer-open-v3", "door-open-v3"]


def run(name: str, task: str, data: Path, *overrides: str) -> Path:
    return train(f"imitation/{name}/{task}", f"env.task={task}", f"data.path={data}", *overrides)


def summary(folder: Path) -> Row:
    return {"train_seconds": result(folder)["train_seconds"], **score(folder / "checkpoints/last")}


def from_state(algo: str, task: str) -> Row:
    folder = run(algo, task, demonstrations(task), f"algo={algo}", "eval.every=0")
    return {"task": task, "seed": 0, **summary(folder)}


def from_frames(task: str) -> Row:
    data, options = demonstrations(task, frames=True), ["experiment=bc_frames", "eval.every=0"]
    seeing = run("frames", task, data, *options)
    blind = run("no_frames", task, data, *options, "algo.frames=false")
    controls = {"black_frames": on_black_frames(seeing), "no_frames": summary(blind)}
    return {"task": task, "seed": 0, **summary(seeing), **controls}


def with_sac(seed: int) -> Row:
    task = "pick-place-v3"
    options = ["data.episodes=10", "steps=50000", "eval.every=5000", f"seed={seed}"]
    folder = run(f"sac_{seed}", task, demonstrations(task), *options)
    curve = {line["sim_steps"]: line["success_final"] for line in evaluations(folder)}
    return {"task": task, "seed": seed, **summary(folder), "success_by_sim_steps": curve}


PARTS = {
    "bc": (partial(from_state, "bc"), MT10),
    "bc_tokens": (partial(from_state, "bc_tokens"), MT10),
    "frames": (from_frames, FRAME_TASKS),
    "sac": (with_sac, range(3)),
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["flow"]:  # which takes long enough to keep each row as it comes
        jobs, recipe = [{"task": task} for task in MT10], digest(*FLOW_FILES)
        measure_missing("imitation_flow", jobs, partial(from_state, "flow"), recipe, sys.argv[2:])
    elif len(sys.argv) == 2 and sys.argv[1] in PARTS:
        save(f"imitation_{sys.argv[1]}", measure_each(*PARTS[sys.argv[1]]))
    else:
        sys.exit(__doc__)

"""Learns from ten scripted demonstrations and success alone, and scores on 50 fresh episodes.

Usage: python benchmarks/ten_demonstrations.py [WORD ...]

pixel_sac  From cameras, with the demonstrations in its batches, for up to 100,000 agent steps.
bc_frames  `bc` from cameras, which `sac` then improves. Nothing sees the simulator's state.
flow       `flow` from state, which `sac` then improves.

Words, such as `pixel_sac assembly-v3`, pick the jobs that have them all.
"""

import sys
from pathlib import Path

from black_frames import on_black_frames
from jobs import Row, curve, demonstrations, digest, measure_missing, result, score, train

TASKS = ["pick-place-v3", "assembly-v3", "coffee-push-v3", "stick-pull-v3"]
STARTS = {"bc_frames": "experiment=bc_frames", "flow": "algo=flow"}
RESIDUAL = ["algo/bc.yaml", "recipes/sac/from_imitation.yaml"]
RECIPES = {
    "pixel_sac": digest("algo/pixel_sac.yaml", "recipes/pixel_sac/state_estimator.yaml"),
    "bc_frames": digest(*RESIDUAL, "experiment/bc_frames.yaml"),
    "flow": digest(*RESIDUAL, "algo/flow.yaml", "head/flow.yaml"),
}
AGENT = digest("algo/sac.yaml")


def seconds(run: Path) -> Row:
    return {key: result(run)[key] for key in ("train_seconds", "eval_seconds")}


def measure(route: str, task: str, seed: int, recipe: str) -> Row:
    data = demonstrations(task, frames=route == "bc_frames")
    job = [f"env.task={task}", f"data.path={data}", "data.episodes=10", f"seed={seed}"]
    name, row = f"ten_demonstrations/{AGENT}_{recipe}/{route}_{task}_{seed}", {}
    if route in STARTS:
        start = train(f"{name}_start", *job, STARTS[route], "eval.every=0")
        row["start"] = seconds(start) | score(start)
        job += ["algo=sac", f"init={start}"]
    else:
        job += ["algo=pixel_sac", "steps=100000"]
    run = train(name, *job, "reward.signal=success")
    row |= {
        "sim_steps": result(run)["sim_steps"],
        **seconds(run),
        **score(run / "checkpoints/last"),
    }
    if route != "flow":
        row["black_frames"] = on_black_frames(run)
    return row | curve(run, "success_any")


if __name__ == "__main__":
    jobs = [
        {"route": route, "task": task, "seed": 0, "recipe": recipe}
        for route, recipe in RECIPES.items()
        for task in TASKS
    ]
    measure_missing("ten_demonstrations", jobs, measure, AGENT, sys.argv[1:])

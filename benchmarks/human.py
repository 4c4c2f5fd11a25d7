"""Learns from people's demonstrations, and scores the last checkpoint on 200 fresh episodes.

Usage: python benchmarks/human.py DATA [WORD ...]

DATA holds pusht/pusht_cchi_v7_replay.zarr and minari/D4RL/door/human-v2. The door needs
the extra `robotics`. Words, such as `pusht flow`, pick the jobs that have them all.
"""

import sys
from pathlib import Path

from jobs import Row, digest, measure_missing, result, score, train

PUSHT, DOOR = "pusht/pusht_cchi_v7_replay.zarr", "minari/D4RL/door/human-v2"
ADROIT = ["env=gym", "env.id=gymnasium_robotics:AdroitHandDoor-v1"]
TASKS = {
    "pusht": (PUSHT, ["env=pusht"]),
    "pusht_frames": (PUSHT, ["env=pusht", "algo.frames=true"]),
    "pusht_frames_longer": (PUSHT, ["env=pusht", "algo.frames=true", "steps=60000"]),
    "door": (DOOR, ADROIT),
}
FILES = {
    "flow": ["algo/flow.yaml", "head/flow.yaml"],
    "bc_tokens": ["algo/bc_tokens.yaml", "head/tokens.yaml"],
    "bc": [],
}
# The defaults were chosen with Push-T's `flow` on seeds 0 to 2.
SEEDS = {
    ("pusht", "flow"): [3, 4, 5],
    ("pusht", "bc_tokens"): [0],
    ("pusht", "bc"): [0],
    ("pusht_frames", "flow"): [0],
    ("pusht_frames_longer", "flow"): [0],
    ("door", "bc"): [0, 1, 2],
    ("door", "flow"): [0, 1, 2],
}


def recipe(task: str, algo: str) -> str:
    frames = ["recipes/flow/frames.yaml"] if "frames" in task else []
    return digest("algo/bc.yaml", *FILES[algo], *frames)


JOBS = [
    {"task": task, "algo": algo, "seed": seed, "recipe": recipe(task, algo)}
    for (task, algo), seeds in SEEDS.items()
    for seed in seeds
]


def measure(task: str, algo: str, seed: int, recipe: str) -> Row:
    data, env = TASKS[task]
    options = [*env, f"algo={algo}", f"data.path={Path(sys.argv[1], data)}", f"seed={seed}"]
    run = train(f"human/{task}_{algo}_{seed}_{recipe}", *options, "eval.every=0")
    last, fresh = run / "checkpoints/last", f"seed={100 + seed}"  # episodes that chose nothing
    scores = score(last, fresh, episodes=200)
    if (task, algo) == ("pusht", "flow"):
        unlimited = score(last, fresh, "limits.speed=inf", episodes=200)
        scores["success_without_speed_limit"] = unlimited["success_any"]
    return {"train_seconds": result(run)["train_seconds"], **scores}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    measure_missing("human", JOBS, measure, digest("env/pusht.yaml"), sys.argv[2:])

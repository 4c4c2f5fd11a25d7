"""Learns from people's demonstrations, and scores the last checkpoint on 200 fresh episodes.

Usage: python benchmarks/human.py DATA [WORD ...]

DATA holds pusht/pusht_cchi_v7_replay.zarr and minari/D4RL/door/human-v2. The door needs
the extra `robotics`. Words, such as `pusht flow`, pick the jobs that have them all.
"""

import sys
from pathlib import Path

from jobs import Row, digest, measure_missing, result, score, train

from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF

PUSHT, DOOR = "pusht/pusht_cchi_v7_replay.zarr", "minari/D4RL/door/human-v2"
ADROIT = ["env=gym", "env.id=gymnasium_robotics:AdroitHandDoor-v1"]
TASKS = {
    "pusht": (PUSHT, ["env=pusht"]),
    "pusht_frames": (PUSHT, ["env=pusht", "algo.frames=true"]),
    "door": (DOOR, ADROIT),
    "door_no_history": (DOOR, [*ADROIT, "data.history=1"]),
}
FILES = {
    "flow": ["algo/flow.yaml", "head/flow.yaml"],
    "bc_tokens": ["algo/bc_tokens.yaml", "head/tokens.yaml"],
    "bc": [],
}
SEEDS = {
    ("pusht", "flow"): 3,
    ("pusht", "bc_tokens"): 1,
    ("pusht", "bc"): 1,
    ("pusht_frames", "flow"): 1,
    ("door", "flow"): 1,
    ("door_no_history", "flow"): 1,
    ("door", "bc"): 3,
}
JOBS = [
    {"task": task, "algo": algo, "seed": seed, "recipe": digest("algo/bc.yaml", *FILES[algo])}
    for (task, algo), seeds in SEEDS.items()
    for seed in range(seeds)
]


def measure(task: str, algo: str, seed: int, recipe: str) -> Row:
    data, env = TASKS[task]
    options = [*env, f"algo={algo}", f"data.path={Path(sys.argv[1], data)}", f"seed={seed}"]
    run = train(f"human/{task}_{algo}_{seed}_{recipe}", *options, "eval.every=0")
    # Training does not depend on this, so kept runs serve when its default changes.
    execute = read_yaml(CONF / "algo/bc.yaml")["algo"]["execute"]
    scores = score(run / "checkpoints/last", f"execute={execute}", episodes=200)
    return {"train_seconds": result(run)["train_seconds"], **scores}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    measure_missing("human", JOBS, measure, digest("env/pusht.yaml"), sys.argv[2:])

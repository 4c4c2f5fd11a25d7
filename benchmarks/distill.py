"""Teaches a camera policy for each of MT10's tasks, and scores it on 50 fresh episodes.

Usage: python benchmarks/distill.py TEACHERS [WORD ...]

TEACHERS holds a `sac` run for each task, as <task>_0, as `learning.py` leaves them. Each policy
is also scored on black frames. On pick-place, it is scored under new looks: each colour moves by up
to 0.3, which is twice `randomize`'s default, and the cameras by up to 2 cm and 3 degrees.
"""

import sys
from pathlib import Path

import numpy as np
from jobs import MT10, Row, digest, measure_missing, result, score, train

from fastwam import load_policy
from fastwam.envs import ActionRepeat, EnforceMaxPathLength, MetaWorldEnv
from fastwam.runs.seeds import first_evaluation_seed

RECIPE = digest("algo/distill.yaml", "algo/bc.yaml", "wrapper/randomize.yaml")
LOOKS = [
    "env.wrappers=[randomize,time_limit,action_repeat,camera,arm_state]",
    *(f"wrapper.randomize.{name}=null" for name in ("mass", "friction", "damping", "gains")),
]


def on_black_frames(checkpoint: Path, task: str, episodes: int = 50) -> float:
    policy, successes = load_policy(checkpoint), 0
    black = {key: np.zeros(policy.spec.inputs[key].shape, np.uint8) for key in policy.spec.cameras}
    env = ActionRepeat(EnforceMaxPathLength(MetaWorldEnv(task), 200), 2)
    for episode in range(episodes):
        state, _ = env.reset(seed=first_evaluation_seed(1000) + episode)
        success = truncated = False
        while not (success or truncated):
            state, _, _, truncated, info = env.step(policy.predict(black | {"state": state[:4]})[0])
            success = info["success_in_repeat"]
        successes += success
    return successes / episodes


def measure(task: str, looks: str) -> Row:
    teacher = Path(sys.argv[1], f"{task}_0")
    job = ["algo=distill", f"teacher={teacher}", "trust=true", "eval.every=0"]
    run = train(f"distill_{RECIPE}/{task}_{looks}", *job, *LOOKS * (looks == "randomized"))
    row = {"train_seconds": result(run)["train_seconds"]}
    row["teacher_success_any"] = score(teacher, "trust=true")["success_any"]
    if looks == "fixed":
        row |= score(run) | {"black_frames_success_any": on_black_frames(run, task)}
    if task == "pick-place-v3":
        row["new_looks_success_any"] = score(run, *LOOKS, "wrapper.randomize.colour=0.3")[
            "success_any"
        ]
    return row


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = [{"task": "pick-place-v3", "looks": "randomized"}]
    jobs += [{"task": task, "looks": "fixed"} for task in MT10]
    measure_missing("distill", jobs, measure, RECIPE, sys.argv[2:])

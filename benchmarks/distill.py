"""Teaches camera policies for MT10, task by task and as one, and scores 50 fresh episodes a task.

Usage: python benchmarks/distill.py TEACHERS [WORD ...]

TEACHERS holds a `sac` run for each task, as <task>_0, as `learning.py` leaves them, and one of
`many_tasks.py` as MT10_0.

Each policy is also scored on black frames. On pick-place, it is scored under new looks: each colour
moves by up to 0.3, twice `randomize`'s default, and the cameras by up to 2 cm and 3 degrees.
"""

import sys
from pathlib import Path

from black_frames import on_black_frames
from jobs import MT10, Row, digest, measure_missing, result, score, train

RECIPE = digest("algo/distill.yaml", "algo/bc.yaml", "wrapper/randomize.yaml")
VARIED = digest("recipes/bc/varied_looks.yaml")
LOOKS = [
    "env.wrappers=[randomize,time_limit,action_repeat,camera,arm_state]",
    *(f"wrapper.randomize.{name}=null" for name in ("mass", "friction", "damping", "gains")),
]


def measure(task: str, looks: str, recipe: str = "") -> Row:
    teacher = Path(sys.argv[1], f"{task}_0")
    job = ["algo=distill", f"teacher={teacher}", "trust=true", "eval.every=0"]
    run = train(f"distill_{RECIPE}/{task}_{looks}{recipe}", *job, *LOOKS * (looks == "randomized"))
    row = {"train_seconds": result(run)["train_seconds"]}
    row["teacher_success_any"] = score(teacher, "trust=true")["success_any"]
    if looks == "fixed":
        row |= score(run) | {"black_frames_success_any": on_black_frames(run)}
    if task == "pick-place-v3":
        row["new_looks_success_any"] = score(run, *LOOKS, "wrapper.randomize.colour=0.3")[
            "success_any"
        ]
    return row


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = [{"task": "pick-place-v3", "looks": "randomized", "recipe": VARIED}]
    jobs += [{"task": task, "looks": "fixed"} for task in (*MT10, "MT10")]
    measure_missing("distill", jobs, measure, RECIPE, sys.argv[2:])

"""Trains `algo=pixel_sac` from frames and four state values, and scores it on 50 fresh episodes.

Usage: python benchmarks/pixels.py [WORD ...]

A run stops once 30 episodes reach 90%. `blank` is trained on black frames, for as many steps as
`default` took. Rows are saved as they come, and not run again. Words pick some of them.
"""

import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
from jobs import Row, curve, digest, measure_missing, result, score, train

TASKS = ["window-close-v3", "button-press-topdown-v3"]
JOBS = [
    *(
        {"variant": name, "task": task, "seed": 0}
        for name in ("default", "blank")
        for task in TASKS
    ),
    {"variant": "dynamics", "task": TASKS[0], "seed": 0},
]
RECIPE = digest("algo/pixel_sac.yaml", "algo/sac.yaml")
BLANK = [
    "+wrapper.blank._target_=pixels.BlankFrames",
    "env.wrappers=[time_limit,action_repeat,camera,blank]",
]


class BlankFrames(gym.ObservationWrapper):
    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return {**observation, "image": 0 * observation["image"]}


def run(variant: str, task: str, seed: int) -> Path:
    settings = [f"env.task={task}", f"seed={seed}", "eval.stop_at=0.9", "eval.confirm_episodes=20"]
    if variant == "blank":
        steps = result(run("default", task, seed))["steps"]
        settings += [*BLANK, f"steps={steps}"]
    if variant == "dynamics":
        settings += ["algo.dynamics_weight=1"]
    return train(f"pixels_{RECIPE}/{variant}_{task}_{seed}", "algo=pixel_sac", *settings)


def measure(**job: Any) -> Row:
    folder = run(**job)
    scores = score(folder / "checkpoints/last", "trust=true")
    return {"steps": result(folder)["steps"], **scores, **curve(folder, "success_final")}


if __name__ == "__main__":
    paths = [str(Path(__file__).parent.absolute()), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)  # for the runs to find BlankFrames
    measure_missing("pixels", JOBS, measure, RECIPE, sys.argv[1:])

"""Trains `experiment=go1`, and measures how the last checkpoint follows its commands.

Usage: python benchmarks/go1.py [SEED]

It plays 32 fresh episodes under the task's own reward. A robot whose actions are all 0, and which
therefore stands still, plays the same ones.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from jobs import Row, digest, evaluations, measure_missing, result, train

from fastwam import load_policy
from fastwam.envs import EnvPoolEnv

RECIPE = digest(
    "algo/sac.yaml",
    *(f"recipes/sac/{name}.yaml" for name in ("no_success", "long_horizon")),
    "experiment/go1.yaml",
)
EPISODES = 32
# Of privileged_state, which has no noise: forward and sideways in m/s, and turning in rad/s.
COMMAND, VELOCITY = [45, 46, 47], [57, 58, 50]


def play(act: Callable[[np.ndarray], Any]) -> Row:
    env = EnvPoolEnv("Go1JoystickFlatTerrain-v1", num_envs=EPISODES, seed=2**30)
    obs, is_up, total, errors = env.reset()[0], np.ones(EPISODES, bool), 0.0, []
    for _ in range(env.max_episode_steps):
        obs, rewards, fell, *_ = env.step(act(obs["state"]))
        state, total = obs["privileged_state"][is_up], total + rewards[is_up].sum()
        errors.append(state[:, VELOCITY] - state[:, COMMAND])
        is_up &= ~fell
    rms = np.sqrt(np.square(np.concatenate(errors)).mean(0))
    return {
        "return_mean": round(float(total) / EPISODES, 1),
        "falls": int((~is_up).sum()),
        "rms_errors": [round(float(error), 2) for error in rms],
    }


def measure(seed: int) -> Row:
    run = train(f"go1_{RECIPE}/{seed}", "experiment=go1", f"seed={seed}")
    policy = load_policy(run / "checkpoints/last")
    curve = [[line["sim_steps"], round(line["return_mean"], 1)] for line in evaluations(run)]
    return {
        "trained": play(lambda state: policy.predict({"state": state})[0]),
        "standing": play(lambda state: np.zeros((len(state), 12))),
        "train_seconds": result(run)["train_seconds"],
        "curve": curve,
    }


if __name__ == "__main__":
    measure_missing("go1", [{"seed": seed} for seed in (0, 1)], measure, RECIPE, sys.argv[1:])

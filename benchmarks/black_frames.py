"""The control for a camera policy on Meta-World: its any-step success when it sees nothing."""

from pathlib import Path

import numpy as np

from fastwam import load_policy
from fastwam.envs import ActionRepeat, EnforceMaxPathLength, MetaWorldEnv
from fastwam.runs.seeds import first_evaluation_seed


def on_black_frames(checkpoint: Path, task: str, episodes: int = 50) -> float:
    policy, successes = load_policy(checkpoint), 0
    black = {key: np.zeros(policy.spec.inputs[key].shape, np.uint8) for key in policy.spec.cameras}
    env = ActionRepeat(EnforceMaxPathLength(MetaWorldEnv(task), 200), 2)
    for episode in range(episodes):
        state, _ = env.reset(seed=first_evaluation_seed(1000) + episode)
        success = truncated = False
        while not (success or truncated):
            seen = state[: policy.spec.inputs["state"].shape[0]]
            state, _, _, truncated, info = env.step(policy.predict(black | {"state": seen})[0])
            success = info["success_in_repeat"]
        successes += success
    return successes / episodes

"""The control for a camera policy on Meta-World: its any-step success when it sees nothing."""

from pathlib import Path

import numpy as np

from fastwam import load_policy
from fastwam.envs import ActionRepeat, EnforceMaxPathLength, MetaWorldEnv
from fastwam.runs.seeds import first_evaluation_seed


def on_black_frames(checkpoint: Path, task: str, episodes: int = 50) -> float:
    policy, successes = load_policy(checkpoint), 0
    black = {key: np.zeros(policy.spec.inputs[key].shape, np.uint8) for key in policy.spec.cameras}
    (state_size,) = policy.spec.inputs["state"].shape
    env = ActionRepeat(EnforceMaxPathLength(MetaWorldEnv(task), 200), 2)
    for episode in range(episodes):
        state, _ = env.reset(seed=first_evaluation_seed(1000) + episode)
        memory, success, truncated = None, False, False
        while not (success or truncated):
            action, memory = policy.predict(black | {"state": state[:state_size]}, memory)
            state, _, _, truncated, info = env.step(action)
            success = info["success_in_repeat"]
        successes += success
    return successes / episodes

"""Seeded random rollouts, from which a run without demonstrations takes its statistics."""

from copy import deepcopy

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.envs.normalize import FLAT_KEY, float_fields
from fastwam.envs.types import Env
from fastwam.errors import FastwamError
from fastwam.runs.seeds import own_randomness, training_episode_seed


def probe_episodes(env: Env, steps: int, hold: int, seed: int) -> list[Episode]:
    """Play `steps` steps, holding each random action for `hold` so that it gets somewhere."""
    keys = list(float_fields(env.observation_space))
    space = deepcopy(env.action_space)  # a class may share its own with the agent's envs
    space.seed(seed)
    episodes: list[Episode] = []
    with own_randomness(seed):
        while steps > 0:
            obs, _ = env.reset(seed=training_episode_seed(seed, len(episodes)))
            states: dict[str, list[np.ndarray]] = {key: [] for key in keys}
            actions = []
            for step in range(steps):
                if step % hold == 0:
                    action = space.sample()
                parts = obs if isinstance(obs, dict) else {FLAT_KEY: obs}
                for key in keys:
                    if not np.isfinite(parts[key]).all():
                        raise FastwamError(
                            f"The observation is NaN or infinite at step {step} of an episode "
                            "played to gather statistics."
                        )
                    states[key].append(np.array(parts[key]).ravel())
                actions.append(np.ravel(action))
                obs, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    break
            steps -= len(actions)
            state = {key: np.stack(rows) for key, rows in states.items()}
            episodes.append(Episode(action={"action": np.stack(actions)}, state=state))
    return episodes

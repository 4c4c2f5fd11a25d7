"""Our SAC, wrappers and callback in a plain Stable-Baselines3 script, without Hydra.

Usage: python examples/plain_sb3.py [STEPS]
"""

import sys
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from fastwam.agents import FastSAC
from fastwam.envs import ActionRepeat, ActionSmoothness, EpisodeMonitor
from fastwam.evaluation import EvalMetricCallback


def make_env() -> gym.Env[Any, Any]:
    return EpisodeMonitor(ActionSmoothness(ActionRepeat(gym.make("Pendulum-v1"), repeat=2)))


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 5_000
envs = VecNormalize(DummyVecEnv([make_env]), norm_reward=False)
evaluation = EvalMetricCallback(
    make_env(), eval_freq=1_000, best_model_save_path="outputs/plain_sb3", evaluate_at_end=True
)
FastSAC("MlpPolicy", envs, seed=0).learn(steps, evaluation)
print(evaluation.scores, evaluation.metrics)

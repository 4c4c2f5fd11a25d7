"""What frames cost: time to draw, time to learn from, and memory in replay, beside stock SB3.

Usage: python benchmarks/pixel_costs.py

Both agents get three stacked frames of 84 px, on one thread, and take turns. Memory is the growth
of the process's resident set over steps of random actions.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import psutil
import torch
from jobs import Row, save
from stable_baselines3 import SAC
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from fastwam.agents import FastSAC
from fastwam.envs import ActionRepeat, ArmState, CameraObservation, FrameStack, MetaWorldEnv
from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF

TASK, ROUNDS, STEPS, STORED_STEPS = "window-close-v3", 3, 10, 2500


def frames(draft: bool = True, shadows: bool = False) -> CameraObservation:
    env = ActionRepeat(MetaWorldEnv(TASK, horizon=200, shadows=shadows), 2)
    return CameraObservation(env, draft=draft)


def ours(**changes: Any) -> OffPolicyAlgorithm:
    settings = read_yaml(CONF / "algo/pixel_sac.yaml")["algo"] | changes
    del settings["_target_"]
    return FastSAC("MultiInputPolicy", FrameStack(ArmState(frames(), 4), 3), **settings)


def stock(**changes: Any) -> OffPolicyAlgorithm:
    env: Any = FrameStack(frames(), 3)
    env = gym.wrappers.TransformObservation(
        env, lambda o: o["image"], env.observation_space["image"]
    )
    return SAC("CnnPolicy", env, buffer_size=10_000, device="cpu", **changes)


def kilobytes_a_step(model: OffPolicyAlgorithm) -> float:
    model.learning_starts = 10**9
    model.learn(300)
    before = psutil.Process().memory_info().rss
    model.learn(STORED_STEPS, reset_num_timesteps=False)
    return round((psutil.Process().memory_info().rss - before) / STORED_STEPS / 1000, 1)


def race(contenders: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Return each one's median milliseconds for a step."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, steps in contenders.items():
            began = time.perf_counter()
            steps()
            times[name].append((time.perf_counter() - began) * 1000 / STEPS)
    return {name: round(statistics.median(values[1:]), 1) for name, values in times.items()}


def drawing() -> list[Row]:
    envs = {"draft": frames(), "full": frames(False), "full, shadows": frames(False, True)}
    starts = {name: env.env.reset(seed=0)[0] for name, env in envs.items()}
    times = race(
        {n: lambda n=n: [envs[n].observation(starts[n]) for _ in range(STEPS)] for n in envs}
    )
    return [{"name": name, "ms_a_frame": value} for name, value in times.items()]


def learning() -> list[Row]:
    # Ours goes first, so that it cannot reuse memory that another has freed.
    models = {"pixel_sac": ours(), "stock": stock()}
    memory = {name: kilobytes_a_step(model) for name, model in models.items()}
    models["stock, our batches"] = stock(batch_size=64, train_freq=2, learning_starts=0)
    for model in models.values():
        model.learning_starts = 0
    times = race(
        {n: lambda m=m: m.learn(STEPS, reset_num_timesteps=False) for n, m in models.items()}
    )
    return [
        {"name": name, "steps_per_second": round(1000 / ms, 1), "kb_a_step": memory.get(name)}
        for name, ms in times.items()
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = learning() + drawing()
    print(*rows, sep="\n")
    save("pixel_costs", rows)

"""`algo=sac` at its defaults on DeepMind Control and gym's MuJoCo tasks.

Usage: python benchmarks/control.py PART [WORD ...]

dmc     Six tasks for 500k simulator steps.
joints  The humanoid and the dog for 1M simulator steps.
gym     Four tasks for 200k steps, in the version that the peers used, and today's Ant.
pool    Gathers steps from 64 EnvPool envs without updates, in turns with bare EnvPool.
plot    Draws docs/images/control.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each run's last checkpoint is scored on ten fresh episodes. Rows are saved as they come, and not run
again. Words, such as a task, pick some of them.
"""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jobs import RESULTS, Row, digest, evaluations, measure_missing, result, save, score, train
from learning_plot import OURS, STOCK
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.agents import FastSAC
from fastwam.agents.finite import VecFiniteGuard
from fastwam.envs import EnvPoolEnv
from fastwam.envs.batched import BatchedVecEnv
from fastwam.reports.published import read_published
from fastwam.runs.files import read_json


@dataclass(frozen=True)
class Suite:
    """`steps` counts agent steps, and `recipes` names those that only some of the suites have."""

    tasks: Sequence[str]
    env: Sequence[str]
    steps: int
    peer: str
    recipes: Sequence[str] = ()
    seeds: Sequence[int] = (0, 1)

    @property
    def recipe(self) -> str:
        files = (f"recipes/sac/{name}.yaml" for name in ("no_success", *self.recipes))
        return digest("algo/sac.yaml", "env/dmc.yaml", *files)


DMC, GYM = ("env=dmc", "env.task={}"), ("env=gym", "env.id={}")
SIX = [
    *("walker-run", "cheetah-run", "quadruped-run"),
    *("hopper-hop", "finger-turn-hard", "acrobot-swingup"),
]
FIVE = ["HalfCheetah-v4", "Hopper-v4", "Walker2d-v4", "Ant-v4", "Ant-v5"]
SUITES = {
    "dmc": Suite(SIX, DMC, 250_000, "tdmpc2"),
    "joints": Suite(["humanoid-walk", "dog-walk"], DMC, 500_000, "tdmpc2", ["many_joints"], [0]),
    "gym": Suite(FIVE, GYM, 200_000, "flashsac", ["long_horizon"]),
}


def measure(suite: Suite, task: str, seed: int) -> Row:
    job = [*(setting.format(task) for setting in suite.env), f"seed={seed}", f"steps={suite.steps}"]
    run = train(f"control_{suite.recipe}/{task}_{seed}", *job)
    ending = {key: result(run)[key] for key in ("sim_steps", "train_seconds")}
    curve = [[line["sim_steps"], round(line["return_mean"])] for line in evaluations(run)]
    return score(run / "checkpoints/last", episodes=10) | ending | {"curve": curve}


def pool(envs: int = 64, steps: int = 100) -> None:
    import envpool

    task, rows = "Go1JoystickFlatTerrain-v1", []
    bare = envpool.make_gymnasium(task, num_envs=envs)
    ours = VecNormalize(VecFiniteGuard(BatchedVecEnv(EnvPoolEnv(task, num_envs=envs), seed=0)))
    agent = FastSAC("MultiInputPolicy", ours, learning_starts=0, gradient_steps=0, hold_rate=0.0)
    agent.learn(envs)
    bare.reset()
    for _ in range(5):
        began = time.perf_counter()
        for actions in np.random.default_rng(0).uniform(-1, 1, (steps, envs, 12)):
            bare.step(actions)
        between = time.perf_counter()
        agent.learn(envs * steps, reset_num_timesteps=False)
        seconds = {"bare": between - began, "ours": time.perf_counter() - between}
        rows.append({name: round(envs * steps / x) for name, x in seconds.items()})
    save("control_pool", rows, ratio=round(np.median([x["ours"] / x["bare"] for x in rows]), 2))


def plot() -> None:
    file = Path(os.environ["FASTWAM_SAMPLE_DATA"], "published/control_returns.csv")
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    panels = iter(figure.subplots(3, 4).flat)
    unpublished = ["Ant-v5"]
    for part, suite in SUITES.items():
        rows = read_json(RESULTS / f"control_{part}.json")["results"]
        peers = read_published(file, [suite.peer])
        for task in (task for task in suite.tasks if task not in unpublished):
            axes = next(panels)
            for row in (row for row in rows if row["task"] == task):
                label = "algo=sac" if row["seed"] == 0 else None
                axes.plot(*zip(*row["curve"], strict=True), color=OURS, label=label)
                last = row["sim_steps"]
            (theirs,) = (curve for curve in peers if curve.is_of(task))
            points = [point for point in theirs.points.items() if point[0] <= last]
            axes.plot(*zip(*points, strict=True), "o--", ms=3, color=STOCK, label=theirs.label)
            axes.set(title=task, xlim=(0, None), ylim=(0, None))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.spines[["top", "right"]].set_visible(False)
            if task == suite.tasks[0]:
                axes.legend(frameon=False, fontsize=7)
    figure.supxlabel("Simulator steps")
    figure.supylabel("Return")
    figure.savefig("docs/images/control.png", dpi=90)


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "plot":
        plot()
    elif part == "pool":
        pool()
    elif suite := SUITES.get(part):
        jobs = [{"task": task, "seed": seed} for seed in suite.seeds for task in suite.tasks]
        measure_missing(f"control_{part}", jobs, partial(measure, suite), suite.recipe, words)
    else:
        sys.exit(__doc__)

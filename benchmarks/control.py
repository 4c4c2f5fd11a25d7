"""`algo=sac` at its defaults on DeepMind Control and gym's MuJoCo tasks.

Usage: python benchmarks/control.py PART [WORD ...]

dmc   Six tasks for 200k simulator steps.
gym   Four tasks for 100k simulator steps.
pool  Gathers steps from 64 EnvPool envs without updates, in turns with bare EnvPool.
plot  Draws docs/images/control.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each run's last checkpoint is scored on ten fresh episodes. Rows are saved as they come, and not run
again. Words, such as a task, pick some of them.
"""

import os
import sys
import time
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

TASKS = {
    "dmc": [
        *("walker-run", "cheetah-run", "quadruped-run"),
        *("hopper-hop", "finger-turn-hard", "acrobot-swingup"),
    ],
    "gym": ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"],
}
PEERS = {"dmc": "tdmpc2", "gym": "flashsac"}
STEPS = 100_000  # agent steps
RECIPE = digest("algo/sac.yaml", "recipes/sac/no_success.yaml", "env/dmc.yaml")


def measure(task: str, seed: int) -> Row:
    env = ["env=dmc", f"env.task={task}"] if task in TASKS["dmc"] else ["env=gym", f"env.id={task}"]
    run = train(f"control_{RECIPE}/{task}_{seed}", *env, f"seed={seed}", f"steps={STEPS}")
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
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    panels = iter(figure.subplots(2, 5).flat)
    for part, tasks in TASKS.items():
        rows = read_json(RESULTS / f"control_{part}.json")["results"]
        peers = read_published(file, [PEERS[part]])
        for task, axes in zip(tasks, panels, strict=False):
            for row in (row for row in rows if row["task"] == task):
                axes.plot(*zip(*row["curve"], strict=True), color=OURS, label="algo=sac")
                last = row["sim_steps"]
            (theirs,) = (curve for curve in peers if curve.is_of(task.replace("-v5", "-v4")))
            points = [point for point in theirs.points.items() if point[0] <= last]
            axes.plot(*zip(*points, strict=True), "o--", ms=3, color=STOCK, label=theirs.label)
            axes.set(title=task, xlim=(0, None), ylim=(0, None))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.spines[["top", "right"]].set_visible(False)
            if task == tasks[0]:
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
    elif part in TASKS:
        jobs = [{"task": task, "seed": seed} for seed in (0, 1) for task in TASKS[part]]
        measure_missing(f"control_{part}", jobs, measure, RECIPE, words)
    else:
        sys.exit(__doc__)

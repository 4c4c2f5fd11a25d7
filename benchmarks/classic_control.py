"""Trains the algorithms as shipped on Pendulum and CartPole, and scores 50 fresh episodes.

Usage: python benchmarks/classic_control.py [ALGO ...]

Naming algorithms measures only those, and keeps the other rows.
"""

import sys

from jobs import RESULTS, Row, measure_each, result, save, score, train

from fastwam.runs.files import read_json
from fastwam.runs.provenance import hardware

RUNS = [
    ("Pendulum-v1", "sac", "steps=10000"),
    ("Pendulum-v1", "sac_classic", "steps=10000", "algo.precision=float32"),
    ("Pendulum-v1", "sac_classic", "steps=10000", "algo.precision=bfloat16"),
    ("Pendulum-v1", "td3", "steps=15000"),
    ("Pendulum-v1", "ppo"),
    ("CartPole-v1", "ppo"),
    ("CartPole-v1", "dqn"),
]


def measure(job: tuple[str, ...]) -> Row:
    env, algo, *overrides = job
    name = "_".join(job).replace("=", "_")
    run = train(f"classic_control/{name}", "env=gym", f"env.id={env}", f"algo={algo}", *overrides)
    row = {"env": env, "algo": algo, "overrides": overrides, "seed": 0, "cpu": hardware()["cpu"]}
    return {**row, "steps": result(run)["steps"], **score(run)}


if __name__ == "__main__":
    algos = sys.argv[1:] or [algo for _, algo, *_ in RUNS]
    if not set(algos) <= {algo for _, algo, *_ in RUNS}:
        sys.exit(__doc__)
    stored = read_json(RESULTS / "classic_control.json")["results"]
    kept = [row for row in stored if row["algo"] not in algos]
    save("classic_control", kept + measure_each(measure, [run for run in RUNS if run[1] in algos]))

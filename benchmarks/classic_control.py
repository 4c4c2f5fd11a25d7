"""Trains the algorithms as shipped on Pendulum and CartPole, and scores 50 fresh episodes.

Usage: python benchmarks/classic_control.py
"""

from jobs import Row, measure_each, result, save, score, train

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
    row = {"env": env, "algo": algo, "overrides": overrides, "seed": 0}
    return {**row, "steps": result(run)["steps"], **score(run)}


if __name__ == "__main__":
    save("classic_control", measure_each(measure, RUNS))

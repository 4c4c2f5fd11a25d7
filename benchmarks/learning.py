"""Trains one agent per Meta-World task, and scores the last checkpoint on 50 fresh episodes.

Usage: python benchmarks/learning.py PART [WORD ...]

mt10      MT10's tasks for 100k simulator steps, seeds 0 to 2, and drawer-open on seeds 3 and 4 too.
unseen    Five other tasks, drawn at random, seed 0.
clock     Ours and stock SB3's SAC on three of MT10's tasks, seed 0. Keep the machine quiet.
ablation  The recipe with one change at a time, on those three for 50k simulator steps, seed 0.
plot      Draws docs/images/learning.png. $FASTWAM_SAMPLE_DATA has the published curves.

Each row is saved as it comes. Those that results/ holds for today's settings are not run again.
Words, such as a task and a seed, pick some of the rows.
"""

import random
import sys

from jobs import MT10, Row, curve, digest, measure_missing, result, score, train

THREE_TASKS = ["window-open-v3", "reach-v3", "button-press-topdown-v3"]  # solved within 50k
ABLATIONS = {
    "independent noise": ["algo.noise_correlation=0"],
    "scalar critics": ["algo.n_atoms=1"],
    "one-step returns": ["algo.n_steps=1"],
    "no layer norm": ["algo.layer_norm=false"],
    "bfloat16": ["algo.precision=bfloat16"],
}
VARIANTS = {"sac": [], "sb3_sac": ["algo=sb3_sac", "normalizer=none"], **ABLATIONS}
RECIPE = digest("algo/sac.yaml", "algo/sb3_sac.yaml", "env/metaworld.yaml")


def unseen_tasks() -> list[str]:
    import metaworld

    return random.Random(0).sample(sorted(metaworld.ALL_V3_ENVIRONMENTS.keys() - set(MT10)), 5)


def jobs(part: str) -> list[Row]:
    if part == "mt10":
        pairs = [(task, seed) for seed in range(3) for task in MT10]
        pairs += [("drawer-open-v3", 3), ("drawer-open-v3", 4)]
        runs = [("sac", task, seed, 100_000) for task, seed in pairs]
    elif part == "unseen":
        runs = [("sac", task, 0, 100_000) for task in unseen_tasks()]
    elif part == "clock":  # stock SB3 gets more seconds, though fewer steps
        budgets = {"sac": 50_000, "sb3_sac": 20_000}
        runs = [(name, task, 0, steps) for task in THREE_TASKS for name, steps in budgets.items()]
    else:
        runs = [(name, task, 0, 50_000) for name in ("sac", *ABLATIONS) for task in THREE_TASKS]
    return [dict(zip(("variant", "task", "seed", "sim_steps"), run, strict=True)) for run in runs]


def measure(variant: str, task: str, seed: int, sim_steps: int) -> Row:
    name = f"learning_{RECIPE}/{variant.replace(' ', '_')}_{sim_steps}/{task}_{seed}"
    settings = [f"env.task={task}", f"seed={seed}", f"steps={sim_steps // 2}", *VARIANTS[variant]]
    run = train(name, *settings, "eval.every=2500", "eval.stop_at=null")
    assert result(run)["sim_steps"] == sim_steps
    return score(run / "checkpoints/last") | curve(run, "success_final")


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "plot":
        from learning_plot import plot

        plot(THREE_TASKS)
    elif part in ("mt10", "unseen", "clock", "ablation"):
        measure_missing(f"learning_{part}", jobs(part), measure, RECIPE, words)
    else:
        sys.exit(__doc__)

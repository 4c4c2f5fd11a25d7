"""`algo=sac` beyond Meta-World, scored at its last checkpoint on 50 fresh episodes.

Usage: python benchmarks/other_robots.py PART [WORD ...]

locomotion  Ours and stock SB3's SAC on HalfCheetah and Hopper for 100k steps, seeds 0 and 1.
lift        robosuite's Lift, until it is solved. Run it with `.venv-robosuite/bin/python`.

Rows are saved as they come, and not run again. Words, such as a task, pick some of them.
"""

import sys

from jobs import Row, curve, digest, measure_missing, result, score, train

LOCOMOTION = [
    {"task": task, "algo": algo, "seed": seed}
    for seed in (0, 1)
    for task in ("HalfCheetah-v5", "Hopper-v5")
    for algo in ("sac", "sb3_sac")
]
LIFT_RECIPE = digest("algo/sac.yaml", "env/robosuite.yaml")


def locomotion(task: str, algo: str, seed: int) -> Row:
    settings = ["env=gym", f"env.id={task}", f"algo={algo}", "algo.gamma=0.99", f"seed={seed}"]
    if algo == "sb3_sac":
        settings.append("normalizer=none")
    name = f"locomotion/{algo}_{digest(f'algo/{algo}.yaml')}_{task}_{seed}"
    run = train(name, *settings, "steps=100000", "eval.every=10000", "eval.episodes=3")
    return score(run / "checkpoints/last") | curve(run, "return_mean")


def lift(seed: int) -> Row:
    run = train(f"lift_{LIFT_RECIPE}/{seed}", "env=robosuite", f"seed={seed}", "eval.stop_at=0.9")
    scores = score(run / "checkpoints/last")
    return {"steps": result(run)["steps"], **scores, **curve(run, "success_final")}


if __name__ == "__main__":
    part, *words = sys.argv[1:] or [""]
    if part == "locomotion":
        recipe = digest("algo/sac.yaml", "algo/sb3_sac.yaml")
        measure_missing(part, LOCOMOTION, locomotion, recipe, words)
    elif part == "lift":
        measure_missing(part, [{"seed": 0}], lift, LIFT_RECIPE, words)
    else:
        sys.exit(__doc__)

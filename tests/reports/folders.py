"""Small run folders, as training leaves them, and a report over them."""

import json
from copy import deepcopy

import yaml

from fastwam.reports.report import analyse
from fastwam.reports.runs import read_runs
from fastwam.reports.statistics import Estimator
from fastwam.reports.summary import Options

CONFIG = {
    "run_dir": None,
    "seed": 0,
    "steps": 300,
    "video": {"episodes": 1},
    "eval": {"every": 100, "deterministic": True},
    "wrapper": {
        "time_limit": {"_target_": "fastwam.envs.EnforceMaxPathLength", "max_path_length": 200},
        "frame_stack": {"_target_": "fastwam.envs.FrameStack", "k": 3},
        "video_recorder": {"_target_": "fastwam.envs.VideoRecorder", "fps": 30},
    },
    "normalizer": {"cache_dir": "cache"},
    "env": {
        "_target_": "fastwam.envs.MetaWorldEnv",
        "task": "push-v3",
        "goal_seed": None,
        "camera": "corner4",
        "wrappers": ["time_limit"],
        "eval_wrappers": ["time_limit"],
    },
    "algo": {"_target_": "fastwam.agents.FastSAC", "learning_rate": 0.001, "gamma": 0.95},
}


def write_run(folder, scores=(0.5,), changes=None, field="success_final", **result):
    """Write an evaluation every 100 steps. `status=None` leaves out the result."""
    config = deepcopy(CONFIG)
    for key, value in (changes or {}).items():
        *parents, leaf = key.split(".")
        node = config
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    lines = (
        {"step": 100 * n, "sim_steps": 200 * n, "train_seconds": 1.5 * n, field: score}
        for n, score in enumerate(scores, 1)
    )
    if scores:
        (folder / "evaluations.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    if (result := {"status": "finished"} | result)["status"]:
        (folder / "result.json").write_text(json.dumps(result))
    return folder


def write_group(folder, by_task, changes=None, field="success_final"):
    """Write a run for each final score in `{task: scores}`."""
    for task, scores in by_task.items():
        for seed, score in enumerate(scores):
            own = {"env.task": task, "seed": seed, **(changes or {})}
            write_run(folder / f"{task}_{seed}", [score], own, field)


def report_on(*roots, published=(), **changes):
    options = {"score": None, "lower_is_better": False, "scale": {}, "names": {}, "top": 10}
    options = Options(**options | changes, estimator=Estimator(200, 0))
    return analyse(read_runs(roots), options, published)


def labels(report):
    return [[group.label for group in s.summary.protocol.groups] for s in report.sections]

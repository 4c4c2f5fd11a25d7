"""Trains `algo=sac` on rewards from 50 videos, and scores its last checkpoint on fresh episodes.

Usage: python benchmarks/video_rewards.py WORD ...

Words, such as `tcc` or a task, pick the jobs that have them all. "whole" videos are the scripted
expert's episodes from both cameras, and "short" ones are mp4 files from the fixed camera that end
at its first success. A run has 80,000 simulator steps with the signal "none", and with "success" up
to 300,000 or until its early stop. The reward "nothing" is the comparison: the env's success alone.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
from jobs import (
    MT10,
    RUNS,
    Row,
    curve,
    demonstrations,
    digest,
    fastwam,
    measure_missing,
    result,
    score,
    train,
)

from fastwam.data import load_episodes
from fastwam.runs.files import read_json, replacing

TASKS = ["window-close-v3", "button-press-topdown-v3", "drawer-open-v3", "door-open-v3"]
AGENT, LEARNED = digest("algo/sac.yaml"), digest("reward/progress.yaml")
JOBS = [
    {"reward": reward, "videos": videos, "signal": signal, "task": task, "seed": 0}
    | {"recipe": None if reward == "nothing" else LEARNED}
    for reward, videos, signal, tasks in (
        ("progress", "short", "none", TASKS),
        ("progress", "whole", "none", TASKS),
        ("progress", "whole", "success", MT10),
        ("nothing", "no", "success", MT10),
        *((name, "whole", s, TASKS) for name in ("tcc", "classifier") for s in ("none", "success")),
        ("tcc", "whole", "success", ["pick-place-v3"]),
    )
    for task in tasks
]


def short_films(task: str) -> Path:
    if not (folder := RUNS / "films" / task).exists():
        with replacing(folder) as stage:
            stage.mkdir(exist_ok=True)
            for episode in load_episodes(demonstrations(task, frames=True)):
                assert episode.successes is not None
                frames = episode.frames["image"][: episode.successes.argmax() + 2]
                path, size = str(stage / f"{episode.number}.mp4"), frames.shape[2:0:-1]
                with closing(imageio_ffmpeg.write_frames(path, size, macro_block_size=1)) as film:
                    for frame in (None, *frames):
                        film.send(frame)
    return folder


def fitted(reward: str, videos: str, task: str, seed: int) -> Path:
    model = RUNS / f"video_models/{LEARNED}/{reward}_{videos}_{task}_{seed}"
    if not (model / "report.json").exists():
        data = short_films(task) if videos == "short" else demonstrations(task, frames=True)
        with tempfile.TemporaryDirectory() as folder:
            options = [f"seed={seed}", f"out={model}", "overwrite=true", f"run_dir={folder}"]
            fastwam("reward", f"data.path={data}", f"reward={reward}", *options)
    return model


def measure(reward: str, videos: str, signal: str, task: str, seed: int, recipe: str | None) -> Row:
    settings = [f"env.task={task}", f"seed={seed}", f"reward.signal={signal}"]
    settings += [f"steps={40_000 if signal == 'none' else 150_000}"]
    row: Row = {}
    if recipe is not None:
        model = fitted(reward, videos, task, seed)
        settings += [f"reward.path={model}"]
        row["rank_correlation"] = round(read_json(model / "report.json")["rank_correlation"], 2)
    run = train(f"video/{AGENT}_{recipe}/{reward}_{videos}_{signal}_{task}_{seed}", *settings)
    row |= {key: result(run)[key] for key in ("sim_steps", "train_seconds")}
    return row | score(run / "checkpoints/last") | curve(run, "success_any")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    measure_missing("video_rewards", JOBS, measure, AGENT, sys.argv[1:])

"""Measures the start and the peak memory of `algo=flow` on data of real sizes.

Usage: python benchmarks/cameras.py [inspect]

The usual set is 50 episodes of 400 frames from two 640 x 480 cameras, in H.264. Its videos are
links to one moving test pattern. Its start is timed to the first gradient step, beside ffmpeg alone
decoding and scaling the same files, one after another. The larger set needs 9 GB of disk.
`inspect` times that command on the usual set instead.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jobs import FASTWAM, RUNS, Row, fastwam, save

FOLDER = (RUNS / "cameras").absolute()
FFMPEG = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error"]
CAMERAS = ["observation.images.top", "observation.images.wrist"]
FRAMES, JOINTS = 400, 26


def write_set(name: str, episodes: int, cameras: list[str]) -> Path:
    root, video, rng = FOLDER / name, FOLDER / "pattern.mp4", np.random.default_rng(0)
    (root / "meta").mkdir(parents=True)
    if not video.exists():
        source = ["-f", "lavfi", "-i", "testsrc2=size=640x480:rate=30,noise=alls=4:allf=t"]
        as_lerobot = ["-pix_fmt", "yuv420p", "-g", "2", "-crf", "30"]
        subprocess.run([*FFMPEG, *source, "-frames:v", str(FRAMES), *as_lerobot, video], check=True)
    for index in range(episodes):
        walk = rng.normal(size=(FRAMES, JOINTS)).cumsum(0).astype(np.float32)
        column = pa.FixedSizeListArray.from_arrays(walk.ravel(), JOINTS)
        table = pa.table({"action": column, "observation.state": column})
        pq.write_table(table, root / f"{index}.parquet")
        for camera in cameras:
            os.link(video, root / f"{camera}_{index}.mp4")
    info = {
        "codebase_version": "v2.1",
        "fps": 30,
        "features": {camera: {"dtype": "video"} for camera in cameras},
        "data_path": "{episode_index}.parquet",
        "video_path": "{video_key}_{episode_index}.mp4",
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    lines = (json.dumps({"episode_index": index, "length": FRAMES}) for index in range(episodes))
    (root / "meta/episodes.jsonl").write_text("\n".join(lines))
    return root


def bare_ffmpeg(root: Path) -> Row:
    began = time.perf_counter()
    for video in root.glob("*.mp4"):
        scaled = ["-vf", "scale=84:84", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
        subprocess.run([*FFMPEG, "-i", video, *scaled], check=True, stdout=subprocess.DEVNULL)
    return {"job": "bare ffmpeg", "seconds": round(time.perf_counter() - began, 1)}


def run(name: str, root: Path, *overrides: str) -> Row:
    """Time a run until it says that it begins to fit, and take its peak memory at its end."""
    options = ["env=none", "algo=flow", f"data.path={root}", f"run_dir={FOLDER / 'runs' / name}"]
    environ = os.environ | {"FASTWAM_CACHE": str(FOLDER / "cache")}
    began, seconds = time.perf_counter(), 0.0
    command = [*FASTWAM, "train", *options, *overrides]
    job = subprocess.Popen(command, env=environ, stdout=subprocess.PIPE, text=True)
    for line in job.stdout or ():
        if line.startswith("Fitting"):
            seconds = round(time.perf_counter() - began, 1)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    return {"job": name, "seconds": seconds, "peak_megabytes": usage.ru_maxrss // 1024}


def inspection() -> None:
    usual = write_set("usual", 50, CAMERAS)
    rows = [bare_ffmpeg(usual)]
    seconds = fastwam("inspect", f"data.path={usual}", f"run_dir={FOLDER / 'page'}")
    rows.append({"job": "inspect", "seconds": seconds})
    save("inspect", rows, ratio=round(seconds / rows[0]["seconds"], 2))


def starts() -> None:
    usual, frames = write_set("usual", 50, CAMERAS), "algo.frames=true"
    rows = [
        bare_ffmpeg(usual),
        run("usual set", usual, frames, "steps=1", "eval.every=0"),
        run("usual set, cached", usual, frames, "steps=1", "eval.every=0"),
        run("10 times that", write_set("large", 500, CAMERAS), frames, "steps=200"),
        run("a million state frames", write_set("states", 2500, []), "steps=200"),
    ]
    print(*rows, sep="\n")
    save("cameras", rows, start_over_ffmpeg=round(rows[1]["seconds"] / rows[0]["seconds"], 2))


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    inspection() if sys.argv[1:] == ["inspect"] else starts()
    shutil.rmtree(FOLDER)

"""What the benchmarks share: real commands in processes of their own, and the results' files.

Runs are kept under outputs/benchmarks/, so a repeated benchmark picks up where it stopped. Delete
its folder there after changing the code, and set AGAIN=1 to replace the rows that it has published.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from filelock import FileLock

from fastwam.runs.files import read_json, read_yaml, write_text
from fastwam.runs.installation import CONF
from fastwam.runs.machine import CORES_VARIABLE, usable_cores
from fastwam.runs.provenance import hardware

RESULTS = Path(__file__).parent / "results"
RUNS = Path("outputs/benchmarks")
FASTWAM = [sys.executable, "-c", "from fastwam.cli import main; main()"]
BASELINE = "cd5dcbb"  # the last release, which speeds are compared with
MT10 = [
    *("reach-v3", "push-v3", "pick-place-v3", "door-open-v3", "drawer-open-v3", "drawer-close-v3"),
    *("button-press-topdown-v3", "peg-insert-side-v3", "window-open-v3", "window-close-v3"),
]
_NEUTRAL = {
    "train_freq": 1,
    "action_cost": 0.0,
    "task_emphasis": 1.0,
    "critic_batch_norm": False,
}

Row = dict[str, Any]
Item = TypeVar("Item")


def fastwam(*arguments: object, tree: Path | None = None) -> float:
    """Run a command, with the code in another `tree` if one is given, and return its seconds."""
    began = time.perf_counter()
    subprocess.run(
        [*FASTWAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, cwd=tree
    )
    return round(time.perf_counter() - began, 1)


def baseline_tree() -> Path:
    """Return a copy of the `BASELINE` commit, to put on `PYTHONPATH`."""
    tree = (RUNS / BASELINE).absolute()
    if not tree.exists():
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            subprocess.run(["git", "archive", f"--output={archive.name}", BASELINE], check=True)
            shutil.unpack_archive(archive.name, tree)
    return tree


def train(name: str, *overrides: str, tree: Path | None = None) -> Path:
    """Start, resume or skip the run called `name`, and return its folder."""
    run = (RUNS / name).absolute()
    if not (run / "config.yaml").exists():
        fastwam("train", "video.episodes=0", *overrides, f"run_dir={run}", tree=tree)
    elif not (run / "result.json").exists() or result(run)["status"] != "finished":
        fastwam("train", f"resume={run}", "trust=true", tree=tree)
    return run


def result(run: Path) -> Row:
    content: Row = read_json(run / "result.json")
    return content


def evaluations(run: Path) -> list[Row]:
    return [json.loads(line) for line in (run / "evaluations.jsonl").read_text().splitlines()]


def score(checkpoint: Path, *overrides: str, episodes: int = 50) -> Row:
    """Return `eval.py`'s scores on episodes that no training run has been evaluated on."""
    with tempfile.TemporaryDirectory() as out:
        fixed = [f"episodes={episodes}", "video.episodes=0", f"run_dir={out}"]
        fastwam("eval", f"checkpoint={checkpoint}", *fixed, *overrides)
        scores = result(Path(out))
    names = ("return_mean", "success_any", "success_final", "reward_max_mean")
    tasks = {task: own["success_any"] for task, own in scores.get("tasks", {}).items()}
    means = {name: round(scores[name], 3) for name in names if name in scores}
    return means | ({"success_any_by_task": tasks} if tasks else {})


def measure_each(measure: Callable[[Item], Row], items: Iterable[Item]) -> list[Row]:
    """Measure `items`, one on each core or $JOBS at a time, and print each row as it comes."""

    def shown(item: Item) -> Row:
        row = measure(item)
        print(json.dumps(row), flush=True)
        return row

    cores = usable_cores()
    jobs = int(os.environ.get("JOBS", cores))
    share = {CORES_VARIABLE: str(max(cores // jobs, 1))}
    with patch.dict(os.environ, share), ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(shown, items))


def measure_missing(
    name: str, jobs: list[Row], measure: Callable[..., Row], recipe: str, words: Sequence[str] = ()
) -> None:
    """Add to results/`name`.json, as each comes, the rows that it lacks for this `recipe`.

    Each job is `measure`'s arguments, and its row's first fields. `words` picks those that have
    them all among their values.
    """
    path = RESULTS / f"{name}.json"

    def stored() -> list[Row]:
        content = read_json(path) if path.exists() else {}
        return content["results"] if content.get("settings") == recipe else []

    def add(job: Row) -> Row:
        row = job | measure(**job) | {"cpu": hardware()["cpu"]}  # it may differ between rows
        with FileLock(RUNS / f"{name}.lock"):
            others = [old for old in stored() if not _is_row_of(job, old)]
            kept = [old for old in others if any(_is_row_of(each, old) for each in jobs)]
            save(name, [*kept, row], settings=recipe)
        return row

    chosen = [job for job in jobs if set(words) <= set(map(str, job.values()))]
    if not chosen:
        sys.exit(f"No job has all of {' '.join(words)}. The first is {jobs[0]}.")
    done = [] if os.environ.get("AGAIN") else stored()
    measure_each(add, [job for job in chosen if not any(job.items() <= r.items() for r in done)])


def _is_row_of(job: Row, row: Row) -> bool:
    return all(row.get(key) == value for key, value in job.items() if key != "recipe")


def digest(*files: str) -> str:
    """Name the values in some of conf/'s files, so that a changed recipe is measured again.

    A key that is null or `_NEUTRAL` changes nothing, and so does not count.
    """
    settings = [
        {k: x for k, x in read_yaml(CONF / f).items() if x not in (None, _NEUTRAL.get(k))}
        for f in files
    ]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def curve(run: Path, field: str) -> Row:
    """Return a score at each evaluation, and the seconds of training until then."""
    lines = evaluations(run)
    return {
        "curve": [round(line[field], 2) for line in lines],
        "seconds": [round(line["train_seconds"]) for line in lines],
    }


def demonstrations(task: str, frames: bool = False) -> Path:
    """Return a file of 50 episodes from a Meta-World task's scripted expert."""
    path = RUNS / "demonstrations" / f"{task}{'_frames' * frames}.hdf5"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            options = [f"env.task={task}", "episodes=50", f"frames={frames}"]
            with tempfile.TemporaryDirectory() as folder:
                fastwam("collect", *options, f"out={path}", f"run_dir={folder}")
    return path


def save(name: str, rows: list[Row], **facts: Any) -> None:
    """Write results/`name`.json, with a line for each row."""
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in facts.items()]
    lines.append(f'  "hardware": {json.dumps(hardware())}')
    lines.append('  "results": [\n' + ",\n".join(f"    {json.dumps(r)}" for r in rows) + "\n  ]")
    write_text(RESULTS / f"{name}.json", "{\n" + ",\n".join(lines) + "\n}\n")

"""What the benchmarks share: real commands in processes of their own, and the results' files.

Runs are kept under outputs/benchmarks/, so a repeated benchmark picks up where it stopped. Delete
its folder there after changing the code or the recipe.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from fastwam.runs.files import read_json, write_text
from fastwam.runs.machine import usable_cores
from fastwam.runs.provenance import hardware

RESULTS = Path(__file__).parent / "results"
RUNS = Path("outputs/benchmarks")
FASTWAM = [sys.executable, "-c", "from fastwam.cli import main; main()"]
MT10 = [
    *("reach-v3", "push-v3", "pick-place-v3", "door-open-v3", "drawer-open-v3", "drawer-close-v3"),
    *("button-press-topdown-v3", "peg-insert-side-v3", "window-open-v3", "window-close-v3"),
]

Row = dict[str, Any]
Item = TypeVar("Item")


def fastwam(*arguments: object) -> float:
    """Run a command, and return the seconds that it took."""
    began = time.perf_counter()
    subprocess.run([*FASTWAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return round(time.perf_counter() - began, 1)


def train(name: str, *overrides: str) -> Path:
    """Start, resume or skip the run called `name`, and return its folder."""
    run = RUNS / name
    if not (run / "config.yaml").exists():
        fastwam("train", "video.episodes=0", *overrides, f"run_dir={run}")
    elif not (run / "result.json").exists() or result(run)["status"] != "finished":
        fastwam("train", f"resume={run}")
    return run


def result(run: Path) -> Row:
    content: Row = read_json(run / "result.json")
    return content


def evaluations(run: Path) -> list[Row]:
    return [json.loads(line) for line in (run / "evaluations.jsonl").read_text().splitlines()]


def score(checkpoint: Path, episodes: int = 50) -> Row:
    """Return `eval.py`'s scores on episodes that no training run has been evaluated on."""
    with tempfile.TemporaryDirectory() as out:
        overrides = [f"episodes={episodes}", "video.episodes=0", f"run_dir={out}"]
        fastwam("eval", f"checkpoint={checkpoint}", *overrides)
        scores = result(Path(out))
    names = ("return_mean", "success_any", "success_final")
    return {name: round(scores[name], 3) for name in names if name in scores}


def measure_each(measure: Callable[[Item], Row], items: Iterable[Item]) -> list[Row]:
    """Measure `items`, one on each core or $JOBS at a time, and print each row as it comes."""

    def shown(item: Item) -> Row:
        row = measure(item)
        print(json.dumps(row), flush=True)
        return row

    with ThreadPoolExecutor(int(os.environ.get("JOBS", usable_cores()))) as pool:
        return list(pool.map(shown, items))


def save(name: str, rows: list[Row], **facts: Any) -> None:
    """Write results/`name`.json, with a line for each row."""
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in facts.items()]
    lines.append(f'  "hardware": {json.dumps(hardware())}')
    lines.append('  "results": [\n' + ",\n".join(f"    {json.dumps(r)}" for r in rows) + "\n  ]")
    write_text(RESULTS / f"{name}.json", "{\n" + ",\n".join(lines) + "\n}\n")

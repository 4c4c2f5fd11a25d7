"""Times `fastwam stats` on a LeRobot v2 data set, and on one ten times its size.

Usage: python benchmarks/stats_speed.py DATA_SET

Each measurement is a new process with an empty cache. The larger set is ten copies of the smaller.
The transform needs actions and state of one size.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from fastwam.runs.files import read_json, write_json
from fastwam.runs.provenance import hardware

RESULT = Path(__file__).parent / "results" / "stats_speed.json"
HORIZON = 32
TRANSFORMS = {"none": "[]", "relative_joints": "[{type:relative_joints}]"}


def enlarge(source: Path, target: Path, copies: int) -> None:
    """Make a data set whose episodes are links to those of `source`, `copies` times over."""
    info = read_json(source / "meta/info.json")
    listing = (source / "meta/episodes.jsonl").read_bytes().splitlines()
    rows = [json.loads(line) for line in listing] * copies

    def table(root: Path, index: int) -> Path:
        chunk = index // info["chunks_size"]
        return root / str(info["data_path"]).format(episode_chunk=chunk, episode_index=index)

    for index, row in enumerate(rows):
        table(target, index).parent.mkdir(parents=True, exist_ok=True)
        table(target, index).symlink_to(table(source, row["episode_index"]))
    (target / "meta").mkdir()
    write_json(target / "meta/info.json", info | {"total_episodes": len(rows)})
    lines = [json.dumps(row | {"episode_index": index}) for index, row in enumerate(rows)]
    (target / "meta/episodes.jsonl").write_text("\n".join(lines))


def measure(*overrides: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from fastwam.cli import main; main()", "stats"]
        command += [*overrides, f"run_dir={scratch}/run", f"normalizer.cache_dir={scratch}/cache"]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"{' '.join(command)} failed.")
        return {
            "frames": read_json(Path(scratch, "run/stats.json"))["num_transition"],
            "wall_seconds": round(seconds, 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_megabytes": round(usage.ru_maxrss / 1024),  # Linux counts kilobytes
        }


def main(source: Path) -> None:
    results = []
    with tempfile.TemporaryDirectory() as larger:
        enlarge(source, Path(larger), copies=10)
        for name, transforms in TRANSFORMS.items():
            for path in (source, larger):
                data = [f"path={path}", f"horizon={HORIZON}", f"transforms={transforms}"]
                results.append({"transform": name, **measure(*(f"data.{key}" for key in data))})
                print(results[-1])
    summary = {
        "data": source.name,
        "horizon": HORIZON,
        "load_average": round(os.getloadavg()[0], 1),
    }
    write_json(RESULT, {**summary, "hardware": hardware(), "results": results})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())

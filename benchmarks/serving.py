"""Times a chunk of 32 x 26, directly and through the server, and then puts the server under load.

Usage: python benchmarks/serving.py G1_DATA_SET

The policies have had one gradient step, which is a slow case for bc_tokens. A direct call and one
through openpi's client take turns, on loopback. Under load, 8 clients make 20,000 calls in all,
while another hangs up and sends rubbish, and each answer is compared with the direct one.
"""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import psutil
import torch
from jobs import FASTWAM, RUNS, Row, save, train
from openpi_client.msgpack_numpy import packb
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from fastwam import load_policy

STATE, JOINTS, CAMERAS = "observation.state", 26, ["top_image", "wrist_image"]
CLIENTS, CALLS = 8, 20_000
RNG = np.random.default_rng(0)


def barely_trained(name: str, data: object, *overrides: str) -> Path:
    options = ["env=none", f"data.path={data}", "data.horizon=32", "steps=1", "eval.every=0"]
    return train(f"serving/{name}", *options, *overrides)


def filmed_data() -> Path:
    (path := RUNS / "serving/filmed.hdf5").parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for index in range(2):
            demo = file.create_group(f"data/demo_{index}")
            demo["actions"] = demo[f"obs/{STATE}"] = RNG.normal(size=(100, JOINTS))
            for camera in CAMERAS:
                demo[f"obs/{camera}"] = np.zeros((100, 24, 32, 3), np.uint8)
    return path


def observation(run: Path) -> dict[str, np.ndarray]:
    spec = load_policy(run).spec
    steps = (spec.history,) if spec.history > 1 else ()
    frames = {key: RNG.integers(0, 256, (*steps, 480, 640, 3), np.uint8) for key in spec.cameras}
    return {STATE: RNG.uniform(*spec.ranges[STATE], (*steps, JOINTS)), **frames}


@contextmanager
def serving(run: Path) -> Iterator[tuple[str, psutil.Process]]:
    with TemporaryDirectory() as folder:
        command = [*FASTWAM, "serve", f"checkpoint={run}", "port=0", f"run_dir={folder}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                found = (re.search(r"ws://\S+", line) for line in server.stdout or ())
                yield next(filter(None, found))[0], psutil.Process(server.pid)
            finally:
                server.terminate()
                server.communicate()


def latency(run: Path, calls: int) -> Row:
    policy, obs = load_policy(run), observation(run)
    times: dict[str, list[float]] = {"direct": [], "served": []}
    with serving(run) as (address, _):
        ways = {"direct": policy.chunks, "served": WebsocketClientPolicy(address).infer}
        for way, call in [*ways.items()] * calls:
            began = time.perf_counter()
            call(obs)
            times[way].append(1000 * (time.perf_counter() - began))
    row: Row = {"policy": run.name, "calls": calls}
    for way, taken in times.items():
        row[f"{way}_median_ms"], row[f"{way}_p99_ms"] = np.percentile(taken, [50, 99]).round(2)
    return row | {"added_ms": round(row["served_median_ms"] - row["direct_median_ms"], 2)}


def pester(address: str, valid: bytes, stop: threading.Event) -> int:
    """Until `stop`, send something and leave without the answer. Return how often."""
    rng, count = np.random.default_rng(1), 0
    while not stop.wait(0.02):
        rubbish = [valid, valid[:50], rng.bytes(10_000), "text", packb({STATE: np.nan})]
        with suppress(ConnectionClosed), connect(address) as client:
            client.send(rubbish[count % len(rubbish)])
            if count % 2:
                client.socket.shutdown(2)
        count += 1
    return count


def under_load(run: Path) -> Row:
    policy, stop, memory = load_policy(run), threading.Event(), []
    cases = [(obs, policy.chunks(obs)) for obs in (observation(run) for _ in range(50))]

    with serving(run) as (address, server), ThreadPoolExecutor(CLIENTS + 1) as pool:

        def ask(first: int) -> int:
            client: Any = WebsocketClientPolicy(address)
            right = 0
            for index in range(CALLS // CLIENTS):
                obs, expected = cases[(first + index) % len(cases)]
                right += np.array_equal(client.infer(obs)["actions"], expected)
                if not first and index % 500 == 499:
                    memory.append(round(server.memory_info().rss / 1e6, 1))
            return right

        pestering = pool.submit(pester, address, packb(cases[0][0]), stop)
        try:
            right = sum(pool.map(ask, range(CLIENTS)))
        finally:
            stop.set()
        pests = pestering.result()
    return {"calls": CALLS, "right": right, "bad_connections": pests, "megabytes": memory}


def main(data: str) -> None:
    torch.set_num_threads(1)
    runs = {
        algo: barely_trained(algo, data, f"algo={algo}") for algo in ("flow", "bc", "bc_tokens")
    }
    frames = ["algo=flow", "algo.frames=true", "data.history=1"]
    rows = [
        latency(runs["flow"], 2000),
        latency(runs["bc"], 2000),
        latency(runs["bc_tokens"], 50),
        latency(barely_trained("flow_frames", filmed_data(), *frames), 500),
    ]
    print(*rows, load := under_load(runs["flow"]), sep="\n")
    save("serving", rows, under_load=load)


if __name__ == "__main__":
    main(*sys.argv[1:2] or sys.exit(__doc__))

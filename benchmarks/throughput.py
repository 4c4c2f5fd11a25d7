"""Agent steps a second on Meta-World: ours, the last release, stock SB3 and SBX, in one run.

Usage: python benchmarks/throughput.py   (after `pip install sbx-rl`, on Linux)

Each contender lives in a process of its own, pinned to one core or two, and they take turns. A step
is one action, two simulator steps and one update. All but `sac` have SB3's default settings, and
all compute in float32. An "update" is one of `sac`'s with its sampling, and with no simulator. Its
"products" are its matrix products alone, through a BLAS or through the kernel's own.
"""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

ROUNDS = 7
STEPS = {"sac": 800, "update": 800, "products": 800}  # of a round; the slower ones make 96
BOTH = ["sb3_sac", "sbx", "sac_classic", "sac", "sac release"]
CONTENDERS = {1: [*BOTH, "update", "products blas", "products own"], 2: BOTH}
PEERS = {"sb3_sac": "sb3", "sbx": "sbx", "sac release": "release"}


def prepare(name: str, cores: int, steps: int) -> Callable[[], object]:
    """Return a function that makes `steps` steps. The imports wait until the process is pinned."""
    import stable_baselines3
    import torch
    import yaml

    import fastwam
    from fastwam.agents import FastSAC
    from fastwam.envs import ActionRepeat, MetaWorldEnv

    torch.set_num_threads(cores)
    env = ActionRepeat(MetaWorldEnv("window-open-v3", horizon=200), 2)
    algo, _, variant = name.partition(" ")
    if algo == "products":
        return products(variant, steps)
    if algo == "sb3_sac":
        model = stable_baselines3.SAC("MlpPolicy", env, device="cpu")
    elif algo == "sbx":
        import sbx

        model = sbx.SAC("MlpPolicy", env)
    else:
        conf = Path(fastwam.__file__).parents[1] / "conf/algo"
        files = {file.stem: yaml.safe_load(file.read_text()) for file in conf.glob("*sac*.yaml")}
        settings = files["sac_classic" if algo == "sac_classic" else "sac"]
        settings |= {"precision": "float32", "learning_starts": 100, "device": "cpu"}
        settings = {key: x for key, x in settings.items() if key not in ("_target_", "defaults")}
        model = FastSAC("MultiInputPolicy", env, **settings)
    model.learn(1000 if algo == "update" else 140)  # past the random steps, and any compilation
    if algo == "update":
        return lambda: [model.train(16, model.batch_size) for _ in range(steps // 16)]
    return lambda: model.learn(steps, reset_num_timesteps=False)


def products(library: str, steps: int) -> Callable[[], object]:
    """The (rows, inner, columns) of two updates, of which one updates the actor too."""
    import numba
    import numpy as np

    from fastwam.agents.compiled import lanes, mlp

    actor, critic = [(39, 128), (128, 128), (128, 8)], [(43, 128), (128, 128), (128, 51)]
    forward = [(out, inputs, 128) for inputs, out in 3 * actor + 10 * critic]
    to_weights = [(inputs, 128, out) for inputs, out in actor + 4 * critic]
    to_inputs = [(inputs, out, 128) for inputs, out in actor[1:] + 6 * critic[1:] + 2 * [(4, 128)]]
    shapes = np.array(forward + to_weights + to_inputs)

    @numba.njit
    def multiply(own: bool) -> None:
        for rows, inner, columns in shapes:
            a, b = np.ones((rows, inner), np.float32), np.ones((inner, columns), np.float32)
            out = np.empty((rows, columns), np.float32)
            x, y = lanes.matrix(inner, columns), lanes.matrix(rows, columns)
            x[:] = 1
            for _ in range(steps // 2):
                if not own:
                    np.dot(a, b, out)
                for block in range(0, columns * own, lanes.WIDTH):
                    mlp._multiply(a, x, y, block)

    multiply(library == "own")
    return lambda: multiply(library == "own")


def serve(name: str, cores: int, release: str, pipe: Connection) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    if name.endswith("release"):
        sys.path.insert(0, release)
    steps = STEPS.get(name.partition(" ")[0], 96)
    step = prepare(name, cores, steps)
    pipe.send("ready")
    while pipe.recv():
        began = time.perf_counter()
        step()
        pipe.send(steps / (time.perf_counter() - began))
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)  # Linux counts kilobytes


def race(cores: int, release: str) -> list[dict[str, Any]]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name in CONTENDERS[cores]:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, cores, release, theirs), daemon=True).start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()

    def ask(name: str, go_on: bool) -> float:
        pipes[name].send(go_on)
        answer: float = pipes[name].recv()
        return answer

    rounds = [{name: ask(name, True) for name in pipes} for _ in range(ROUNDS)]

    def row(name: str) -> dict[str, Any]:
        peers = {"update": "update"} if name.startswith(("update", "products")) else PEERS
        ratios = {
            f"times_{label}": round(statistics.median(r[name] / r[peer] for r in rounds), 2)
            for peer, label in peers.items()
        }
        speed = round(statistics.median(speeds[name] for speeds in rounds))
        facts = {"steps_per_second": speed, **ratios, "peak_megabytes": ask(name, False)}
        return {"name": name, "cores": cores, **facts}

    return [row(name) for name in pipes]


if __name__ == "__main__":
    from jobs import baseline_tree, save

    rows = [row for cores in CONTENDERS for row in race(cores, str(baseline_tree()))]
    print(*rows, sep="\n")
    save("throughput", rows, rounds=ROUNDS)

"""Times `FastSAC`'s update on a GPU, as a CUDA graph and without one, beside the CPU's kernel.

Usage: python benchmarks/gpu.py [DEVICE]   (`make gpu` runs the GPU tests first)
"""

import statistics
import sys
import time

import torch
from jobs import Row, save

from fastwam.agents import FastSAC
from fastwam.envs import ActionRepeat, MetaWorldEnv

ROUNDS, BURSTS = 5, 4
SIZES = [(128, 128), (256, 256), (512, 512)]  # units in each of two layers, and the batch


def race(device: str, width: int, batch_size: int) -> Row:
    ways = {"graph": (device, True), "plain": (device, False), "cpu": ("cpu", True)}
    shape = {"net_arch": [width] * 2, "batch_size": batch_size, "learning_starts": 200}
    times: dict[str, list[float]] = {name: [] for name in ways}
    models = {}
    for name, (where, compiled) in ways.items():
        env = ActionRepeat(MetaWorldEnv("window-open-v3", horizon=200), 2)
        models[name] = FastSAC("MlpPolicy", env, device=where, compiled=compiled, **shape).learn(
            248
        )
    for _ in range(ROUNDS):
        for name, model in models.items():
            began = time.perf_counter()
            for _ in range(BURSTS):
                model.train(model.update_burst, batch_size)  # reads the losses, and so waits
            times[name].append((time.perf_counter() - began) / (BURSTS * model.update_burst))
    medians = {f"{name}_ms": round(1000 * statistics.median(t), 3) for name, t in times.items()}
    return {"width": width, "batch_size": batch_size, **medians}


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU.")
    torch.set_num_threads(1)
    rows = [race(sys.argv[1] if sys.argv[1:] else "cuda", *size) for size in SIZES]
    print(*rows, sep="\n")
    save("gpu", rows, rounds=ROUNDS)

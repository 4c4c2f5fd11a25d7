"""Agent steps a second on Meta-World: ours, stock SB3 and SBX, interleaved in one run.

Usage: python benchmarks/throughput.py   (after `pip install sbx-rl`, on Linux)

Each contender lives in a process of its own, pinned to one core or two, and they take turns. A step
is one action, two simulator steps and one update. All but `sac` have SB3's default settings. A
floor is the matrix products of one `sac_classic` update, with nothing between them. bfloat16 takes
part only where the processor has it natively.
"""

import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

STEPS, ROUNDS = 160, 5
CONTENDERS = [
    *("sb3_sac", "sbx", "sac_classic float32", "sac_classic bfloat16"),
    *("floor float32", "floor bfloat16", "sac float32", "sac bfloat16"),
]


def prepare(name: str, threads: int) -> Callable[[], object]:
    """Return a function that makes `STEPS` steps. The imports wait until the process is pinned."""
    import stable_baselines3
    import torch
    import yaml

    from fastwam.agents import FastSAC
    from fastwam.envs import ActionRepeat, MetaWorldEnv
    from fastwam.workflows.config import CONF

    torch.set_num_threads(threads)
    env = ActionRepeat(MetaWorldEnv("window-open-v3", horizon=200), 2)
    algo, _, precision = name.partition(" ")
    if algo == "floor":
        return floor(getattr(torch, precision))
    if algo == "sb3_sac":
        model = stable_baselines3.SAC("MlpPolicy", env, device="cpu")
    elif algo == "sbx":
        import sbx

        model = sbx.SAC("MlpPolicy", env)
    else:
        settings = yaml.safe_load((CONF / f"algo/{algo}.yaml").read_text())
        settings |= {"precision": precision, "learning_starts": 100, "device": "cpu"}
        del settings["_target_"]
        model = FastSAC("MlpPolicy", env, **settings)
    model.learn(140)  # past the random steps, and SBX's compilation
    return lambda: model.learn(STEPS, reset_num_timesteps=False)


def floor(dtype: object) -> Callable[[], object]:
    import torch
    from fastwam.agents.kernels import product

    def layers(members: int, inputs: int, outputs: int) -> list[tuple[int, int, int, int]]:
        return [(members, 256, *sizes) for sizes in ((inputs, 256), (256, 256), (256, outputs))]

    actor, critics = layers(1, 39, 8), layers(2, 43, 1)
    forward = 2 * actor + 3 * critics
    to_weights = [(e, k, n, m) for e, n, k, m in actor + critics]
    to_inputs = [(e, n, m, k) for e, n, k, m in [*actor[1:], critics[1], critics[1]]]
    pairs = [
        (torch.randn(e, n, k).to(dtype), torch.randn(e, k, m).to(dtype))
        for e, n, k, m in forward + to_weights + to_inputs
    ]

    def multiply() -> None:
        for left, right in STEPS * pairs:
            product(left, right)

    return multiply


def serve(name: str, threads: int, pipe: Connection) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    step = prepare(name, threads)
    pipe.send("ready")
    while pipe.recv():
        began = time.perf_counter()
        step()
        pipe.send(STEPS / (time.perf_counter() - began))
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)  # Linux counts kilobytes


def contenders() -> list[str]:
    import torch
    from fastwam.agents.kernels import has_native_bfloat16

    native = has_native_bfloat16(torch.device("cpu"))
    return [name for name in CONTENDERS if native or "bfloat16" not in name]


def race(threads: int) -> list[dict[str, object]]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name in contenders():
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, threads, theirs), daemon=True).start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()

    def ask(name: str, go_on: bool) -> float:
        pipes[name].send(go_on)
        answer: float = pipes[name].recv()
        return answer

    rounds = [{name: ask(name, True) for name in pipes} for _ in range(ROUNDS)]

    def ratio(name: str, peer: str) -> float:
        return round(statistics.median(speeds[name] / speeds[peer] for speeds in rounds), 2)

    return [
        {
            "name": name,
            "threads": threads,
            "steps_per_second": round(statistics.median(speeds[name] for speeds in rounds)),
            "times_sb3": ratio(name, "sb3_sac"),
            "times_sbx": ratio(name, "sbx"),
            "peak_megabytes": ask(name, False),
        }
        for name in pipes
    ]


if __name__ == "__main__":
    from jobs import save

    rows = race(threads=1) + race(threads=2)
    print(*rows, sep="\n")
    save("throughput", rows, steps=STEPS, rounds=ROUNDS)

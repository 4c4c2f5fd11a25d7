"""Drives a robot at a fixed rate, from a policy's server or from its ONNX file.

    python control_loop.py ws://127.0.0.1:8000    # needs openpi-client
    python control_loop.py policy.onnx            # needs onnxruntime

It needs neither torch nor fastwam. Put your robot in the place of `PretendRobot`.
"""

import argparse
import json
import math
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

Spec = dict[str, Any]
Observation = dict[str, np.ndarray]
Ask = Callable[[Observation], np.ndarray]  # gives a chunk, (steps, action size)

MOST_LATE_ANSWERS = 3  # in a row


class PretendRobot:
    """Starts in the middle of the training data. What has an action's size follows the actions."""

    def __init__(self, spec: Spec) -> None:
        self.readings = {}
        for name, facts in spec["inputs"].items():
            shape = facts["shape"][1:] if spec["history"] > 1 else facts["shape"]
            middle = np.add(facts.get("low", 0), facts.get("high", 0)) / 2
            self.readings[name] = np.full(shape, facts.get("first", middle), facts["dtype"])

    def observe(self) -> Observation:
        """Return each of the spec's inputs. For ONNX, stretch frames to their shape there."""
        return dict(self.readings)

    def act(self, action: np.ndarray) -> None:
        for name, reading in self.readings.items():
            if reading.shape == action.shape:
                self.readings[name] = action.astype(reading.dtype)

    def hold(self) -> None:
        """Stay still: keep the last target if actions are positions, or else command zero."""


def from_server(address: str, task: str | None) -> tuple[Spec, Ask]:
    from openpi_client.websocket_client_policy import WebsocketClientPolicy

    client = WebsocketClientPolicy(address, api_key=os.environ.get("FASTWAM_API_KEY"))
    prompt = {} if task is None else {"prompt": task}
    return client.get_server_metadata(), lambda seen: client.infer(seen | prompt)["actions"]


def from_onnx(path: str, task: str | None) -> tuple[Spec, Ask]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path)
    spec = json.loads(session.get_modelmeta().custom_metadata_map["fastwam_spec"])
    if spec["tasks"] and task not in spec["tasks"]:
        raise SystemExit(f"--task must be one of {spec['tasks']}.")
    told = {"task_index": np.array([spec["tasks"].index(task)])} if spec["tasks"] else {}

    def ask(seen: Observation) -> np.ndarray:
        batch = {}
        for name, facts in spec["inputs"].items():
            # Frames are not cast, so that onnxruntime refuses any that are not bytes.
            dtype = None if facts["dtype"] == "uint8" else facts["dtype"]
            batch[name] = np.asarray(seen[name], dtype)[None]
        return session.run(None, batch | told)[-1].reshape(-1, spec["action"]["size"])

    return spec, ask


def read(robot: Any) -> Observation:
    """Copy the robot's readings, as a driver may write the next ones into the same arrays."""
    seen = {name: np.array(reading) for name, reading in robot.observe().items()}
    for name, reading in seen.items():
        if reading.dtype.kind == "f" and not np.isfinite(reading).all():
            raise ValueError(f"The robot's {name} holds a NaN or an infinity.")
    return seen


def next_command(action: np.ndarray, last: np.ndarray, spec: Spec) -> np.ndarray:
    """Keep to the speed limit between chunks. The policy does not know which action was last."""
    if not np.isfinite(action).all():
        raise ValueError("The policy gave an action that is NaN or infinite.")
    limits = spec.get("action", {})
    if not any(limits.get("speed", ())):
        return action
    low, high, speed = (np.array(limits[key], float) for key in ("low", "high", "speed"))
    # Where there is no limit, these hold a NaN, which fmax and fmin pass over.
    lowest = np.fmax(np.minimum(low, last), last - speed)
    highest = np.fmin(np.maximum(high, last), last + speed)
    return np.fmin(np.fmax(action, lowest), highest).astype(action.dtype)


def schedule(chunk: np.ndarray, asked_at: int, step: int, lead: int) -> dict[int, np.ndarray]:
    """Return a chunk's actions by their step, which begin at the step of its observation.

    A chunk may be too short to last until the next answer, as one action from RL is. If the answer
    came within `lead` steps, the last action then stands for as long again as the answer took.
    """
    delay = step - asked_at
    length = max(len(chunk), 2 * delay + 1) if delay <= lead else len(chunk)
    return {asked_at + index: chunk[min(index, len(chunk) - 1)] for index in range(length)}


def control(robot: Any, spec: Spec, ask: Ask, rate: float, steps: int, lead: int) -> int:
    """Take so many steps, and return for how many of them the robot had to hold still.

    Action i of a chunk is meant for i steps after its observation, so those that are past when the
    answer comes are dropped. The next chunk is asked for `lead` steps before this one runs out.
    """
    history: deque[Observation] = deque(maxlen=spec["history"])
    plan: dict[int, np.ndarray] = {}  # by step
    request: Future[np.ndarray] | None = None
    last = None  # the last command
    asked_at = ask_at = held = late_answers = 0
    pool, tick = ThreadPoolExecutor(1), time.monotonic()
    try:
        for step in range(steps):
            history.extend([read(robot)] * (1 if history else spec["history"]))
            if request is None and step >= ask_at:
                stacked = {name: np.stack([seen[name] for seen in history]) for name in history[0]}
                request = pool.submit(ask, stacked if spec["history"] > 1 else history[0])
                asked_at = step
            if request is not None and wait([request], 0 if step in plan else 0.5 / rate).done:
                chunk, request = np.array(request.result()), None
                plan = schedule(chunk, asked_at, step, lead)
                ask_at = asked_at + min(spec["execute"], len(chunk) - lead)
                last = chunk[0] if last is None else last  # it lies near the robot's position
                late_answers = 0 if step in plan else late_answers + 1
                if late_answers == MOST_LATE_ANSWERS:
                    raise TimeoutError(
                        f"The answers are too slow: they take {(step - asked_at) / rate:.3g} s, "
                        "and every action is past by then. Raise --latency to take late actions."
                    )
            if step in plan:
                last = next_command(plan[step], last, spec)
                robot.act(last.copy())
            else:
                robot.hold()
                held += 1
            tick = max(tick + 1 / rate, time.monotonic())  # after a stall, do not race to catch up
            time.sleep(max(tick - time.monotonic(), 0))
    finally:
        robot.hold()
        pool.shutdown(wait=False)
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy", help="ws://HOST:PORT, or an ONNX file")
    parser.add_argument("--task", help="for a policy that has several")
    parser.add_argument("--rate", type=float, help="steps a second; by default, the policy's")
    parser.add_argument("--seconds", type=float, default=10, help="how long to run")
    parser.add_argument("--latency", type=float, default=0.05, help="seconds to allow an answer")
    options = parser.parse_args()
    connect = from_server if options.policy.startswith(("ws://", "wss://")) else from_onnx
    spec, ask = connect(options.policy, options.task)
    if not (rate := options.rate or spec["rate"]):
        parser.error("The policy does not know its rate. Give --rate.")
    steps = round(options.seconds * rate)
    held = control(PretendRobot(spec), spec, ask, rate, steps, math.ceil(options.latency * rate))
    print(f"{steps} steps at {rate:g} a second. The robot held still for {held}.")


if __name__ == "__main__":
    main()

"""Drives a robot at a fixed rate, from a policy's server or from its ONNX file.

    python control_loop.py ws://127.0.0.1:8000    # needs msgpack and websockets
    python control_loop.py policy.onnx            # needs onnxruntime

It needs no torch, so `pip install --no-deps` is enough for fastwam on the robot's computer. Put
your robot in the place of `PretendRobot`.
"""

import argparse
import math
from typing import Any

import numpy as np

from fastwam.control import connect, control


class PretendRobot:
    """Starts in the middle of the training data. What has an action's size follows the actions."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.readings, self.cameras = {}, spec["cameras"]
        for name, facts in spec["inputs"].items():
            shape = facts["shape"][1:] if spec["history"] > 1 else facts["shape"]
            middle = np.add(facts.get("low", 0), facts.get("high", 0)) / 2
            self.readings[name] = np.full(shape, facts.get("first", middle), facts["dtype"])

    def observe(self) -> dict[str, np.ndarray]:
        """Return each of the spec's inputs. For ONNX, stretch frames to their shape there."""
        noise = np.random.default_rng()
        for name in self.cameras:
            self.readings[name] = noise.integers(120, 136, self.readings[name].shape, np.uint8)
        return dict(self.readings)

    def act(self, action: np.ndarray) -> None:
        for name, reading in self.readings.items():
            if reading.shape == action.shape:
                self.readings[name] = action.astype(reading.dtype)

    def hold(self) -> None:
        """Stay still: keep the last target if actions are positions, or else command zero."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy", help="ws://HOST:PORT, or an ONNX file")
    parser.add_argument("--task", help="for a policy that has several")
    parser.add_argument("--rate", type=float, help="steps a second; by default, the policy's")
    parser.add_argument("--seconds", type=float, default=10, help="how long to run")
    parser.add_argument("--latency", type=float, default=0.05, help="seconds to allow an answer")
    options = parser.parse_args()
    spec, ask = connect(options.policy, options.task)
    if not (rate := options.rate or spec["rate"]):
        parser.error("The policy does not know its rate. Give --rate.")
    steps = round(options.seconds * rate)
    held = control(PretendRobot(spec), spec, ask, rate, steps, math.ceil(options.latency * rate))
    print(f"{steps} steps at {rate:g} a second. The robot held still for {held}.")


if __name__ == "__main__":
    main()

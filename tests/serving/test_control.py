"""The robot's side: smooth motion from chunk to chunk, and cameras that fail."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces

from fastwam.control import Planner
from fastwam.policies.spec import Spec
from fastwam.policies.speed import SpeedLimit
from fastwam.policies.stepping import take_step

SPEC = {
    "history": 1,
    "execute": 4,
    "action": {"low": [None] * 2, "high": [None] * 2, "speed": [9, None]},
}
SEEING = SPEC | {"cameras": ["observation.images.front"]}
SEEING["inputs"] = {
    "observation.images.front": {"dtype": "uint8"},
    "observation.state": {"names": ["a.pos", "b.pos"], "low": [0, 0], "high": [10, 10]},
}


def disagreeing(step):
    """Each chunk of four steps lies 4 away from the one before, in both of its values."""
    return np.full((16, 2), 4.0 * (step // 4 % 2), np.float32)


def test_a_position_fades_between_chunks_and_any_other_action_does_not():
    planner = Planner(SPEC, lambda seen: disagreeing(seen["step"]), rate=30, lead=0)
    looped = []
    for step in range(9):
        looped.append(planner.step({"step": step}, patience=9))
        if planner._request is not None:  # so that each answer takes exactly one step
            planner._request.result()
    assert np.abs(np.diff(looped, axis=0)).max(0).tolist() == [1, 4]

    box, memory, predicted = spaces.Box(-9, 9, (2,)), None, []
    spec = Spec(
        box, box, {"t": box}, 4, horizon=16, rate=30, speed_limits=(SpeedLimit(9), SpeedLimit())
    )
    for step in range(12):
        inputs = {"t": np.full((1, 1, 2), step)}
        memory = take_step(spec, inputs, memory, None, lambda x: disagreeing(x["t"].max())[None], 0)
        predicted.append(memory.previous[0])
    assert np.transpose(predicted).tolist() == [
        [0, 0, 0, 0, 1, 2, 3, 4, 3, 2, 1, 0],
        [0, 0, 0, 0, 4, 4, 4, 4, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("shade", "speed", "cause"),
    [
        (lambda _: 3, 0, "black"),
        (lambda _: 99, 1, "frozen"),
        (lambda _: 99, 0, None),
        (lambda t: 99 + t, 1, None),
    ],
)
def test_a_black_or_frozen_camera_stops_the_robot(shade, speed, cause):
    def drive():
        planner = Planner(SEEING, lambda seen: np.tile(seen["observation.state"], (8, 1)), 10, 0)
        for step in range(9):
            frame = np.full((8, 8, 3), shade(step), np.uint8)
            action = planner.step({"b.pos": 7, "a.pos": speed * step, "front": frame}, 9)
        return action

    if cause is None:
        assert drive()[1] == 7
    else:
        with pytest.raises(ValueError, match=f"observation.images.front .* {cause}"):
            drive()


def test_it_imports_without_torch():
    script = "import sys, fastwam.control; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

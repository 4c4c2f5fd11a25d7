"""A small arm's data, and servers for the policies that learn from it."""

import json
import re
import time
from contextlib import contextmanager

import numpy as np

from tests.data.layouts import random_columns, write_lerobot

JOINTS = ["shoulder", "elbow"]
TASKS = ["Lift the arm", "Lower the arm"]


def write_arm(root, codec=None):
    """Each action is the joints' position, with 0.1 added for the first task or taken away."""
    episodes = random_columns([2] * 6 if codec else [30] * 10, {"observation.state": 2})
    for index, columns in enumerate(episodes):
        state = columns["observation.state"] = np.tanh(columns["observation.state"])
        columns["action"] = state + (-1) ** index * np.float32(0.1)
    write_lerobot(root, episodes, codec=codec)
    info = json.loads((root / "meta/info.json").read_text())
    feature = {"dtype": "float32", "shape": [2], "names": JOINTS}
    info["features"] |= dict.fromkeys(episodes[0], feature)
    (root / "meta/info.json").write_text(json.dumps(info))
    rows = map(json.loads, (root / "meta/episodes.jsonl").read_text().splitlines())
    rows = [row | {"tasks": [TASKS[row["episode_index"] % 2]]} for row in rows]
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return root


@contextmanager
def serving(cli, *overrides):
    """Yield the running command, with its `address`. It must then stop cleanly."""
    command = cli.start("serve", *overrides, "port=0")
    try:
        while not (found := re.search(r"ws://127.0.0.1:\d+", command.stdout)):
            assert command.process.is_alive(), command.stderr
            time.sleep(0.02)
        command.address = found[0]
        yield command
    finally:
        command.process.terminate()
        command.wait()
    assert command.code == 0, command.stderr

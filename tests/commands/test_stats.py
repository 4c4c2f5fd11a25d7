import json

import numpy as np
import pytest

from tests.data.layouts import random_columns, write_lerobot, write_robomimic


def test_parts_give_the_statistics_of_the_whole(cli):
    episodes = random_columns((50, 70, 30))
    for columns in episodes:
        columns["action"][:, 1] = 3
    write_lerobot(cli.cwd / "whole [set]", episodes, "v3.0")
    write_lerobot(cli.cwd / "a", episodes[:1])
    write_lerobot(cli.cwd / "b", episodes[1:])

    whole = cli.ok("stats", "data.path=whole [set]", "data.horizon=4", "out=whole.json")
    assert "action action: 2 dimensions, 1 constant" in whole.stdout
    entries = cli.json("whole.json")["action"]["action"]
    frames = np.concatenate([columns["action"] for columns in episodes])
    np.testing.assert_allclose(entries["global_q01"], np.quantile(frames, 0.01, axis=0), rtol=1e-6)
    assert np.shape(entries["stepwise_q01"]) == (4, 2)

    parts = cli.ok("stats", "data.path=[b,a]", "data.horizon=4", "run_dir=run")
    assert "cache hit" in parts.stdout
    assert cli.json("run/stats.json") == cli.json("whole.json")
    assert cli.json("run/result.json")["status"] == "finished"


def test_embodiments_keep_their_own_keys_sizes_and_transforms(cli):
    arm = random_columns(sizes={"action": 3, "observation.state": 3})
    write_robomimic(cli.cwd / "arm.hdf5", arm)
    write_lerobot(cli.cwd / "hand", random_columns(sizes={"actions": 5}))
    assert "has the keys and sizes" in cli.refused("stats", "data.path=[arm.hdf5,hand]")

    cli.ok(
        "stats",
        "+data.embodiments.arm={path:arm.hdf5,horizon:1,transforms:[{type:relative_joints}]}",
        "+data.embodiments.hand.path=hand",
        "out=stats.json",
    )
    offsets = np.concatenate([columns["action"] - columns["observation.state"] for columns in arm])
    relative = cli.json("stats_arm.json")["action"]["action"]
    np.testing.assert_allclose(relative["global_max"], offsets.max(0))
    assert np.shape(cli.json("stats_hand.json")["action"]["actions"]["stepwise_max"]) == (16, 5)


def test_an_existing_file_is_checked_against_the_data(cli):
    write_lerobot(cli.cwd / "set", random_columns(sizes={"action": 1}))
    (cli.cwd / "theirs.json").write_text(json.dumps({"action": {"q01": [5], "q99": [6]}}))
    command = cli.ok("stats", "data.path=set", "normalizer.stats=theirs.json")
    assert "Warning: theirs.json does not fit the data's action: up to 100%" in command.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["data.path=a.hdf5", "out=a.hdf5"], "must name a .json file"),
        (["+data.embodiments.a={path:a.hdf5,horizn:2}"], "Did you mean horizon?"),
    ],
)
def test_a_refusal_leaves_no_run_folder(cli, args, message):
    assert message in cli.refused("stats", *args, "run_dir=run")
    assert not (cli.cwd / "run").exists()

"""Each column means what the tool that wrote it means by it."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastwam.data import load_episodes
from fastwam.data.columns import observations, rival_commands
from fastwam.data.readers import read_episodes
from fastwam.data.readers.selection import Selection
from fastwam.errors import InputError
from tests.data.layouts import edit_info, random_columns, write_lerobot, write_robomimic

ACTION = {"action": [0.1, 0.2, 0.3]}
LAST, NEVER = [False, False, True], [False] * 3


def stored(path):
    """Read as a run that began under the version before does."""
    return read_episodes(path, Selection(version=2))


def test_the_action_is_the_command_and_not_its_other_views(tmp_path):
    sizes = {"action.eef": 3, "action": 2, "observation.state": 2, "observation.timestamp.top": 1}
    write_lerobot(tmp_path, random_columns(sizes=sizes))
    first = load_episodes(tmp_path)[0]
    assert first.sizes == {"action": {"action": 2}, "state": {"observation.state": 2}}
    assert first.about.other_columns == ["action.eef", "observation.timestamp.top"]
    assert list(load_episodes(tmp_path, action_keys=["action.eef"])[0].action) == ["action.eef"]
    assert [*stored(tmp_path)[0].action, *stored(tmp_path)[0].state] == list(sizes)
    with pytest.raises(InputError, match=r"Did you mean action\.eef"):
        load_episodes(tmp_path, action_keys=["action.ee"])


def test_two_forms_of_a_command_wait_for_a_choice(tmp_path):
    keys = ["action.joint_position", "action.cartesian_position", "action.gripper_position"]
    write_lerobot(tmp_path, random_columns(sizes=dict.fromkeys(keys, 2)))
    with pytest.raises(InputError, match=r"two forms of one command.*data\.action_keys"):
        load_episodes(tmp_path)
    assert list(load_episodes(tmp_path, action_keys=keys[::2])[0].action) == keys[::2]


@pytest.mark.parametrize(
    ("names", "are_rivals"),
    [
        ("left.joints left.eef", True),
        ("gripper_position gripper_velocity", True),
        ("left.joints right.eef", False),
        ("joint.position effector.position base.velocity", False),
        ("eef_pos eef_rot gripper", False),
    ],
)
def test_parts_of_a_command_are_not_taken_for_forms_of_it(names, are_rivals):
    assert bool(rival_commands([f"action.{name}" for name in names.split()])) is are_rivals


def test_a_sensor_is_not_taken_for_bookkeeping():
    sensed = ["hand.index", "feet_air_time", "linear_stage_pos", "next_waypoint", "last_action"]
    noted = ["index", "robot_receive_timestamp", "step_idx", "next_hand.index", "obs.done", "time"]
    assert observations([*noted, *sensed]) == sensed


def test_an_unused_column_may_hold_anything(tmp_path):
    columns = {**ACTION, "observation.state": [1, 2, 3], "observation.force": [np.nan] * 3}
    (episode,) = load_episodes(write_lerobot(tmp_path, [columns]), state_keys=["observation.state"])
    assert list(episode.state) == ["observation.state"]


def test_keys_keep_one_order_across_files(tmp_path):
    columns = {**ACTION, "state.a": [1, 2, 3], "state.b": [4, 5, 6]}
    episodes = load_episodes(write_lerobot(tmp_path, [columns, dict(reversed(columns.items()))]))
    assert [list(episode.state) for episode in episodes] == [["state.a", "state.b"]] * 2


@pytest.mark.parametrize("write", [write_lerobot, write_robomimic])
@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        ({"done": LAST}, (True, True)),
        ({"done": NEVER}, (False, False)),
        ({"done": LAST, "truncated": LAST}, (False, False)),
        ({"done": LAST, "truncated": NEVER}, (True, False)),
        ({"done": LAST, "terminated": NEVER}, (False, False)),
    ],
)
def test_done_is_told_from_a_time_limit_where_the_data_allows(tmp_path, write, flags, ending):
    prefix = "next." if write is write_lerobot else ""
    columns = {
        (prefix + key).replace("done", "done" if prefix else "dones"): x for key, x in flags.items()
    }
    path = write(tmp_path / "a", [ACTION | columns | {f"{prefix}success": LAST}])
    (episode,), (before,) = load_episodes(path), stored(path)
    assert (episode.terminated, episode.may_be_truncated) == ending
    assert episode.successes.tolist() == LAST
    assert (before.terminated, before.may_be_truncated) == (flags["done"][-1], False)
    assert before.successes is None


@pytest.mark.parametrize(
    ("shaped", "reward", "successes"),
    [(False, 1, [LAST, NEVER]), (True, 1, None), (False, 0, None)],
)
def test_robosuites_sparse_reward_is_its_success(tmp_path, shaped, reward, successes):
    path = write_robomimic(tmp_path / "a", [ACTION | {"rewards": [0, 0, x]} for x in (reward, 0)])
    with h5py.File(path, "r+") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"reward_shaping": shaped}})
    found = [episode.successes for episode in load_episodes(path)]
    np.testing.assert_equal(found, successes or [None, None])


@pytest.mark.parametrize(
    ("clock", "fps"),
    [
        (1.7e9 + np.array([0, 0.05, 0.1]), 20),
        (np.array([0, 50, 100]), 20),
        (np.array([0, 50, 100]) * 10**6 + 17 * 10**17, 20),
        (np.arange(3), None),
        (np.zeros(3), None),
    ],
)
def test_a_clock_in_any_unit_gives_seconds_and_the_rate(tmp_path, clock, fps):
    (episode,) = load_episodes(write_robomimic(tmp_path / "a", [ACTION | {"obs/timestamp": clock}]))
    assert (episode.state, episode.about.fps) == ({}, fps)
    assert episode.timestamps is None or np.allclose(np.diff(episode.timestamps), 0.05, atol=1e-6)


@pytest.mark.parametrize(("rows", "fps"), [([0, 3, 6, 9], 10), ([0, 1, 2, 9], 30), ([0, 1.05], 30)])
def test_the_timestamps_correct_a_stated_rate(tmp_path, rows, fps):
    write_lerobot(tmp_path, [{"action": rows, "timestamp": np.array(rows) / 30}])
    assert (load_episodes(tmp_path)[0].about.fps, stored(tmp_path)[0].about.fps) == (fps, 30)


def test_a_clock_that_goes_back_is_two_takes(tmp_path):
    write_lerobot(tmp_path, [{"action": [0.0] * 4, "timestamp": np.array([0, 1, 0, 1]) / 30}])
    with pytest.raises(InputError, match=r"timestamp goes back at step 2.*data.exclude=\[0\]"):
        load_episodes(tmp_path)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_each_row_has_the_task_that_its_index_names(tmp_path, version):
    write_lerobot(tmp_path, [ACTION | {"task_index": x} for x in ([1, 0, 0], [0] * 3)], version)
    with pytest.raises(InputError, match=r"task_index changes.*meta/tasks"):
        load_episodes(tmp_path)
    if version == "v3.0":
        tasks = pa.table({"task_index": [0, 1], "__index_level_0__": ["open", "close"]})
        pq.write_table(tasks, tmp_path / "meta/tasks.parquet")
    else:
        lines = '{"task_index": 1, "task": "close"}\n{"task_index": 0, "task": "open"}'
        (tmp_path / "meta/tasks.jsonl").write_text(lines)
    found = [(episode.task, episode.step_tasks) for episode in load_episodes(tmp_path)]
    assert found == [("close", ["close", "open", "open"]), ("open", None)]
    assert stored(tmp_path)[0].step_tasks is None


def test_a_split_for_validation_is_marked(tmp_path):
    edit_info(write_lerobot(tmp_path, random_columns()), splits={"train": "0:2", "val": "2:3"})
    assert [episode.is_validation for episode in load_episodes(tmp_path)] == LAST
    assert [episode.is_validation for episode in stored(tmp_path)] == NEVER


def test_another_storage_format_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="storage_format 'lance'"):
        load_episodes(edit_info(write_lerobot(tmp_path, random_columns()), storage_format="lance"))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("frames.lance", "Lance"),
        ("meta_data/info.json", "LeRobot v1"),
        ("data/metadata.json", "Arrow"),
        ("1.0.0/a-train.tfrecord-00000-of-00001", "RLDS"),
    ],
)
def test_a_known_layout_that_is_not_read_is_named(tmp_path, file, name):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    with pytest.raises(InputError, match=f"seems to be in .*{name}"):
        load_episodes(tmp_path)

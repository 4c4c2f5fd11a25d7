"""What is trimmed, left out or refused, on data whose faults are planted."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fastwam.config.data import DataSettings
from fastwam.data import curation
from fastwam.data.episodes import Description, Episode
from fastwam.data.pauses import steps_without_pauses
from fastwam.data.pooling import pooled
from fastwam.data.rotation_jumps import require_continuous
from fastwam.data.split import History, episodes_record, hold_out
from fastwam.data.tasks import split_by_task
from fastwam.data.transforms import build_transforms
from fastwam.errors import InputError
from fastwam.training.data import load_data

HOME, GOAL = np.array([0.0, 50.0, -20.0]), np.array([60.0, 10.0, 30.0])


def following(joints, **fields):
    """An arm whose action is its next position."""
    joints = np.float32(joints)
    return Episode({"action": joints[1:]}, {"joints": joints[:-1]}, **fields)


def reaches(way, noise=0.0, seed=0, count=6):
    rng = np.random.default_rng(seed)
    path = HOME + (GOAL - HOME) * np.concatenate(way)[:, None]
    return [following(path + rng.normal(0, noise, path.shape)) for _ in range(count)]


def longest_wait(episode, steps):
    """The most steps in a row, before the end, in which the first joint gains under a degree."""
    x = episode.state["joints"][steps, 0]
    x = x[x < GOAL[0] - 2]
    return max(int((np.abs(x - value) < 0.5).sum()) for value in x)


@given(
    st.integers(20, 90), st.integers(20, 90), st.sampled_from([0, 0.01, 0.05]), st.integers(0, 9)
)
def test_pauses_at_the_start_and_in_the_middle_are_closed_up(start, middle, noise, seed):
    halves = np.linspace(0, 0.5, 30), np.linspace(0.5, 1, 30)
    way = [np.zeros(start), halves[0], np.full(middle, 0.5), halves[1], np.ones(20)]
    episodes = reaches(way, noise, seed)
    for episode, steps in zip(episodes, steps_without_pauses(episodes), strict=True):
        assert longest_wait(episode, steps) < 8
        assert np.abs(np.diff(episode.state["joints"][steps, 0])).max() < 1.9  # a step is 1.03
        assert set(range(episode.length - 12, episode.length)) <= set(steps)  # the final rest


@pytest.mark.parametrize("length", [12, 60, 2000])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_steady_motion_is_left_alone_however_slow_or_noisy(length, noise):
    episodes = reaches([np.linspace(0, 1, length)], noise)
    assert [len(steps) for steps in steps_without_pauses(episodes)] == [length - 1] * 6


def test_a_rest_back_at_home_is_a_pause_too():
    episodes = reaches([np.linspace(0, 1, 40), np.linspace(1, 0, 40), np.zeros(50)])
    assert len(steps_without_pauses(episodes)[0]) == 80


def test_a_gripper_in_small_units_keeps_its_steps_while_the_arm_stands():
    arm = np.r_[np.linspace(0, 90, 40), np.full(20, 90), np.linspace(90, 0, 40)]
    gripper = np.r_[np.zeros(40), np.linspace(0, 0.04, 20), np.full(40, 0.04)]
    assert len(steps_without_pauses([following(np.c_[arm, gripper])])[0]) == 99


def test_an_unused_joint_that_flickers_does_not_hide_a_pause():
    rng = np.random.default_rng(0)
    arm = np.r_[np.zeros(50), np.linspace(0, 90, 60)]
    episode = following(np.c_[arm, 0.088 * (rng.random(110) < 0.2)])
    assert len(steps_without_pauses([episode])[0]) < 68


def test_a_steady_velocity_is_no_pause_where_the_state_does_not_show_it():
    rng = np.random.default_rng(0)
    action = np.float32(np.repeat([1, -1], 30)[:, None])
    episodes = [Episode({"a": action}, {"s": rng.normal(size=(60, 2))}) for _ in range(5)]
    assert [len(steps) for steps in steps_without_pauses(episodes)] == [60] * 5


@given(st.integers(0, 58), st.integers(1, 2), st.sampled_from(["action", "state"]))
def test_a_glitch_is_dropped_wherever_it_comes(step, length, side):
    episodes = reaches([np.linspace(0, 1, 61)], noise=0.05)
    rows = {key: x.copy() for key, x in getattr(episodes[2], side).items()}
    next(iter(rows.values()))[step : step + length, 1] = -175
    episodes[2] = replace(episodes[2], **{side: rows})
    cleaned = curation.without_glitches(episodes)
    assert [e.length for e in cleaned] == [60, 60, 60 - length, 60, 60, 60]
    assert f"is -175 at step {step}" in cleaned[2].problems["glitches"]


def test_a_bad_cable_is_noticed_in_every_episode():
    episodes = reaches([np.linspace(0, 1, 201)])
    for episode in episodes:
        episode.action["action"][100, 1] = -175
    assert {episode.length for episode in curation.without_glitches(episodes)} == {199}


def test_key_presses_and_a_grippers_blip_are_no_glitches():
    keys, gripper = np.zeros(100), np.repeat([-1.0, 1.0], 50)
    keys[[20, 70]], gripper[30] = 1, 1
    episodes = [Episode({"a": np.c_[keys, gripper]}, {"s": keys[:, None]}) for _ in range(4)]
    assert {episode.length for episode in curation.without_glitches(episodes)} == {100}


def tool_down(form):
    jitter = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 1e-3, (50, 3)))
    turns = jitter * Rotation.from_rotvec(np.pi * np.array([0.6, -0.8, 0]))
    written = {"axis_angle": turns.as_rotvec(), "quaternion": turns.as_quat(canonical=True)}
    written["euler"] = turns.as_euler("xyz")
    return following(np.c_[np.linspace([0.4, 0, 0.2], [0.6, 0.1, 0.1], 50), written[form]])


@pytest.mark.parametrize("form", ["axis_angle", "quaternion", "euler"])
def test_a_rotation_that_flips_is_refused_until_it_is_written_in_6d(form):
    with pytest.raises(InputError, match="rotation_format") as refusal:
        require_continuous([tool_down(form)], ())
    assert form == "euler" or f"source:{form},target:6d,start:3" in str(refusal.value)
    entry = {"type": "rotation_format", "source": form, "target": "6d", "start": 3}
    require_continuous([tool_down(form)], build_transforms([entry]))


@pytest.mark.parametrize("command", [1.0, 3.0])
def test_a_gripper_that_changes_its_sign_is_no_rotation(command):
    actions = np.c_[np.random.default_rng(0).normal(0, 0.01, (40, 3)), np.repeat([-1, 1], 20)]
    require_continuous([following(actions * command)], ())


def named(names, source, scale=1.0, fps=30):
    about = Description(source, fps, {"action": names})
    values = {"pan": np.linspace(0, 1, 9), "lift": np.linspace(-2, -1, 9), "grip": np.ones(9)}
    return [following(scale * np.stack([values[name] for name in names], 1), about=about)]


def test_pooled_joints_are_matched_by_name():
    first, second = pooled([named(["pan", "lift"], "a"), named(["lift", "pan"], "b")], pytest.fail)
    np.testing.assert_array_equal(second[0].action["action"], first[0].action["action"])


@pytest.mark.parametrize(
    ("check", "other"),
    [
        ("rates", named(["pan", "lift"], "b", fps=10)),
        ("units", named(["pan", "lift"], "b", scale=57.3)),
        ("joint_names", named(["pan", "grip"], "b")),
    ],
)
def test_sets_that_mean_other_things_are_refused_unless_that_is_allowed(check, other):
    sets = [named(["pan", "lift"], "a"), other]
    with pytest.raises(InputError, match=rf"a and b .*data.allow=\[{check}\]"):
        pooled(sets, DataSettings("a", 1).refuse)
    assert len(pooled(sets, DataSettings("a", 1, allow=[check]).refuse)) == 2


@pytest.fixture
def mixed(tmp_path):
    """Episodes 0 to 2 open and 3 to 5 close. The first of each fails."""
    with h5py.File(tmp_path / "mixed.hdf5", "w") as file:
        for i in range(6):
            demo = file.create_group(f"data/demo_{i}")
            demo["actions"], demo["obs/state"] = np.full((2, 4, 1), i, float)
            demo["successes"], demo.attrs["task"] = [0, 0, i % 3 > 0, 0], ["open", "close"][i // 3]
    return str(tmp_path / "mixed.hdf5")


@pytest.mark.parametrize(
    ("settings", "env_tasks", "used"),
    [
        ({}, [], [1, 2, 4, 5]),
        ({}, ["Close"], [4, 5]),
        ({"by_task": True}, ["close"], [1, 2, 4, 5]),
        ({"tasks": "open"}, ["Door-v0"], [1, 2]),
        ({"allow": ["failures"]}, ["open"], [0, 1, 2]),
        ({"version": 2}, ["open"], [0, 1, 2, 3, 4, 5]),
    ],
)
def test_failures_and_other_tasks_stay_out(mixed, settings, env_tasks, used):
    episodes = load_data(DataSettings(mixed, 1, **settings), env_tasks=env_tasks)
    assert [episode.number for episode in episodes] == used
    assert sorted(e.number for e in episodes.left_out) == sorted(set(range(6)) - set(used))


def test_data_with_nothing_to_go_by_is_refused(mixed):
    with pytest.raises(InputError, match=r"none is called Door-v0. Choose .* data.tasks"):
        load_data(DataSettings(mixed, 1), env_tasks=["Door-v0"])
    with pytest.raises(InputError, match="every episode as failed"):
        load_data(DataSettings(mixed, 1, episodes=[0, 3]))


def recording(value, length=10, **fields):
    return curation.fingerprinted(following(np.full((length + 1, 1), value), **fields))


def values(episodes):
    return {int(episode.action["action"][0, 0]) for episode in episodes}


@given(st.lists(st.lists(st.integers(0, 25), min_size=6, unique=True), min_size=2, max_size=4))
def test_no_recording_is_held_out_that_any_ancestor_was_trained_on(generations):
    history, trained = History(), set()
    for listed in generations:
        episodes = [recording(value) for value in [*listed, *listed[:2]]]  # with two copies
        train, held = hold_out(episodes, before=history)
        whole = [episode for episode in held if episode.length == 10]
        assert not values(whole) & (trained | values(train))
        assert {e.fingerprint for e in episodes} & history.held_out <= {e.fingerprint for e in held}
        trained |= values(train)
        history = History.of(episodes_record(train, held, [], history))
        again = hold_out(episodes, before=history)  # as on resuming
        assert [[e.fingerprint for e in side] for side in again] == [
            [e.fingerprint for e in side] for side in (train, held)
        ]


def test_the_tasks_within_a_recording_are_held_out_together():
    tasks = ["reach"] * 4 + ["grasp"] * 6
    parts = [p for i in range(10) for p in split_by_task(recording(i, step_tasks=tasks))]
    train, held = hold_out(parts, by_task=True)
    assert (values(held), len(train)) == ({4, 9}, 16)
    assert {(part.task, part.length) for part in held} == {("reach", 4), ("grasp", 6)}

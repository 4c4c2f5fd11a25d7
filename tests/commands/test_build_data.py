import numpy as np
import pytest

from fastwam.config.data import DataSettings
from fastwam.data import Episode
from fastwam.data.writer import Recording, write_recordings
from fastwam.errors import InputError
from fastwam.training.data import data_stats, load_data
from tests.data.layouts import random_columns, write_lerobot, write_robomimic


def test_episodes_and_keys_are_chosen_in_the_order_given(tmp_path):
    sizes = {"action.a": 1, "action.b": 2, "state.a": 3, "state.b": 4}
    path = write_lerobot(tmp_path, random_columns((5, 7, 3), sizes))
    keys = {"action_keys": ["action.b"], "state_keys": ["state.b", "state.a"]}
    episodes = load_data(DataSettings(path, 1, episodes=[2, 0], **keys))
    assert [episode.length for episode in episodes] == [3, 5]
    assert [*episodes[0].action, *episodes[0].state] == ["action.b", "state.b", "state.a"]
    assert [e.length for e in load_data(DataSettings(path, 1, episodes=2))] == [5, 7]


def test_pooled_sets_keep_an_env_only_if_they_share_it(tmp_path):
    recording = Recording(Episode({"action": np.ones((2, 1))}, {}), 0, None)
    reach, push = ({"env": {"task": task}, "wrapper": {}} for task in ("reach-v3", "push-v3"))
    for name, env in zip("abc", (reach, reach, push), strict=True):
        write_recordings(tmp_path / name, [recording], "task", env, overwrite=False)
    assert load_data(DataSettings([tmp_path / "a", tmp_path / "b"], 1))[:1].env == reach
    mixed = load_data(DataSettings([tmp_path / "a", tmp_path / "c"], 1))
    assert (mixed.env, mixed.envs) == (None, [reach, push])


def test_the_cache_follows_the_content_and_not_its_place(tmp_path):
    def entries_after(names, horizon=2, **settings):
        data = DataSettings([tmp_path / name for name in names], horizon, **settings)
        data_stats(data, load_data(data), tmp_path / "cache", strict=False)
        return len(list((tmp_path / "cache").glob("dataset_stats_*.json")))

    episodes = random_columns((5, 7, 3, 4))
    write_robomimic(tmp_path / "a", episodes[:2])
    write_robomimic(tmp_path / "b", episodes[2:])
    assert entries_after("ab") == 1
    assert entries_after("ba") == 1
    (tmp_path / "a").rename(tmp_path / "m")
    assert entries_after("mb") == 1

    assert entries_after("mb", horizon=3) == 2
    assert entries_after("mb", episodes=1) == 3
    assert entries_after("mb", state_keys=[]) == 4
    assert entries_after("mb", transforms=[{"type": "wrap_angles"}]) == 5
    assert entries_after("mb", transforms=[{"type": "wrap_angles", "dims": [0]}]) == 6
    episodes[3]["action"][2, 1] += 0.001
    write_robomimic(tmp_path / "b", episodes[2:])
    assert entries_after("mb") == 7


def test_a_subset_gets_its_own_statistics(tmp_path):
    written = random_columns()
    settings = DataSettings(write_robomimic(tmp_path / "a", written), 2)
    episodes = load_data(settings)
    data_stats(settings, episodes, tmp_path, strict=False)
    mean = data_stats(settings, episodes[:1], tmp_path, False)["action"]["action"]["global_mean"]
    np.testing.assert_allclose(mean, written[0]["action"].mean(0), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": None}, "data.path= is required"),
        ({"horizon": 0}, "data.horizon must be a whole number"),
        ({"horizon": 10**6}, "over the limit of 1000"),
        ({"episodes": 4}, "has 3 episodes"),
        ({"episodes": [3]}, "has 3 episodes"),
        ({"episodes": [-1]}, "A number in data.episodes"),
        ({"state_keys": "state"}, r"must be a list, as in \[state\]"),
        ({"state_keys": ["stat"]}, "Did you mean state"),
        ({"action_keys": []}, "is an empty list"),
        ({"transforms": [{"type": "relative_joints"}]}, "Pair them"),
        ({"embodiments": {"arm": {"path": "a"}}}, "Only `fastwam stats`"),
    ],
)
def test_a_mistaken_setting_is_explained(tmp_path, settings, message):
    path = write_robomimic(tmp_path / "a", random_columns())
    with pytest.raises(InputError, match=message):
        load_data(DataSettings(**{"path": path, "horizon": 2} | settings))


def test_the_previous_action_joins_the_state_and_never_comes_from_another_episode(tmp_path):
    columns = random_columns((3, 2))
    episodes = load_data(DataSettings(write_lerobot(tmp_path, columns), 1, previous_action=True))
    for episode, column, rows in zip(episodes, columns, ([0, 0, 1], [0, 0]), strict=True):
        np.testing.assert_array_equal(episode.state["previous_action"], column["action"][rows])

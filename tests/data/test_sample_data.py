"""Public data sets, as their authors wrote them."""

import numpy as np
import pytest

from fastwam.data import LinearNormalizer, load_episodes, load_stats
from fastwam.data.stats import compute_stats
from fastwam.data.stats_import import adopt_stats
from fastwam.errors import InputError


@pytest.mark.parametrize(
    ("name", "count", "steps", "action_size", "state_size"),
    [
        ("lerobot_v21_unitree_g1", 100, 35_965, 26, 26),
        ("lerobot_v20_gr1_sim", 5, 2_096, 44, 44),
        ("minari/D4RL/door/human-v2", 25, 6_729, 28, 39),
        ("robosuite_raw/lift_v1.hdf5", 1, 412, 7, 0),
    ],
)
def test_a_set_has_its_published_counts(sample_data, name, count, steps, action_size, state_size):
    episodes = load_episodes(sample_data / name)
    assert (len(episodes), sum(episode.length for episode in episodes)) == (count, steps)
    sizes = {side: sum(keys.values()) for side, keys in episodes[0].sizes.items()}
    assert sizes == {"action": action_size, "state": state_size}


def test_a_recording_without_actions_is_refused(sample_data):
    with pytest.raises(InputError, match=r"lift_v0\.hdf5 \(episode demo_1\) has no actions"):
        load_episodes(sample_data / "robosuite_raw/lift_v0.hdf5")


def test_g1_quantiles_equal_numpys(sample_data):
    episodes = load_episodes(sample_data / "lerobot_v21_unitree_g1")
    entries = compute_stats(episodes, 2)["action"]["action"]
    frames = np.concatenate([episode.action["action"] for episode in episodes], dtype=np.float64)
    expected = np.quantile(frames, [0.01, 0.99], axis=0).astype(np.float32)
    np.testing.assert_array_equal([entries["global_q01"], entries["global_q99"]], expected)


def test_gr1s_own_statistics_fit_it(sample_data, caplog):
    root = sample_data / "lerobot_v20_gr1_sim"
    stats = adopt_stats(load_stats(root / "meta/stats.json"), "file", load_episodes(root), 4)
    assert stats["action"]["action"]["stepwise_q99"].shape == (4, 44)
    assert not caplog.records


def test_openpi_files_serve_quantiles_but_not_minmax(sample_data):
    files = list(sample_data.glob("stats_openpi/**/norm_stats.json"))
    assert len(files) == 7
    meta = {"action": [{"key": "actions"}], "state": [{"key": "state"}]}
    for stats in map(load_stats, files):
        normalizer = LinearNormalizer(meta, False, "q01/q99", None, stats)
        top = normalizer({"state": {"state": stats["state"]["state"]["global_q99"]}})
        assert top["state"]["state"][0] == pytest.approx(1, abs=1e-4)
        with pytest.raises(InputError, match="needs min"):
            LinearNormalizer(meta, False, "min/max", None, stats)


def test_stats_tells_what_the_g1_set_says_of_itself(sample_data, cli):
    shown = cli.ok("stats", f"data.path={sample_data / 'lerobot_v21_unitree_g1'}").stdout
    assert "kLeftShoulderPitch" in shown and "30 frames a second" in shown
    assert "of observation.images.cam_high are missing" in shown

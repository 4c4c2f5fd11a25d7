import json

import numpy as np
import pytest

from fastwam.data import Episode, load_stats
from fastwam.data.stats import compute_stats
from fastwam.data.stats_import import adopt_stats
from fastwam.data.transforms import RelativeJoints
from fastwam.errors import InputError

RNG = np.random.default_rng(0)
# Each episode stays in a region of its own, as when an object is placed anew.
EPISODES = [
    Episode(*({key: np.float32(RNG.normal(centre, 1, (200, 2)))} for key in ("action", "state")))
    for centre in range(0, 20, 2)
]


def measures(side, padding=0):
    x = np.concatenate([getattr(episode, side)[side] for episode in EPISODES])
    x = np.pad(x, [(0, 0), (0, padding)])
    q01, q99 = np.quantile(x, [0.01, 0.99], axis=0).tolist()
    return {"mean": x.mean(0).tolist(), "std": x.std(0).tolist(), "q01": q01, "q99": q99}


@pytest.fixture
def adopt(tmp_path):
    def adopt(content, episodes=EPISODES, transforms=()):
        (tmp_path / "stats.json").write_text(json.dumps(content))
        return adopt_stats(load_stats(tmp_path / "stats.json"), "FILE", episodes, 3, transforms)

    return adopt


def test_lerobots_layout_loses_its_cameras_and_bookkeeping(adopt, caplog):
    stats = adopt(
        {
            "action": measures("action") | {"count": [2000], "q50": [0, 0]},
            "observation.state": measures("state"),
            "observation.images.top": {"mean": [[[0.5]], [[0.5]], [[0.5]]]},
            "timestamp": {"mean": [1.0]},
        }
    )
    np.testing.assert_allclose(stats["state"]["state"]["global_q99"], measures("state")["q99"])
    stepwise = stats["action"]["action"]["stepwise_mean"]
    np.testing.assert_allclose(stepwise, [measures("action")["mean"]] * 3)
    assert not caplog.records


def test_openpis_padding_and_null_quantiles_are_dropped(adopt):
    state = measures("state") | {"q01": None, "q99": None}
    stats = adopt({"norm_stats": {"actions": measures("action", padding=30), "state": state}})
    np.testing.assert_allclose(stats["action"]["action"]["global_q01"], measures("action")["q01"])
    assert "global_q01" not in stats["state"]["state"]


def test_quantiles_averaged_over_episodes_get_a_warning(adopt, caplog):
    each = [np.quantile(episode.action["action"], [0.01, 0.99], axis=0) for episode in EPISODES]
    q01, q99 = np.mean(each, axis=0).tolist()
    adopt({"action": measures("action") | {"q01": q01, "q99": q99}, "state": measures("state")})
    (warning,) = caplog.messages
    assert "FILE does not fit the data's action" in warning
    assert "not 2%, lie outside q01 to q99 in dimensions [0, 1]" in warning


def test_statistics_of_absolute_actions_do_not_fit_relative_ones(adopt, caplog):
    adopt({"action": measures("action"), "state": measures("state")}, EPISODES, [RelativeJoints()])
    assert "the mean is off" in caplog.text
    assert "the deviation is off" in caplog.text


def test_another_size_is_refused(adopt):
    with pytest.raises(InputError, match="action action has 3 dimensions, but the data has 2"):
        adopt({"action": {"mean": [1, 2, 3]}, "state": measures("state")})


def test_other_keys_are_refused_with_both_sides_named(adopt):
    content = {"action.l": {"mean": [1]}, "action.r": {"mean": [1]}, "state": measures("state")}
    with pytest.raises(InputError, match=r"\['action'\], but FILE has \['action.l', 'action.r'\]"):
        adopt(content)


def test_a_longer_horizon_is_cut_and_a_shorter_one_warns(caplog):
    stats = compute_stats(EPISODES, 4)
    own = stats["action"]["action"]
    cut = adopt_stats(stats, "FILE", EPISODES, 2)["action"]["action"]
    assert cut["stepwise_mean"].equal(own["stepwise_mean"][:2])
    assert not caplog.records
    filled = adopt_stats(stats, "FILE", EPISODES, 5)["action"]["action"]
    assert filled["stepwise_mean"].tolist() == [own["global_mean"].tolist()] * 5
    assert "covers chunks of 4, but data.horizon is 5" in caplog.text


def test_fastwams_short_keys_pair_with_lerobots_long_ones():
    def episode(prefix):
        rows = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
        state = {f"{prefix}arm": rows[:, :2], f"{prefix}hand": 9 * rows[:, 2:]}
        return Episode({"action": rows}, state)

    theirs = compute_stats([episode("")], 2)
    adopted = adopt_stats(theirs, "FILE", [episode("observation.state.")], 2)["state"]
    for name in ("arm", "hand"):
        ours = adopted[f"observation.state.{name}"]
        assert ours["global_std"].equal(theirs["state"][name]["global_std"])


@pytest.mark.parametrize("kept", [("mean", "std"), ("q01", "q99")])
def test_statistics_in_other_units_are_refused(adopt, kept):
    degrees = {name: np.degrees(measures("state")[name]).tolist() for name in kept}
    with pytest.raises(InputError, match="data's state: in most dimensions, they differ"):
        adopt({"action": measures("action"), "observation.state": degrees})

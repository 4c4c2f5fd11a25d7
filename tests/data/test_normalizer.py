import logging

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.testing import assert_close

from fastwam.data import (
    Episode,
    LinearNormalizer,
    SingleFieldLinearNormalizer,
    load_stats,
    save_stats,
)
from fastwam.data.stats import compute_stats
from fastwam.envs.normalize import ObservationNormalizer, normalize_fixed, normalize_running
from tests.toy import Point

# The second dimension is constant.
FIELD = {"min": [0, 7], "max": [10, 7], "q01": [2, 7], "q99": [6, 7], "mean": [3, 7], "std": [2, 0]}
MODES = ["min/max", "q01/q99", "z-score", "-0.5/2"]


def make_stats():
    entries = {f"global_{k}": torch.tensor(v).float() for k, v in FIELD.items()}
    stepwise = {k.replace("global", "stepwise"): v[None] for k, v in entries.items()}
    chunk = {k: torch.cat([v, 2 * v]) for k, v in stepwise.items()}
    return {"state": {"arm": entries | stepwise}, "action": {"arm": entries | chunk}}


def make(mode="min/max", exceptions=None, stepwise=False, key="arm", shape=2):
    meta = {side: [{"key": key, "shape": shape}] for side in ("action", "state")}
    return LinearNormalizer(meta, stepwise, mode, exceptions, make_stats())


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("min/max", [0, 1]), ("q01/q99", [0.5, 1]), ("z-score", [1, 1]), ("-0.5/2", [3.4, 5])],
)
def test_each_mode_follows_its_formula_and_only_shifts_a_constant(mode, expected):
    x = torch.tensor([5.0, 8.0])
    assert SingleFieldLinearNormalizer(FIELD, mode).forward(x).tolist() == pytest.approx(expected)
    assert x.tolist() == [5, 8]


@given(mode=st.sampled_from(MODES), y=st.lists(st.floats(-5, 5), min_size=2, max_size=2))
def test_backward_inverts_forward_inside_the_clamp(mode, y):
    normalizer, y = SingleFieldLinearNormalizer(FIELD, mode), torch.tensor(y)
    assert_close(normalizer.forward(normalizer.backward(y)), y)


def test_min_std_floors_the_deviation():
    normalizer = SingleFieldLinearNormalizer(FIELD, "z-score", min_std=0.5)
    assert normalizer.forward(torch.tensor([5.0, 8.0])).tolist() == pytest.approx([1, 2])


def test_it_follows_its_tensors_device():
    assert SingleFieldLinearNormalizer(FIELD).forward(torch.ones(2, device="meta")).is_meta


def test_exceptions_and_stepwise_statistics_apply_where_asked():
    normalizer = make(exceptions={"state": {"arm": "z-score"}}, stepwise=True)
    batch = {"state": {"arm": torch.tensor([5.0, 7])}, "action": {"arm": torch.full((2, 2), 10.0)}}
    result = normalizer.forward(batch)
    assert result["state"]["arm"].tolist() == pytest.approx([1, 0])
    assert_close(result["action"]["arm"], torch.tensor([[1.0, 3], [0, -4]]))
    assert_close(normalizer.backward(result), batch)
    assert list(normalizer.forward({"state": batch["state"]})) == ["state"]
    assert normalizer.get_stats()["action"]["arm"]["max"].shape == (2, 2)


def test_constant_dimensions_are_named_in_the_log(caplog):
    with caplog.at_level(logging.INFO):
        make()
    assert "state.arm is constant in dimensions [1]" in caplog.text


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: make("zscore"), "zscore.*z-score"),
        (lambda: make("2/-1"), "2/-1 is reversed"),
        (lambda: make(key="leg"), "leg.*arm"),
        (lambda: make(exceptions={"state": {"leg": "z-score"}}), "leg.*arm"),
        (lambda: make(shape=3), "3 dimensions.*have 2"),
        (lambda: make().forward({"state": {"arm": torch.ones(4, 1)}}), r"\(4, 1\).*\(2,\)"),
        (lambda: SingleFieldLinearNormalizer({"min": [1], "max": [0]}), "min exceeds max"),
    ],
)
def test_a_disagreement_is_an_error_that_names_both_sides(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()


@given(st.floats(allow_nan=False, allow_infinity=False, width=32))
def test_a_statistics_file_gives_the_same_float32_back(tmp_path_factory, value):
    stats, path = make_stats(), tmp_path_factory.mktemp("stats") / "stats.json"
    stats["state"]["arm"]["global_mean"][0] = value
    save_stats(stats, path)
    assert_close(load_stats(path), stats, rtol=0, atol=0)


@pytest.mark.parametrize("mode", MODES)
def test_training_and_replay_both_normalise_by_the_modes_formula(mode):
    field = SingleFieldLinearNormalizer(FIELD, mode)
    envs = normalize_fixed(DummyVecEnv([Point]), {"state": field}, reward_gamma=0.9)
    envs.reset()
    seen, *_ = envs.step(np.ones((1, 1)))
    replay = ObservationNormalizer.from_json(ObservationNormalizer.of(envs).to_json())
    replayed = replay.maps()["state"](torch.as_tensor(envs.get_original_obs()))
    np.testing.assert_allclose(replayed, seen, atol=1e-6)
    np.testing.assert_allclose(seen, field.forward(envs.get_original_obs()), atol=1e-6)


def test_running_moments_equal_numpys_above_their_floor():
    envs = normalize_running(DummyVecEnv([Point]), min_std=0.1, reward_gamma=None)
    envs.seed(0)
    envs.reset()
    seen = [envs.get_original_obs()]
    for _ in range(19):
        envs.step(np.ones((1, 1)))
        seen.append(envs.get_original_obs())
    mean, std = ObservationNormalizer.of(envs).fields["state"]
    np.testing.assert_allclose(mean, np.mean(seen, (0, 1)), rtol=1e-4)
    np.testing.assert_allclose(std, [np.std(seen, (0, 1))[0], 0.1], rtol=1e-3)


@given(
    rows=arrays(np.float32, (300, 2), elements=st.floats(-1e3, 1e3, width=32), fill=st.just(0)),
    mode=st.sampled_from(["q01/q99", "z-score", "min/max"]),
)
def test_with_cover_every_action_survives_the_round_trip(rows, mode):
    stats = compute_stats([Episode({"action": rows}, {})])
    keys = {"action": [{"key": "action"}]}
    normalizer = LinearNormalizer(keys, False, mode, None, stats, cover=True)
    restored = normalizer.backward(normalizer.forward({"action": {"action": torch.tensor(rows)}}))
    np.testing.assert_allclose(restored["action"]["action"], rows, atol=1e-3)

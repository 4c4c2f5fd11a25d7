import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastwam.data import Episode
from fastwam.data.chunks import action_chunks
from fastwam.data.stats import compute_stats
from fastwam.data.stats_table import stats_table
from fastwam.data.transforms import RelativeJoints
from fastwam.errors import InputError


def numpy_measures(values, scope):
    x = values.astype(np.float64)
    measures = {"min": x.min(0), "max": x.max(0), "mean": x.mean(0), "std": x.std(0)}
    measures |= {"q01": np.quantile(x, 0.01, axis=0), "q99": np.quantile(x, 0.99, axis=0)}
    return {f"{scope}_{name}": value for name, value in measures.items()}


@given(st.lists(st.integers(1, 150), min_size=1, max_size=4), st.integers(1, 120), st.booleans())
def test_all_twelve_entries_equal_numpys(lengths, horizon, relative):
    rng, centres = np.random.default_rng(horizon), np.array([0, 0, 4000])
    episodes = [
        Episode(*({"x": np.float32(rng.standard_t(2, (length, 3)) + centres)} for _ in "as"))
        for length in lengths
    ]
    transforms = [RelativeJoints()] if relative else []
    stats = compute_stats(episodes, horizon, transforms)

    chunks = np.concatenate([action_chunks(e, horizon, transforms)["x"] for e in episodes])
    actions, states = (
        np.concatenate([getattr(e, side)["x"] for e in episodes]) for side in ("action", "state")
    )
    expected = {
        "action": numpy_measures(chunks.reshape(-1, 3) if relative else actions, "global")
        | numpy_measures(chunks, "stepwise"),
        "state": numpy_measures(states, "global") | numpy_measures(states[:, None], "stepwise"),
    }
    for side, entries in expected.items():
        assert stats[side]["x"].keys() == entries.keys()
        for name, values in entries.items():
            assert stats[side]["x"][name].shape == values.shape
            np.testing.assert_allclose(stats[side]["x"][name], values, rtol=2e-7, atol=1e-9)
    assert (stats["num_episodes"], stats["num_transition"]) == (len(lengths), sum(lengths))


def test_no_episodes_are_refused():
    with pytest.raises(InputError, match="at least one episode"):
        compute_stats([])


def test_the_table_flags_constant_dimensions_and_outliers():
    ramp = np.linspace(0, 1, 500)
    actions = np.stack([ramp, 0 * ramp, ramp / 1000, np.append(ramp[:-1], 50)], axis=1)
    title, _, *rows = stats_table(compute_stats([Episode({"[b]": actions}, {})])).splitlines()
    assert title == "action [b]: 4 dimensions, 1 constant, 1 nearly constant, 1 with outliers"
    flags = [" ".join(row.split()[7:]) for row in rows]
    assert flags == ["", "constant", "nearly constant", "with outliers"]
    assert rows[0].split()[:6] == ["0", "0", "0.01", "0.5", "0.99", "1"]

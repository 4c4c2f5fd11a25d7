import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastwam.agents import AdaptiveSchedule, LinearSchedule, create_noise

fractions = st.floats(0, 1)


@given(done=fractions, first=st.floats(0, 0.45), last=st.floats(0.55, 1))
def test_a_linear_schedule_interpolates_between_its_fractions(done, first, last):
    expected = np.interp(done, [first, last], [3.0, -1.0])
    assert LinearSchedule(3.0, -1.0, first, last)(1 - done) == pytest.approx(expected)


def test_equal_fractions_give_a_step():
    schedule = LinearSchedule(1.0, 2.0, 0.5, 0.5)
    assert [schedule(remaining) for remaining in (1.0, 0.51, 0.49, 0.0)] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("invert", "metric", "expected"),
    [
        (False, 3, 1.4),
        (False, 2, 1),
        (False, -2, 1),
        (False, -3, 0.7),
        (True, 3, 0.7),
        (True, -3, 1.4),
    ],
)
def test_an_adaptive_schedule_moves_only_outside_its_thresholds(invert, metric, expected):
    schedule = AdaptiveSchedule("m", incr_threshold=2, invert=invert)
    schedule.adapt(metric)
    assert schedule(0.5) == pytest.approx(expected)


@given(st.lists(st.floats(-5, 5)))
def test_an_adaptive_schedule_stays_within_its_bounds(metrics):
    schedule = AdaptiveSchedule("m", 1, min_value=0.5, max_value=2)
    for metric in metrics:
        schedule.adapt(metric)
        assert 0.5 <= schedule() <= 2


def test_crossed_thresholds_and_fractions_are_refused():
    with pytest.raises(ValueError, match="decr_threshold"):
        AdaptiveSchedule("m", incr_threshold=1, decr_threshold=2)
    with pytest.raises(ValueError, match="end_fraction"):
        LinearSchedule(1, 0, start_fraction=0.6, end_fraction=0.4)


@pytest.mark.parametrize(
    ("config", "mean", "std"),
    [
        ({"type": "normal"}, 0, 1),
        ({"type": "normal", "mean": 2, "std": 0.5}, 2, 0.5),
        # An AR(1) process with the coefficient 0.5 has the deviation 1 / sqrt(1 - 0.5**2).
        ({"type": "ou", "theta": 0.5, "dt": 1}, 0, 1 / 0.75**0.5),
    ],
)
def test_noise_has_the_moments_asked_for(config, mean, std):
    np.random.seed(0)
    noise = create_noise(config, action_dim=3)
    draws = np.array([noise() for _ in range(4000)])
    assert draws.shape == (4000, 3)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, std), abs=0.05)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"type": "pink"}, "pink"),
        ({"type": "normal", "theta": 1}, "theta"),
        ({"type": "ou", "std": -1}, "std"),
    ],
)
def test_bad_noise_is_refused_by_name(config, cause):
    with pytest.raises(ValueError, match=cause):
        create_noise(config, 2)

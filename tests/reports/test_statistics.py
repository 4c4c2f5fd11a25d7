from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastwam.reports.curves import average
from fastwam.reports.statistics import Bootstrap, Estimate

QUICK, FINE = Bootstrap(200, 0), Bootstrap(20_000, 0)
STRATUM = st.lists(st.integers(-20, 20).map(lambda n: n / 4), min_size=2, max_size=7)
STRATA = st.lists(STRATUM, min_size=1, max_size=4)


def scipy_interval(samples, statistic):
    """Given several samples, SciPy redraws each on its own, which is the stratified bootstrap."""
    np.random.seed(1)
    result = stats.bootstrap(samples, statistic, n_resamples=20_000, method="percentile")
    return pytest.approx(tuple(result.confidence_interval), abs=0.012)


@given(STRATA)
def test_the_mean_weighs_tasks_alike_and_the_iqm_is_scipys_trimmed_mean(strata):
    mean = sum(sum(scores) / len(scores) for scores in strata) / len(strata)
    assert QUICK.mean(strata).value == pytest.approx(mean)
    assert QUICK.iqm(strata).value == pytest.approx(stats.trim_mean(np.concatenate(strata), 0.25))


@given(st.lists(st.tuples(STRATUM, STRATUM), min_size=1, max_size=3))
def test_the_probability_of_improvement_is_the_mean_mann_whitney_statistic(tasks):
    ours, theirs = zip(*tasks, strict=True)
    u = [stats.mannwhitneyu(x, y, method="exact").statistic / len(x) / len(y) for x, y in tasks]
    assert QUICK.improvement(ours, theirs).value == pytest.approx(np.mean(u))
    assert QUICK.improvement(theirs, ours).value == pytest.approx(1 - np.mean(u))


@given(STRATA)
def test_the_order_of_runs_changes_nothing(strata):
    backwards = [scores[::-1] for scores in strata]
    assert QUICK.iqm(strata) == QUICK.iqm(backwards)
    assert QUICK.improvement(strata, strata) == QUICK.improvement(backwards, strata)


def test_intervals_agree_with_scipys_bootstrap():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.random(8), rng.random(12) + 0.5, rng.random(9), rng.random(10) + 0.3

    def mean(x, y, axis):
        return (x.mean(axis) + y.mean(axis)) / 2

    def iqm(x, y, axis):
        return stats.trim_mean(np.concatenate([x, y], axis), 0.25, axis)

    def improvement(x1, x2, y1, y2, axis):
        pairs = ((x1, y1), (x2, y2))
        return sum((x[..., None] > y[..., None, :]).mean((-1, -2)) for x, y in pairs) / 2

    assert FINE.mean([a, b]).interval == scipy_interval((a, b), mean)
    assert FINE.iqm([a, b]).interval == scipy_interval((a, b), iqm)
    assert FINE.improvement([a, b], [c, d]).interval == scipy_interval((a, b, c, d), improvement)
    assert tuple(FINE.band([a[:, None], b[:, None]])[:, 0]) == scipy_interval((a, b), mean)


def test_an_interval_matches_the_enumeration_of_every_resample():
    scores = [0.0, 0.1, 0.5, 1.0]
    means = [np.mean(draw) for draw in product(scores, repeat=4)]
    exact = np.quantile(means, [0.025, 0.975], method="inverted_cdf")
    assert FINE.mean([scores]).interval == pytest.approx(tuple(exact))


def test_differences_between_tasks_do_not_widen_the_interval():
    assert QUICK.mean([[0, 0, 0], [1, 1, 1]]) == Estimate(0.5, (0.5, 0.5))


def test_a_task_with_one_run_leaves_no_interval():
    assert QUICK.mean([[0.2], [0, 1]]) == Estimate(0.35, None)
    assert QUICK.improvement([[1]], [[0, 2]]) == Estimate(0.5, None)


def test_a_run_that_ends_early_keeps_its_last_score_in_the_curve():
    solved = np.array([[10, 20], [0, 1.0]])
    slow = np.array([[5, 15, 25, 40], [0, 0.2, 0.4, 0.6]])
    curve = average([[solved, slow]], QUICK)
    assert curve.x.tolist() == [10, 15, 20, 25, 40]
    assert curve.mean == pytest.approx([0.05, 0.35, 0.65, 0.7, 0.8])
    assert curve.first_end == 20


def test_a_long_curve_is_thinned_but_keeps_its_ends():
    x = np.arange(1.0, 5001)
    curve = average([[np.stack([x, x]), np.stack([x, x])[:, :1234]]], QUICK)
    assert len(curve.x) < 200
    assert {1, 1234, 5000} <= set(curve.x)
    assert curve.mean[-1] == (5000 + 1234) / 2

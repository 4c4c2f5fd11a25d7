import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastwam.reports.curves import average
from fastwam.reports.statistics import Estimate, Estimator
from fastwam.reports.statistics import probability_of_improvement as improvement

QUICK = Estimator(200, 0)
STRATUM = st.lists(st.integers(-20, 20).map(lambda n: n / 4), min_size=2, max_size=7)
STRATA = st.lists(STRATUM, min_size=1, max_size=4)


@given(STRATA)
def test_the_mean_weighs_tasks_alike_and_the_iqm_is_scipys_trimmed_mean(strata):
    mean = sum(sum(scores) / len(scores) for scores in strata) / len(strata)
    assert QUICK.mean(strata).value == pytest.approx(mean)
    assert QUICK.iqm(strata).value == pytest.approx(stats.trim_mean(np.concatenate(strata), 0.25))


@given(st.lists(st.tuples(STRATUM, STRATUM), min_size=1, max_size=3))
def test_the_probability_of_improvement_is_the_mean_mann_whitney_statistic(tasks):
    ours, theirs = zip(*tasks, strict=True)
    u = [stats.mannwhitneyu(x, y, method="exact").statistic / len(x) / len(y) for x, y in tasks]
    assert improvement(ours, theirs).value == pytest.approx(np.mean(u))
    assert improvement(theirs, ours).value == pytest.approx(1 - np.mean(u))


@given(STRATA)
def test_the_order_of_runs_changes_nothing(strata):
    backwards = [scores[::-1] for scores in strata]
    assert QUICK.iqm(strata) == QUICK.iqm(backwards)
    assert improvement(strata, strata) == improvement(backwards, strata)


def test_the_means_interval_is_welchs():
    a, b = np.random.default_rng(0).random(4), 3 * np.random.default_rng(1).random(7)
    expected = stats.ttest_ind(a / 2, -b / 2, equal_var=False).confidence_interval()
    assert QUICK.mean([a, b]).interval == pytest.approx(tuple(expected))
    assert tuple(QUICK.band([a[:, None], b[:, None]])[:, 0]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("tasks", "runs"), [(1, 2), (1, 3), (1, 5), (1, 10), (4, 3)])
def test_intervals_hold_the_true_value_in_about_95_of_100_experiments(tasks, runs):
    held = []
    for ours, theirs in np.random.default_rng(0).normal(size=(300, 2, tasks, runs)):
        estimates = [QUICK.mean(ours), QUICK.iqm(ours), improvement(ours + 1, theirs)]
        truths = [0, 0, stats.norm.cdf(0.5**0.5)]
        held.append(
            [e.interval[0] <= x <= e.interval[1] for e, x in zip(estimates, truths, strict=True)]
        )
    assert np.mean(held, 0).min() > 0.91


def test_the_interval_of_a_share_stays_between_0_and_1():
    shares = Estimator(200, 0, limits=(0, 1))
    assert shares.mean([[0.1, 0.9]]).interval == shares.iqm([[0.1, 0.9]]).interval == (0, 1)


def test_differences_between_tasks_do_not_widen_the_interval():
    assert QUICK.mean([[0, 0, 0], [1, 1, 1]]) == Estimate(0.5, (0.5, 0.5))


def test_a_task_with_one_run_leaves_no_interval():
    assert QUICK.mean([[0.2], [0, 1]]) == Estimate(0.35, None)
    assert improvement([[1]], [[0, 2]]) == Estimate(0.5, None)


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

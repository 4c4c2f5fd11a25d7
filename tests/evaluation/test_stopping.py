import numpy as np
import pytest

from fastwam.evaluation.runner import Rollout
from fastwam.evaluation.stopping import SuccessTest


def task(rate, generator, seeds=None):
    def play(seed, alone):
        played = range(seed, seed + (1 if alone else 4))
        if seeds is not None:
            seeds.extend(played)
        return [Rollout(seed=n, length=1, success_final=generator.random() < rate) for n in played]

    return play


def share_that_stops(rates, tries):
    generator, stopped = np.random.default_rng(0), 0
    for _ in range(400):
        test, tasks = SuccessTest(0.98, 44, 0), [task(rate, generator) for rate in rates]
        stopped += any(test.passes(tasks, step=10_000 * n) for n in range(tries))
    return stopped / 400


@pytest.mark.parametrize("rates", [[0.9], [0.8], [1.0, 0.9]])
def test_a_policy_of_nine_tenths_rarely_stops_however_often_it_is_tried(rates):
    assert share_that_stops(rates, tries=100) <= 0.05


@pytest.mark.parametrize("rates", [[0.99], [0.99, 1.0]])
def test_a_reliable_policy_stops_within_a_few_tries(rates):
    assert share_that_stops(rates, tries=8) > 0.97


def test_a_flawless_policy_passes_with_the_stated_episodes_after_three_that_screen_it():
    seeds = []
    assert SuccessTest(0.98, 44, 7).passes([task(1.0, np.random.default_rng(0), seeds)], 0)
    assert seeds == list(range(7, 7 + 3 + 44))


def test_the_fresh_episodes_go_on_after_resuming():
    seeds, state = [], SuccessTest(0.98, 44, 0).state_dict()
    tasks = [task(0.85, np.random.default_rng(0), seeds)]
    for n in range(30):
        test = SuccessTest(0.98, 44, 0)
        test.load_state_dict(state)
        test.passes(tasks, 10_000 * n)
        state = test.state_dict()
    assert state["tries"] > 5
    assert list(dict.fromkeys(seeds)) == list(range(state["seed"]))


def failing_at(starts, seeds):
    def play(seed, alone):
        seeds.append(seed)
        return [Rollout(seed=seed, length=100, success_final=seed not in starts)]

    return play


def test_a_start_that_still_fails_puts_off_the_try_for_one_episode_and_is_no_evidence():
    test, seeds = SuccessTest(0.98, 44, 0), []
    assert not test.passes([failing_at({1}, seeds)], 1000)
    assert not test.passes([failing_at({1}, seeds)], 2000)
    assert seeds == [0, 1, 1]
    assert test.passes([failing_at(set(), seeds)], 3000)
    assert seeds[3:] == [1, *range(2, 2 + 3 + 44)]


def test_one_hopeless_start_does_not_prevent_the_stop():
    test, tasks = SuccessTest(0.98, 44, 0), [failing_at({0}, [])]
    assert [test.passes(tasks, 1000 * n) for n in range(6)] == [False] * 5 + [True]


@pytest.mark.parametrize(("step", "rest"), [(100_000, 2 * 21 * 100), (4000, 1000)])
def test_training_goes_on_for_twice_the_steps_of_a_failed_try_or_a_quarter_more(step, rest):
    test = SuccessTest(0.98, 44, 0)
    assert not test.passes([failing_at({20}, [])], step)
    assert not test.passes([failing_at(set(), [])], step + rest - 1)
    assert test.passes([failing_at(set(), [])], step + rest)

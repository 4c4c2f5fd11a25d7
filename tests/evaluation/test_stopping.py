import numpy as np
import pytest

from fastwam.evaluation.runner import Rollout
from fastwam.evaluation.stopping import SuccessTest


def task(rate, generator, seeds=None):
    def play(seed):
        if seeds is not None:
            seeds.append(seed)
        return [Rollout(seed=seed, length=1, success_final=generator.random() < rate)]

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


def test_no_episode_is_evidence_twice_also_after_resuming():
    seeds, state = [], SuccessTest(0.98, 44, 0).state_dict()
    tasks = [task(0.85, np.random.default_rng(0), seeds)]
    for n in range(30):
        test = SuccessTest(0.98, 44, 0)
        test.load_state_dict(state)
        test.passes(tasks, 10_000 * n)
        state = test.state_dict()
    assert state["tries"] > 5
    assert seeds == list(range(len(seeds)))

from itertools import groupby

import numpy as np
import pytest
import torch

from fastwam.agents.exploration import Exploration


def test_the_noise_is_standard_normal_with_the_given_correlation():
    torch.manual_seed(0)
    exploration = Exploration((5000, 2), correlation=0.8, hold_rate=0.0, longest_hold=1)
    first, second = (exploration.draw().flatten().numpy().copy() for _ in range(2))
    np.testing.assert_allclose(np.cov(first, second), [[1, 0.8], [0.8, 1]], atol=0.04)


def test_holds_begin_at_their_rate_and_take_each_length_and_limit_alike():
    torch.manual_seed(0)
    exploration = Exploration((300, 2), correlation=0.0, hold_rate=0.01, longest_hold=4)
    chosen = torch.full((300, 2), 0.5)
    series = torch.stack([exploration.hold(chosen).flatten() for _ in range(600)]).T.tolist()
    runs = [(value, len(list(run))) for values in series for value, run in groupby(values)]
    limits, lengths = np.array([run for run in runs if run[0] != 0.5]).T
    assert set(limits) == {-1, 1}
    assert limits.mean() == pytest.approx(0, abs=0.05)
    assert len(limits) / (600 * 600 - lengths.sum()) == pytest.approx(0.01, rel=0.06)
    shares = [(lengths == length).mean() for length in (1, 2, 3, 4)]
    assert shares == pytest.approx([0.25] * 4, abs=0.03)

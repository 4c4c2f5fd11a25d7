import random
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from stable_baselines3 import TD3
from stable_baselines3.common.buffers import ReplayBuffer

from fastwam.agents.state import capture, restore
from fastwam.errors import InputError
from fastwam.runs.tensors import read_tensors, write_tensors

ARRAYS = arrays.arrays("f", (2,))


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    path = tmp_path_factory.mktemp("state") / "state.pt"

    def through_a_file(old, new):
        write_tensors(path, capture(old))
        return restore(new, read_tensors(path), "agent")

    return through_a_file


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | ARRAYS,
        lambda inner: st.tuples(inner) | st.lists(inner) | st.dictionaries(st.integers(), inner),
        max_leaves=6,
    )
)
def test_plain_data_comes_back_from_nothing(resumed, value):
    restored = resumed(value, None)
    np.testing.assert_equal(restored, value)
    assert type(restored) is type(value)


def agent(seed):
    torch.manual_seed(seed)
    owner = SimpleNamespace(
        draws=[np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)],
        torch_draws=torch.Generator().manual_seed(seed),
        helper=SimpleNamespace(net=torch.nn.Linear(1, 1), scale=np.float32(seed)),
        weight=torch.full((2,), float(seed), requires_grad=True),
        recent=deque(range(seed), maxlen=3),
        visits=Counter({(seed, 0.5): 2}),
    )
    owner.helper.owner = owner
    return owner


def test_generators_networks_and_helpers_are_restored_in_place(resumed):
    old, new = agent(5), agent(1)
    weight, helper = new.weight, new.helper
    resumed(old, new)
    assert [each.random() for each in new.draws] == [each.random() for each in old.draws]
    assert torch.equal(*(torch.rand(1, generator=x.torch_draws) for x in (old, new)))
    assert new.weight is weight and weight.tolist() == [5, 5]
    assert new.helper is helper and helper.owner is new
    assert helper.net.weight == old.helper.net.weight
    assert (helper.scale, type(helper.scale)) == (5, np.float32)
    assert (new.recent, new.recent.maxlen) == (deque([2, 3, 4]), 3)
    assert (new.visits, type(new.visits)) == ({(5, 0.5): 2}, Counter)


@pytest.mark.parametrize("value", [iter([1]), torch.nn.Linear(1, 1)])
def test_what_cannot_be_restored_is_refused_unless_the_algorithm_excludes_it(resumed, value):
    with pytest.raises(InputError, match=r"agent\.late cannot be restored"):
        resumed(SimpleNamespace(late=value), SimpleNamespace(late=None))

    class Forgetful(TD3):
        late = None

        def _excluded_save_params(self):
            return ["late"]

    new = resumed(SimpleNamespace(late=value, seed=3), Forgetful.__new__(Forgetful))
    assert (new.late, new.seed) == (None, 3)


def test_a_buffers_own_arrays_are_kept_whole_and_its_empty_rows_are_left_out(resumed):
    old, new = (ReplayBuffer(50, *[spaces.Box(-1, 1, (1,))] * 2, "cpu") for _ in range(2))
    old.tree, new.tree = np.arange(99.0), np.zeros(99)
    old.add(*np.ones((5, 1)), [{}])
    assert capture(old)[1]["rewards"][1].shape == (1, 1)
    resumed(old, new)
    assert (new.pos, new.rewards.sum(), new.tree[-1]) == (1, 1, 98)

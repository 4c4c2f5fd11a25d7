import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastwam.nn.batches import batch_indices


@given(st.integers(0, 99), st.integers(1, 60), st.integers(1, 70), st.integers(0, 3))
def test_an_epoch_repeats_no_sample_and_drops_less_than_a_batch(seed, samples, batch_size, epoch):
    size = min(batch_size, samples)
    steps = range(epoch * (samples // size), (epoch + 1) * (samples // size))
    rows = np.concatenate([batch_indices(seed, step, samples, batch_size) for step in steps])
    assert len(set(rows)) == len(rows) > samples - size
    assert set(rows) <= set(range(samples))


def test_a_batch_depends_on_its_seed_and_step_alone():
    first = batch_indices(0, 7, 100, 50).tolist()
    assert batch_indices(1, 7, 100, 50).tolist() != first
    assert batch_indices(0, 9, 100, 50).tolist() != first
    assert batch_indices(0, 7, 100, 50).tolist() == first

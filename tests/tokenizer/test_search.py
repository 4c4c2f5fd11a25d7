import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastwam.tokenizer.search import TokenSearch
from fastwam.tokenizer.vocabulary import Vocabulary

VOCABULARY = Vocabulary.fit(np.random.default_rng(0).integers(-1, 2, (40, 5)), range(-1, 2), 12)


def sequences(length):
    """Every token sequence that expands to `length` integers."""
    if length == 0:
        yield []
    for token, run in enumerate(VOCABULARY.runs):
        if len(run) <= length:
            yield from ([token, *rest] for rest in sequences(length - len(run)))


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4), st.floats(0.01, 2))
def test_search_is_as_cheap_as_trying_every_sequence(head, token_cost):
    row = np.array([*head, 0.8])

    def cost(tokens):
        integers = np.concatenate([VOCABULARY.runs[token] for token in tokens])
        return np.sum((integers - row) ** 2) + token_cost * len(tokens)

    (found,) = TokenSearch(VOCABULARY, token_cost, 5)(row[None])
    assert cost(found) == pytest.approx(min(map(cost, sequences(5))), abs=1e-3)


def test_a_tail_that_rounds_to_zero_counts_as_zero():
    search = TokenSearch(VOCABULARY, 0.4, 5)
    faint, zero = search(np.array([[1, -1, 0.49, -0.49, 0.49], [1, -1, 0, 0, 0]]))
    assert faint == zero
    assert np.concatenate([VOCABULARY.runs[token] for token in zero]).tolist() == [1, -1, 0, 0, 0]

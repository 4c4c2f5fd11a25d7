import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastwam.errors import InputError
from fastwam.tokenizer import WaveletActionProcessor
from tests.tokenizer.chunks import arm, rmse

fit = WaveletActionProcessor.fit
CLASSIC = {"wavelet": "db1", "level": 2}
FITTING, HELD = arm(300), arm(70, seed=1)


@pytest.fixture(scope="module", params=[{}, CLASSIC], ids=["default", "classic"])
def processor(request):
    return fit(FITTING, **request.param)


@given(
    horizon=st.integers(1, 21),
    size=st.integers(1, 6),
    scale=st.floats(2, 20),
    token_cost=st.sampled_from([0, 0.1, 0.4, 2]),
)
def test_the_round_trip_stays_within_its_bound_for_any_shape(horizon, size, scale, token_cost):
    processor = fit(arm(40, horizon, size), scale=scale, token_cost=token_cost)
    chunks = arm(5, horizon, size, seed=1)
    decoded = processor.decode(processor(chunks))
    assert decoded.shape == chunks.shape
    assert rmse(decoded, chunks).max() <= np.sqrt(1 / 4 + 2 * token_cost) / scale + 1e-9


@given(chunk=arrays(float, (16, 5), elements=st.floats(-1, 1)))
def test_chunks_unlike_the_fitted_ones_stay_within_the_bound(processor, chunk):
    bound = np.sqrt(1 / 4 + 2 * processor.token_cost) / 10
    assert rmse(processor.decode(processor(chunk))[0], chunk) <= bound + 1e-9


def test_plain_rounding_has_the_error_of_a_uniform_quantiser():
    noise = np.random.default_rng(0).uniform(-1, 1, (200, 16, 5))
    processor = fit(noise, token_cost=0)
    error = rmse(processor.decode(processor(noise)), noise).mean()
    assert error == pytest.approx(0.1 / np.sqrt(12), rel=0.03)


def test_a_constant_dimension_comes_back_exactly():
    processor = fit(np.insert(FITTING, 2, 0.37, axis=2))
    decoded = processor.decode(processor(np.insert(HELD, 2, 0.37, axis=2)))
    np.testing.assert_allclose(decoded[..., 2], 0.37, atol=1e-12)


def test_one_motionless_chunk_is_enough_to_fit():
    processor = fit(np.zeros((8, 4)))
    np.testing.assert_array_equal(processor.decode(processor(np.zeros((8, 4)))), 0)


def test_tokens_do_not_depend_on_the_batch_or_the_input_type(processor):
    chunks = HELD.astype(np.float32)
    tokens = processor(chunks)
    assert [processor(chunk)[0] for chunk in chunks] == tokens
    assert processor(torch.from_numpy(chunks)) == processor(chunks.tolist()) == tokens
    assert {type(token) for sequence in tokens for token in sequence} == {int}


def test_every_integer_of_the_alphabet_round_trips_though_few_were_seen():
    processor = fit(np.array([[[-3.0]], [[3.0]]]), wavelet="db1", level=0, overflow="error")
    assert processor.min_token < -30
    values = np.arange(processor.min_token, 1 - processor.min_token).reshape(-1, 1, 1) / 10
    np.testing.assert_allclose(processor.decode(processor(values)), values)


def test_values_outside_the_alphabet_are_clipped_and_counted_with_one_warning(caplog):
    processor = fit(np.ones((3, 2, 1)), wavelet="db1", level=0)
    for _ in range(2):
        decoded = processor.decode(processor([[-99.0], [0.5]]))
    np.testing.assert_allclose(decoded.ravel(), [processor.min_token / 10, 0.5])
    assert processor.clipped == 2
    assert caplog.text.count("are clipped") == 1


def test_values_outside_the_alphabet_can_be_refused():
    with pytest.raises(InputError, match="outside the tokenizer's alphabet"):
        fit(FITTING, overflow="error")(HELD * 100)


def test_an_alphabet_that_nearly_fills_the_vocabulary_is_a_warning(caplog):
    fit(FITTING)
    assert not caplog.records
    assert fit(FITTING, vocab_size=180).vocab_size == 180
    assert "Lower scale, raise vocab_size" in caplog.text


def test_the_classic_setting_takes_mixed_shapes_and_remembers_none():
    chunks = [arm(1, horizon, size)[0] for horizon, size in [(16, 5), (7, 2), (11, 3)] * 2]
    processor = fit(chunks, **CLASSIC)
    for chunk, tokens in zip(chunks, processor(chunks), strict=True):
        decoded = processor.decode([tokens], time_horizon=len(chunk), action_dim=chunk.shape[1])
        np.testing.assert_allclose(decoded[0], chunk, atol=0.05 * (1 + np.sqrt(0.5)))
    with pytest.raises(InputError, match="give time_horizon and action_dim"):
        processor.decode([tokens])


def test_another_shape_does_not_change_what_decode_assumes():
    processor = fit(FITTING, **CLASSIC)
    tokens = processor(HELD)
    processor.decode(processor(arm(1, 9, 2)), time_horizon=9, action_dim=2)
    assert processor.decode(tokens).shape == HELD.shape


@given(seed=st.integers(0, 1000))
def test_any_choice_among_the_allowed_tokens_decodes(processor, seed):
    rng, prefix = np.random.default_rng(seed), []
    while (allowed := processor.allowed_tokens(prefix)).any():
        prefix.append(rng.choice(np.flatnonzero(allowed)))
    assert processor.token_lengths[prefix].sum() == processor.chunk_length == 16 * 5
    assert processor.decode([prefix]).shape == (1, 16, 5)


def test_a_real_chunks_next_token_is_always_allowed(processor):
    (tokens,) = processor(HELD[0])
    assert all(processor.allowed_tokens(tokens[:i])[token] for i, token in enumerate(tokens))
    with pytest.raises(InputError, match="prefix expands to 81 integers"):
        processor.allowed_tokens([*tokens, 0])


def test_no_chunks_give_no_tokens_and_back(processor):
    assert processor(HELD[:0]) == []
    assert processor.decode([]).shape == (0, 16, 5)


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([[0, 1, 2]], r"chunk 0 expand to 3 integers, but a chunk of shape \(16, 5\) has 80"),
        ([[]], "expand to 0 integers"),
        ([[-1]], "-1 is not a token"),
        ([[5000]], "5000 is not a token"),
        ([[0.5]], "list of integers"),
        ([1, 2], "list of integers"),
    ],
)
def test_bad_tokens_are_refused(processor, tokens, message):
    with pytest.raises(InputError, match=message):
        processor.decode(tokens)


def test_nan_is_refused_when_encoding(processor):
    with pytest.raises(InputError, match="Chunk 1 holds a NaN"):
        processor([HELD[0], HELD[1] * np.nan])


def test_the_default_refuses_a_shape_that_it_was_not_fitted_to():
    with pytest.raises(InputError, match=r"shape \(16, 5\), not \(5, 16\)"):
        fit(FITTING[:20])(HELD[0].T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": 1000}, "more than vocab_size=1024. Lower scale, raise vocab_size"),
        ({"scale": 0}, "scale must be"),
        ({"vocab_size": 100_000}, "vocab_size must be"),
        ({"token_cost": -1}, "token_cost must be"),
        ({"overflow": "wrap"}, "clip, error"),
        ({"wavelet": "alpret"}, "Did you mean alpert"),
        ({"wavelet": "db1", "mode": "symetric"}, "Did you mean symmetric"),
        ({"wavelet": "db1", "level": -1}, "level must be"),
        ({"level": 2}, "for a PyWavelets wavelet"),
        ({"time_horizon": 32}, "time_horizon=32, but the chunks have 16"),
        ({"chunks": []}, "no chunks"),
        ({"chunks": np.zeros(4)}, r"must be \(T, D\) or \(B, T, D\)"),
        ({"chunks": [np.zeros((4, 2)), np.zeros((5, 2))]}, "needs chunks of one shape"),
        ({"chunks": np.full((2, 4, 2), np.inf)}, "NaN or an infinity"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        fit(**{"chunks": FITTING[:20]} | settings)

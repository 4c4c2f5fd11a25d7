import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from fastwam.tokenizer.alpert import alpert_basis
from fastwam.tokenizer.classic import ClassicTransform
from fastwam.tokenizer.fitted import FittedTransform
from fastwam.tokenizer.mixing import fit_mixing
from tests.tokenizer.chunks import arm

lengths, degrees = st.integers(1, 100), st.integers(0, 7)


@given(lengths, degrees)
def test_alpert_basis_is_orthogonal(length, degree):
    basis = alpert_basis(length, degree)
    np.testing.assert_allclose(basis @ basis.T, np.eye(length), atol=1e-12)


@given(lengths, degrees)
def test_alpert_wavelets_vanish_on_polynomials_of_their_degree(length, degree):
    powers = np.vander(np.linspace(0, 1, length), degree + 1)
    np.testing.assert_allclose(alpert_basis(length, degree)[degree + 1 :] @ powers, 0, atol=1e-10)


def test_alpert_basis_of_degree_zero_is_haar_up_to_sign():
    haar = np.concatenate(pywt.wavedec(np.eye(16), "haar", axis=0))
    np.testing.assert_allclose(np.abs(alpert_basis(16, 0) @ haar.T), np.eye(16), atol=1e-12)


def test_a_jump_excites_one_interval_of_each_level():
    coefficients = alpert_basis(64, 1) @ (np.arange(64) > 20)
    assert (np.abs(coefficients) > 1e-9).sum() <= 2 + 2 * 5  # two functions on each of five levels


def test_mixing_merges_dimensions_that_move_together():
    motion = np.random.default_rng(0).normal(0, 10, (500, 1))
    mixed = motion * [3, 4] @ fit_mixing(motion * [3, 4], np.inf)
    np.testing.assert_allclose(np.abs(mixed), np.abs(motion) * [5, 0], atol=1e-9)


def test_mixing_leaves_rare_jumps_apart_from_a_correlated_joint():
    rng = np.random.default_rng(0)
    jumps = 40.0 * (rng.random(2000) < 0.03)
    samples = np.c_[jumps, rng.normal(0, 10, 2000) + 0.3 * jumps]
    assert np.corrcoef(samples.T)[0, 1] > 0.15
    np.testing.assert_array_equal(fit_mixing(samples, np.inf), np.eye(2))


def test_mixing_takes_no_value_beyond_the_limit():
    samples = np.linspace(-10, 10, 50)[:, None] * np.ones(4)
    assert np.abs(samples @ fit_mixing(samples, 15)).max() == pytest.approx(10 * np.sqrt(2))


def test_a_gripper_gets_haar_wavelets_and_smooth_joints_get_higher_degrees():
    degrees = FittedTransform.fit(arm(300, horizon=32), scale=10).degrees
    assert degrees[-1] == 0
    assert degrees[0] >= 2


@given(st.integers(1, 33), st.integers(1, 6))
def test_the_fitted_transform_keeps_distances_and_inverts(horizon, size):
    transform = FittedTransform.fit(arm(30, horizon, size), scale=10)
    chunks = np.random.default_rng(0).normal(size=(2, horizon, size))
    flat = transform.forward(chunks)
    assert np.linalg.norm(flat[0] - flat[1]) == pytest.approx(np.linalg.norm(chunks[0] - chunks[1]))
    np.testing.assert_allclose(transform.inverse(flat, horizon, size), chunks, atol=1e-10)


def test_classic_coefficients_run_coarse_to_fine_with_dimensions_side_by_side():
    chunk = np.array([[1.0, 0], [3, 0], [5, 2], [9, 0]])
    root = np.sqrt(2)
    expected = [9, 1, -5, -1, -2 / root, 0, -4 / root, 2 / root]
    flat = ClassicTransform("db1", 2, "periodization").forward(chunk[None])
    np.testing.assert_allclose(flat, [expected], atol=1e-12)


@pytest.mark.filterwarnings("ignore:Level value")
@given(
    st.integers(1, 33),
    st.sampled_from(["db1", "db4", "sym5", "bior2.2"]),
    st.none() | st.integers(0, 4),
    st.sampled_from(["periodization", "symmetric", "zero"]),
)
def test_the_classic_transform_inverts_at_any_horizon(horizon, wavelet, level, mode):
    transform, chunks = ClassicTransform(wavelet, level, mode), arm(2, horizon, 3)
    flat = transform.forward(chunks)
    assert flat.shape == (2, transform.length(horizon, 3))
    np.testing.assert_allclose(transform.inverse(flat, horizon, 3), chunks, atol=1e-9)

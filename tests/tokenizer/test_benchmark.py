import numpy as np
import pytest

from benchmarks.tokens import Fast, compare, load_chunks
from tests.tokenizer.chunks import arm


def test_the_fast_baseline_rounds_a_cosine_transform():
    chunks = arm(20, horizon=8)
    cosines = np.cos(np.pi * np.outer(np.arange(8), np.arange(8) + 0.5) / 8)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    fast = Fast(chunks[:10], chunks[10:], scale=10)
    expected = cosines.T @ np.rint(cosines @ chunks[10:] * 10) / 10
    np.testing.assert_allclose(fast.decode(fast(chunks[10:])), expected, atol=1e-12)


def test_the_default_beats_fast_on_an_arm_with_a_gripper():
    result = compare(arm(400, horizon=32), arm(100, horizon=32, seed=1))
    assert result["fast"]["rmse"] == pytest.approx(result["ours"]["rmse"], rel=1e-3)
    assert result["ratio"] < 0.9


def test_the_default_beats_fast_on_the_g1_set(sample_data):
    fitting, held = load_chunks(str(sample_data / "lerobot_v21_unitree_g1"), horizon=32)
    assert compare(fitting[::3], held[::5])["ratio"] < 0.8

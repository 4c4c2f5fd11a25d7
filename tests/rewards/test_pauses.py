import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastwam.rewards.pauses import without_pauses
from tests.toy import point_clips


@given(st.lists(st.integers(1, 8), min_size=12, max_size=12))
def test_frames_that_repeat_change_nothing(repeats):
    (clip,) = point_clips(1)
    np.testing.assert_array_equal(without_pauses(clip.repeat(repeats, 0)), without_pauses(clip))


def test_steady_motion_is_kept_and_a_noisy_wait_at_the_goal_is_thinned():
    (clip,) = point_clips(1)
    np.testing.assert_array_equal(without_pauses(clip), clip)
    waiting = np.concatenate([clip, clip[-1:].repeat(60, 0)])
    noisy = waiting + np.random.default_rng(0).integers(5, size=waiting.shape, dtype=np.uint8)
    kept = without_pauses(noisy)
    assert len(kept) <= 13
    np.testing.assert_array_equal(kept[[*range(11), -1]], noisy[[*range(11), -1]])


@given(st.integers(2, 20), st.integers(16, 23), st.sampled_from([1, 2, 256]))
def test_any_clip_keeps_its_first_and_its_last_frame(length, side, levels):
    clip = np.random.default_rng(0).integers(levels, size=(length, side, side, 3), dtype=np.uint8)
    kept = without_pauses(clip)
    assert len(kept) >= 2
    np.testing.assert_array_equal(kept[[0, -1]], clip[[0, -1]])

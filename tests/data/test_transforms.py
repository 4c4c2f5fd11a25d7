from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fastwam.data import Episode
from fastwam.data.chunks import action_chunks
from fastwam.data.rotations import FORMATS
from fastwam.data.transforms import (
    RelativeJoints,
    RelativePose,
    RotationFormat,
    WrapAngles,
    apply_transforms,
    build_transforms,
    undo_transforms,
)
from fastwam.errors import InputError

HALF = np.sqrt(0.5)
QUARTER_TURN_ABOUT_Z = {
    "quaternion": [0, 0, HALF, HALF],
    "quaternion_wxyz": [HALF, 0, 0, HALF],
    "axis_angle": [0, 0, np.pi / 2],
    "euler": [0, 0, np.pi / 2],
    "6d": [0, 1, 0, -1, 0, 0],
}
formats = st.sampled_from(sorted(FORMATS))


def random_poses(rng, shape, rotation):
    """A gripper value, a position and a rotation."""
    count = int(np.prod(shape))
    turns = FORMATS[rotation].write(Rotation.from_quat(rng.normal(size=(count, 4))))
    return np.hstack([rng.normal(size=(count, 4)), turns]).reshape(*shape, -1)


def test_chunks_repeat_the_last_action_and_use_the_state_at_their_start():
    episode = Episode({"a": np.float32([[1], [2], [4]])}, {"s": np.float32([[10], [20], [30]])})
    plain = [[1, 2, 4, 4], [2, 4, 4, 4], [4, 4, 4, 4]]
    np.testing.assert_equal(action_chunks(episode, 4)["a"][..., 0], plain)
    relative = action_chunks(episode, 4, [RelativeJoints()])["a"][..., 0]
    np.testing.assert_equal(relative, np.subtract(plain, [[10], [20], [30]]))


def test_relative_joints_pairs_dimensions_and_leaves_the_rest():
    action = {"arm": np.float32([[1, 2, 3]]), "hand": np.float32([[9]])}
    moved = RelativeJoints("arm", dims=[0, 2], state_dims=[1, 0]).forward(
        action, {"s": np.float32([10, 20])}
    )
    np.testing.assert_equal(moved, {"arm": [[-19, 2, -7]], "hand": [[9]]})


def test_a_relative_pose_is_the_product_of_homogeneous_matrices():
    def matrix(pose):
        result = np.eye(4)
        result[:3, 3], result[:3, :3] = pose[1:4], Rotation.from_quat(pose[4:]).as_matrix()
        return result

    target, current = random_poses(np.random.default_rng(0), (2,), "quaternion")
    transform = RelativePose("quaternion", start=1, state_start=1)
    (relative,) = transform.forward({"a": target[None]}, {"s": current})["a"]
    np.testing.assert_allclose(matrix(relative), np.linalg.inv(matrix(current)) @ matrix(target))
    assert relative[0] == target[0]


@pytest.mark.parametrize("source", QUARTER_TURN_ABOUT_Z)
@pytest.mark.parametrize("target", QUARTER_TURN_ABOUT_Z)
def test_a_quarter_turn_converts_between_formats(source, target):
    action = {"a": np.float32([[7, *QUARTER_TURN_ABOUT_Z[source], 8]])}
    converted = RotationFormat(source, target, start=1).forward(action, {})["a"]
    np.testing.assert_allclose(converted, [[7, *QUARTER_TURN_ABOUT_Z[target], 8]], atol=1e-6)
    assert converted.dtype == np.float32


def test_a_predicted_6d_rotation_is_orthonormalised():
    action = {"a": np.float32([[0, 2, 0, -3, 0.5, 0]])}
    restored = RotationFormat("quaternion", "6d").inverse(action, {})["a"]
    np.testing.assert_allclose(restored, [QUARTER_TURN_ABOUT_Z["quaternion"]], atol=1e-6)


@given(st.integers(0, 999), formats, formats, formats, st.sampled_from([(), (3,), (2, 3)]))
def test_undoing_a_list_gives_the_actions_back(seed, own, theirs, target, batch):
    rng = np.random.default_rng(seed)
    action = {"a": random_poses(rng, (*batch, 4), own)}
    state = {"s": random_poses(rng, batch, theirs)}
    before = deepcopy((action, state))
    transforms = [
        RelativeJoints(dims=[0]),
        RelativePose(own, start=1, state_start=1, state_rotation=theirs),
        RotationFormat(own, target, start=4),
    ]
    restored = undo_transforms(transforms, apply_transforms(transforms, action, state), state)
    np.testing.assert_allclose(restored["a"], action["a"], atol=1e-8)
    np.testing.assert_equal((action, state), before)


@given(st.floats(-100, 100), st.floats(-100, 100))
def test_a_wrapped_difference_is_the_short_way_to_the_same_angle(target, current):
    transforms, state = [RelativeJoints(), WrapAngles()], {"s": np.array([current])}
    wrapped = apply_transforms(transforms, {"a": np.array([[target]])}, state)
    assert abs(wrapped["a"].item()) <= np.pi + 1e-9
    restored = undo_transforms(transforms, wrapped, state)["a"].item()
    assert np.exp(1j * restored) == pytest.approx(np.exp(1j * target))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"_target_": "builtins.print"}, "written like"),
        ({"type": "relative_joint"}, "Did you mean relative_joints"),
        ({"type": "wrap_angles", "dim": [0]}, "Did you mean dims"),
        ({"type": "wrap_angles", "dims": [7]}, "from 0 to 6, but are"),
        ({"type": "wrap_angles", "dims": 3}, "must be a list"),
        ({"type": "wrap_angles", "key": "arm"}, "arm, not a key. Choose from: a"),
        ({"type": "relative_joints"}, "7 dimensions of a cannot be relative to 3 of s"),
        ({"type": "relative_pose"}, "needs rotation. Choose from: 6d"),
        ({"type": "relative_pose", "rotation": "quat"}, "quat is not a rotation format"),
        ({"type": "relative_pose", "rotation": "euler"}, "0 to 5 of s, which has 3"),
        ({"type": "rotation_format", "source": "quaternion", "target": "6d"}, "quaternion is zero"),
    ],
)
def test_a_mistaken_entry_is_explained(entry, message):
    with pytest.raises(InputError, match=message):
        apply_transforms(build_transforms([entry]), {"a": np.zeros((2, 7))}, {"s": np.zeros(3)})

from copy import deepcopy

import numpy as np
import pytest
import torch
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


SCIPY = {
    "quaternion": lambda r: r.as_quat(canonical=True),
    "quaternion_wxyz": lambda r: np.roll(r.as_quat(canonical=True), 1, -1),
    "axis_angle": Rotation.as_rotvec,
    "euler": lambda r: r.as_euler("xyz"),
    "6d": lambda r: np.hstack([r.as_matrix()[..., 0], r.as_matrix()[..., 1]]),
}


def undone(transforms, action, state):
    sides = ({key: torch.tensor(x) for key, x in side.items()} for side in (action, state))
    return undo_transforms(transforms, *sides)["a"].numpy()


def random_poses(rng, shape, rotation):
    """A gripper value, a position and a rotation."""
    count = int(np.prod(shape))
    turns = SCIPY[rotation](Rotation.from_quat(rng.normal(size=(count, 4))))
    return np.hstack([rng.normal(size=(count, 4)), turns]).reshape(*shape, -1)


def test_chunks_repeat_the_last_action_and_use_the_state_at_their_start():
    episode = Episode({"a": np.float32([[1], [2], [4]])}, {"s": np.float32([[10], [20], [30]])})
    plain = [[1, 2, 4, 4], [2, 4, 4, 4], [4, 4, 4, 4]]
    np.testing.assert_equal(action_chunks(episode, 4)["a"][..., 0], plain)
    relative = action_chunks(episode, 4, [RelativeJoints()])["a"][..., 0]
    np.testing.assert_equal(relative, np.subtract(plain, [[10], [20], [30]]))


def test_relative_joints_pairs_dimensions_and_leaves_the_rest():
    action = {"arm": np.float32([[1, 2, 3]]), "hand": np.float32([[9]])}
    moved = apply_transforms(
        [RelativeJoints("arm", dims=[0, 2], state_dims=[1, 0])], action, {"s": np.float32([10, 20])}
    )
    np.testing.assert_equal(moved, {"arm": [[-19, 2, -7]], "hand": [[9]]})


def test_a_relative_pose_is_the_product_of_homogeneous_matrices():
    def matrix(pose):
        result = np.eye(4)
        result[:3, 3], result[:3, :3] = pose[1:4], Rotation.from_quat(pose[4:]).as_matrix()
        return result

    target, current = random_poses(np.random.default_rng(0), (2,), "quaternion")
    transform = RelativePose("quaternion", start=1, state_start=1)
    (relative,) = apply_transforms([transform], {"a": target[None]}, {"s": current})["a"]
    np.testing.assert_allclose(matrix(relative), np.linalg.inv(matrix(current)) @ matrix(target))
    assert relative[0] == target[0]


@pytest.mark.parametrize("source", QUARTER_TURN_ABOUT_Z)
@pytest.mark.parametrize("target", QUARTER_TURN_ABOUT_Z)
def test_a_quarter_turn_converts_between_formats(source, target):
    action = {"a": np.float32([[7, *QUARTER_TURN_ABOUT_Z[source], 8]])}
    converted = apply_transforms([RotationFormat(source, target, start=1)], action, {})["a"]
    np.testing.assert_allclose(converted, [[7, *QUARTER_TURN_ABOUT_Z[target], 8]], atol=1e-6)
    assert converted.dtype == np.float32


@given(formats, formats, st.integers(0, 999))
def test_every_conversion_is_scipys(source, target, seed):
    turns = Rotation.from_quat(np.random.default_rng(seed).normal(size=(8, 4)))
    converted = apply_transforms([RotationFormat(source, target)], {"a": SCIPY[source](turns)}, {})
    np.testing.assert_allclose(converted["a"], SCIPY[target](turns), atol=1e-8)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_no_turn_half_turns_and_gimbal_lock_stay_the_same_rotation(source, target):
    angles = [[0, 0, 0], *np.pi * np.eye(3), [0.3, np.pi / 2, 1], [0.3, -np.pi / 2, 1]]
    turns = Rotation.from_euler("xyz", angles)
    back = undone([RotationFormat(source, target)], {"a": np.float32(SCIPY[target](turns))}, {})
    read = Rotation.from_quat(FORMATS[source].read(torch.tensor(back)).numpy())
    assert (read.inv() * turns).magnitude().max() < 1e-5


def test_a_predicted_6d_rotation_is_orthonormalised():
    action = {"a": np.float32([[0, 2, 0, -3, 0.5, 0]])}
    restored = undone([RotationFormat("quaternion", "6d")], action, {})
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
    restored = undone(transforms, apply_transforms(transforms, action, state), state)
    np.testing.assert_allclose(restored, action["a"], atol=1e-8)
    np.testing.assert_equal((action, state), before)


@given(st.floats(-100, 100), st.floats(-100, 100))
def test_a_wrapped_difference_is_the_short_way_to_the_same_angle(target, current):
    transforms, state = [RelativeJoints(), WrapAngles()], {"s": np.array([current])}
    wrapped = apply_transforms(transforms, {"a": np.array([[target]])}, state)
    assert abs(wrapped["a"].item()) <= np.pi + 1e-9
    restored = undone(transforms, wrapped, state).item()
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

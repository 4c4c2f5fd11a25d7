import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastwam.data.rotations import FORMATS
from fastwam.data.transforms import (
    RelativeJoints,
    RelativePose,
    RotationFormat,
    WrapAngles,
    apply_transforms,
    undo_transforms,
)
from fastwam.policies.undo import undo
from tests.data.test_transforms import formats, random_poses


def undone(transforms, action, state):
    sides = ({key: torch.tensor(x) for key, x in side.items()} for side in (action, state))
    return undo(transforms, *sides)["a"].numpy()


@given(formats, formats, formats, st.integers(0, 2**16))
def test_pytorch_undoes_every_transform_as_scipy_does(own, theirs, target, seed):
    rng = np.random.default_rng(seed)
    action, state = {"a": random_poses(rng, (3, 4), own)}, {"s": random_poses(rng, (3,), theirs)}
    transforms = [
        RelativeJoints(dims=[0], state_dims=[2]),
        WrapAngles(dims=[0]),
        RelativePose(own, start=1, state_start=1, state_rotation=theirs),
        RotationFormat(own, target, start=4),
    ]
    moved = apply_transforms(transforms, action, state)["a"]
    predicted = {"a": moved + 0.05 * rng.normal(size=moved.shape)}  # no longer of unit length
    expected = undo_transforms(transforms, predicted, state)["a"]
    np.testing.assert_allclose(undone(transforms, predicted, state), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_no_turn_half_turns_and_gimbal_lock_stay_the_same_rotation(source, target):
    angles = [[0, 0, 0], *np.pi * np.eye(3), [0.3, np.pi / 2, 1], [0.3, -np.pi / 2, 1]]
    turns = FORMATS["euler"].read(np.array(angles))
    written = {"a": FORMATS[target].write(turns).astype(np.float32)[None]}
    back = FORMATS[source].read(undone([RotationFormat(source, target)], written, {})[0])
    assert (back.inv() * turns).magnitude().max() < 1e-5

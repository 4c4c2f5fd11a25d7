"""Cheaper ways to the same numbers, for the parts of Meta-World's step that outweigh its physics.

Each is set on one simulator, so upstream's own envs in the same process stay as they are.
"""

import math
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

# Checking that MuJoCo's matrices are rotations takes ten times as long as converting them.
_TRUSTING_ROTATION = SimpleNamespace(from_matrix=partial(Rotation.from_matrix, assume_valid=True))


def take_shortcuts(sim: Any) -> None:
    sim._get_curr_obs_combined_no_goal = partial(_read_scene, sim)
    sim.touching_object = partial(_is_pinched, sim)
    read = type(sim)._get_quat_objects
    names = {**read.__globals__, "Rotation": _TRUSTING_ROTATION}
    sim._get_quat_objects = partial(FunctionType(read.__code__, names), sim)


def _read_scene(sim: Any) -> np.ndarray:
    """Return the hand's position, the gripper's opening and two objects' poses."""
    scene = np.zeros(18)
    scene[:3] = sim.get_endeff_pos()
    gap = sim.data.body("rightclaw").xpos - sim.data.body("leftclaw").xpos
    scene[3] = min(math.sqrt(gap.dot(gap)) / 0.1, 1.0)
    positions = np.reshape(sim._get_pos_objects(), (-1, 3))
    poses = scene[4:].reshape(2, 7)[: len(positions)]
    poses[:, :3], poses[:, 3:] = positions, np.reshape(sim._get_quat_objects(), (-1, 4))
    return scene


def _is_pinched(sim: Any, geom: int) -> bool:
    """Say whether both pads press on `geom`, without making a Python object of each contact."""
    data = sim.data
    contacts = list(zip(data.contact.geom.tolist(), data.contact.efc_address.tolist(), strict=True))
    return all(
        sum(data.efc_force[row] for pair, row in contacts if pad in pair and geom in pair) > 0
        for pad in (data.geom("leftpad_geom").id, data.geom("rightpad_geom").id)
    )

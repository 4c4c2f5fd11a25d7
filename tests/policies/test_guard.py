"""The speed limits that demonstrations give, and the checks of an observation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from openpi_client.image_tools import resize_with_pad

from fastwam.data import load_episodes
from fastwam.data.episodes import Episode
from fastwam.data.video_source import resize_frames
from fastwam.errors import InputError
from fastwam.policies.actors import Actor
from fastwam.policies.cameras import Camera
from fastwam.policies.layout import Layout
from fastwam.policies.limits import Limits
from fastwam.policies.policy import Policy
from fastwam.policies.spec import Spec
from fastwam.policies.speed import SpeedLimit
from fastwam.training.speed import measure_speed_limits

STEPS = np.arange(41.0)
RAMP = STEPS / 40
NAMES = ["pan", "lift", "wrist"]
DEGREES = np.array([[-30, -100, 40], [30, -60, 90]], float)


def speed_limits(actions, states, **settings):
    """Measure them on one episode, given as lists of columns."""
    action, state = ({"x": np.stack(side, 1, dtype=np.float32)} for side in (actions, states))
    sizes = {"state": {"x": len(states)}, "action": {"x": len(actions)}}
    settings = {"state_dims": len(states), "transforms": []} | settings
    unused = dict.fromkeys(("image_size", "horizon", "mode", "min_std", "stepwise"))
    layout = Layout(**sizes, **settings, **unused, cameras=[], transformed={}, exception_mode={})
    return measure_speed_limits([Episode(action, state)], layout)


def following(*paths, **settings):
    """Each action is the position of the next step."""
    return speed_limits([x[1:] for x in paths], [x[:-1] for x in paths], **settings)


class Constant(Actor):
    def __init__(self, action, horizon):
        super().__init__(torch.nn.Linear(1, 1))
        self.chunk = torch.tensor(action, dtype=torch.float32).expand(1, horizon, -1)

    def forward(self, inputs, deterministic):
        return self.chunk


def arm(ranges=DEGREES, target=(0, -80, 60), **facts):
    """A policy that always wants `target`, and may move each joint by 2 a step."""
    box = spaces.Box(*np.float32(ranges))
    limits = tuple(SpeedLimit(2.0, ("joints", index)) for index in range(3))
    spec = Spec(box, box, {"joints": box}, 2, horizon=4, ranges={"joints": ranges})
    spec = replace(spec, **{"names": {"joints": NAMES}, "speed_limits": limits} | facts)
    return replace(Policy.of(spec, Constant(target, 4)), check_inputs=True)


def test_a_target_position_may_move_half_as_fast_again_as_it_was_shown():
    limits = following(40 * RAMP, -80 * RAMP)
    assert [limit.speed for limit in limits] == pytest.approx([1.5, 3])
    assert [limit.position for limit in limits] == [("x", 0), ("x", 1)]


def test_a_joint_is_found_wherever_it_lies_in_the_state():
    wave = np.sin(STEPS / 5)
    limits = speed_limits([RAMP[1:], wave[1:]], [7 * STEPS[1:], wave[:-1], RAMP[:-1]])
    assert [limit.position for limit in limits] == [("x", 2), ("x", 1)]


def test_velocities_and_deltas_have_no_limit():
    velocity = np.random.default_rng(0).uniform(-1, 1, 200)
    assert speed_limits([velocity], [velocity.cumsum()]) == (SpeedLimit(),)
    assert following(RAMP, names={"x": ["wheel.vel"]}) == (SpeedLimit(),)


def test_a_gripper_still_closes_in_one_step_and_squeezes():
    closed = (STEPS > 20) * 1.0
    (limit,) = speed_limits([closed], [0.7 * np.roll(closed, 1) * (STEPS > 0)])
    assert min(limit.speed, limit.max_offset) >= 1


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        ((2 + STEPS / 20 + np.pi) % (2 * np.pi) - np.pi, {}),
        ((300 + 3 * STEPS) % 360, {}),
        ((0.5 + RAMP / 10) * np.where(STEPS > 20, -1, 1), {}),
        (RAMP, {"angles": [1]}),
        (RAMP, {"transforms": [{"type": "wrap_angles", "dims": [1]}]}),
    ],
    ids=["radians", "degrees", "quaternion", "data.angles", "wrap_angles"],
)
def test_a_rotation_that_wraps_or_flips_is_never_dragged_through_other_values(path, settings):
    limits = following(-STEPS, path, **settings)
    assert limits[0].speed == 1.5
    assert limits[1] == SpeedLimit(is_rotation=True)
    with pytest.raises(InputError, match="part of a rotation"):
        Limits(speed=1).apply(arm(speed_limits=(*limits, SpeedLimit())).spec)


@pytest.mark.parametrize("name", ["pusht", "lerobot_v21_unitree_g1"])
def test_the_limits_change_hardly_any_action_of_peoples_demonstrations(sample_data, name):
    episodes = load_episodes(next((sample_data / name).glob("*.zarr"), sample_data / name))
    ((key, size),), state = episodes[0].sizes["action"].items(), episodes[0].sizes["state"]
    unused = dict.fromkeys(("image_size", "horizon", "mode", "min_std", "stepwise"))
    layout = Layout(
        *(state, sum(state.values()), []),
        **unused | {"action": {key: size}, "transformed": {}},
        **{"transforms": [], "exception_mode": {}},
    )
    limits = measure_speed_limits(episodes[::2], layout)
    assert [limit.position[1] for limit in limits] == list(range(size))
    box = spaces.Box(-np.inf, np.inf, (size,))
    watch = Policy.of(Spec(box, box, {}, speed_limits=limits), None).watch
    for episode in episodes[1::2]:
        inputs = {key: torch.tensor(x[:-1, None]) for key, x in episode.state.items()}
        watch.limit(torch.tensor(episode.action[key]).unfold(0, 2, 1).mT, inputs)
    assert watch.clipped < 0.005 * watch.actions


def test_a_parked_arm_returns_step_by_step_even_from_beyond_the_limits():
    chunk = arm().chunk({"joints": [-60, -80, 63]})
    np.testing.assert_array_equal(chunk.T, [[-58, -56, -54, -52], [-80] * 4, [61, 60, 60, 60]])


def test_a_sensor_that_jumps_does_not_make_the_command_jump():
    policy, state, commands = arm(), None, []
    for pan in (0, 0, 25, 25):
        action, state = policy.predict({"joints": [pan, -80, 60]}, state)
        commands.append(action[0])
    assert commands == [0, 0, 2, 4]
    assert policy.predict({"joints": [25, -80, 60]}, state, np.array([True]))[0][0] == 23


def test_a_users_speed_counts_from_the_last_action_where_no_position_is_known():
    policy = arm(speed_limits=())
    policy = Policy.of(Limits(speed=[1, None, 5]).apply(policy.spec), policy.actor)
    chunk = policy.chunk({"joints": [0, -80, 60]}, previous=np.float32([10, -70, 70]))
    np.testing.assert_array_equal(chunk[:2], [[9, -80, 65], [8, -80, 60]])


def test_a_position_that_the_policy_does_not_read_never_draws_the_arm():
    assert [limit.is_read for limit in following(RAMP, -RAMP, state_dims=1)] == [True, False]
    limits = tuple(SpeedLimit(2.0, ("joints", index), is_read=False) for index in range(3))
    policy = arm(speed_limits=limits)
    np.testing.assert_array_equal(policy.chunk({"joints": [20, -70, 50]})[0], [0, -80, 60])
    with pytest.raises(InputError, match="would jump back in one step"):
        policy.chunk({"joints": [-60, -80, 60]})


@pytest.mark.parametrize(
    ("ranges", "joints", "cause"),
    [
        (np.radians(DEGREES), [10, -80, 60], "other units, such as degrees. pan is 10"),
        (DEGREES, np.radians([10, -80, 60]), "radians for degrees"),
        (DEGREES * 10, [0.1, -0.8, 0.6], "metres for millimetres"),
        (DEGREES, [10, 60, -80], "another order. lift is 60"),
    ],
)
def test_joints_in_other_units_or_in_another_order_are_refused(ranges, joints, cause):
    with pytest.raises(InputError, match=cause):
        arm(ranges).chunk({"joints": joints})
    assert replace(arm(ranges), check_inputs=False).chunk({"joints": joints}).shape == (4, 3)


def test_joints_are_matched_by_name():
    named = {"wrist": 50, "pan": 10, "lift": -70, "other": 0}
    for observation in ({"joints": named}, named):
        np.testing.assert_array_equal(arm().chunk(observation)[0], [8, -72, 52])
    with pytest.raises(InputError, match="joints lacks lift"):
        arm().chunk({"wrist": 50, "pan": 10})


def test_a_letterboxed_frame_is_cut_to_the_picture_or_refused():
    frame = np.linspace(60, 250, 72, dtype=np.uint8)[:, None, None].repeat(128, 1).repeat(3, 2)
    inputs = {"image": spaces.Box(0, 255, (32, 32, 3), np.uint8)}
    facts = {"inputs": inputs, "cameras": ("image",), "ranges": {}, "speed_limits": ()}
    spec = replace(arm().spec, **facts, camera_frames={"image": Camera.of([frame])})
    policy = replace(Policy.of(spec, arm().actor), check_inputs=True)
    seen = []
    policy.actor.register_forward_pre_hook(lambda _, args: seen.append(args[0]["image"][0, 0]))
    for given in (frame, frame[::2, ::2], resize_with_pad(frame, 224, 224)):
        policy.chunk({"image": given})
        np.testing.assert_allclose(seen[-1].int(), resize_frames(frame, (32, 32)), atol=4)
    with pytest.raises(InputError, match="black bars"):
        policy.chunk({"image": resize_with_pad(frame, 32, 32)})
    with pytest.raises(InputError, match="another aspect ratio"):
        policy.chunk({"image": frame[:, :72]})

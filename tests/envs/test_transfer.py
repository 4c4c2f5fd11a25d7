"""The wrappers that prepare a policy for a real robot."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from fastwam.agents import FastSAC
from fastwam.envs import (
    ActionDelay,
    CameraObservation,
    GymEnv,
    MetaWorldEnv,
    ObservationNoise,
    Randomize,
)
from fastwam.errors import InputError
from tests.toy import Given, SplitPoint


def test_only_the_named_parts_change_within_their_range_and_a_seed_repeats_the_draw():
    env = Randomize(GymEnv("Hopper-v5"), mass={"torso": [2, 3]}, damping={"*_joint": [0.5, 0.5]})
    model, torso = env.unwrapped.model, env.unwrapped.model.body("torso").id
    masses, damping, drawn = model.body_mass.copy(), model.dof_damping.copy(), []
    for seed in (0, 1, 2, 0):
        env.reset(seed=seed)
        drawn.append(model.body_mass[torso] / masses[torso])
        assert (np.delete(model.body_mass, torso) == np.delete(masses, torso)).all()
        assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())
        assert model.dof_damping == pytest.approx(damping / 2)
    assert all(2 <= factor <= 3 for factor in drawn)
    assert drawn[0] == drawn[3] and len(set(drawn)) == 3


@pytest.mark.parametrize("setting", ["mass", "friction", "damping", "gains"])
def test_each_setting_changes_the_motion_unless_its_factor_is_one(setting):
    def motion(env):
        env.reset(seed=0)
        return [env.step(np.full(6, 0.5))[0] for _ in range(20)][-1]

    plain, same, other = (
        motion(Randomize(GymEnv("HalfCheetah-v5"), **{setting: factors}))
        for factors in (None, [1, 1], [0.3, 0.3])
    )
    assert same == pytest.approx(plain, abs=1e-5)
    assert abs(other - plain).max() > 0.01


@pytest.mark.parametrize("camera", ["closeup", "gripperPOV"])
def test_each_look_changes_the_frame_and_leaves_the_state_alone(camera, opengl):
    arm = MetaWorldEnv("push-v3")
    randomize = Randomize(arm)
    env = CameraObservation(randomize, (32, 32), camera)
    before = env.reset(seed=0)[0]
    for look, size in {
        "colour": 0.2,
        "light": 0.5,
        "camera_position": 0.05,
        "camera_angle": 9,
    }.items():
        setattr(randomize, look, size)
        after = env.reset(seed=0)[0]
        assert (after["state"] == before["state"]).all()
        assert abs(after["image"] - before["image"].astype(int)).mean() > 0.5, look
        before = after
    env.close()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Randomize(GymEnv("Hopper-v5"), mass={"torzo": [1, 2]}), "Did you mean torso"),
        (lambda: Randomize(GymEnv("Hopper-v5"), mass=[2, 1]), "greatest factor of mass"),
        (lambda: Randomize(GymEnv("Hopper-v5"), gains=[2]), "two factors"),
        (lambda: Randomize(Given()), "no MuJoCo"),
        (lambda: ObservationNoise(SplitPoint(), {"fra": 1}), "std names fra"),
        (lambda: ObservationNoise(Given(), [1, 2, 3]), "3 values"),
        (lambda: ActionDelay(Given(), [2, 1]), "greatest"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_noise_has_each_values_deviation_and_follows_from_the_seed():
    env = ObservationNoise(Given(), [0.1, 2.0])
    first, again = ([env.reset(seed=4)[0], *(env.step(0)[0] for _ in range(999))] for _ in range(2))
    assert np.std(first, 0) == pytest.approx([0.1, 2.0], rel=0.1)
    assert np.array_equal(first, again)


def test_an_action_arrives_late_and_never_in_the_next_episode():
    env, arrived = ActionDelay(Given(), 2), []
    for actions in ([1, 2, 3, 4, 5], [6, 7]):
        env.reset()
        for action in actions:
            env.step(action)
            arrived.append(env.env.action)
    assert arrived == [1, 1, 1, 2, 3, 6, 6]


class Shove(gym.Env):
    """One push slides a puck. It earns the distance, unless it goes over the table's edge at 1."""

    observation_space = action_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(
            """<mujoco><option timestep="0.05"/>
            <worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/>
            </body></worldbody><actuator><motor joint="x" gear="3"/></actuator></mujoco>"""
        )

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        data = mujoco.MjData(self.model)
        data.ctrl[:] = action
        mujoco.mj_step(self.model, data, 20)
        return np.zeros(1, np.float32), float(data.qpos[0] * (data.qpos[0] < 1)), True, False, {}


def test_a_policy_that_trained_with_randomize_does_better_once_the_puck_is_lighter():
    lighter, earned = Randomize(Shove(), mass=[0.7, 0.7]), []
    for env in (Shove(), Randomize(Shove(), mass=[0.55, 0.9])):
        small = {"net_arch": [32, 32], "batch_size": 32, "learning_starts": 200, "buffer_size": 999}
        agent = FastSAC("MlpPolicy", env, 3e-3, **small, actor_average_rate=0.05, seed=0).learn(
            1500
        )
        earned.append(lighter.step(agent.predict(lighter.reset()[0], deterministic=True)[0])[1])
    assert earned[0] == 0 and earned[1] > 0.5

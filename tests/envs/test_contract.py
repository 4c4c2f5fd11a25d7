import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from fastwam.envs.contract import check_first_calls, require_learnable_spaces
from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.errors import InputError
from tests.toy import POINT, Point, SplitPoint

BOX = spaces.Box(-1, 1, (2,))
OBS = np.zeros(2, np.float32)


class Unseedable(Point):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class Longer(gym.ObservationWrapper):
    def observation(self, observation):
        return np.append(observation, 1.0)


@pytest.mark.parametrize(
    ("make", "method", "result", "cause"),
    [
        (Point, "reset", OBS, r"Point.reset must return \(observation, info\)"),
        (Point, "step", (OBS, 0.0, False, {}), "terminated, truncated, info"),
        (Point, "step", (OBS, 0.0, False, False, None), "a dict as info"),
        (Point, "step", (OBS, np.zeros(1), False, False, {}), "one number as its reward"),
        (Point, "reset", (OBS[:, None], {}), r"shape \(2, 1\), but .* Box\(2,\)"),
        (SplitPoint, "reset", ({"x": OBS[:1]}, {}), r"{'x': \(1,\)}, but .* far: Box"),
    ],
)
def test_a_result_in_the_wrong_form_is_named(make, method, result, cause):
    env = make()
    setattr(env, method, lambda *args, **kwargs: result)
    check_first_calls(env)
    with pytest.raises(InputError, match=cause):
        getattr(env, method)()


def test_a_reset_that_takes_no_options_is_named():
    with pytest.raises(InputError, match=r"Unseedable\.reset must take seed= and options="):
        check_first_calls(Unseedable())


def test_a_sound_env_gives_the_same_episode_when_it_is_checked():
    plain, checked = Point(), Point()
    check_first_calls(checked)
    episodes = [[env.reset(seed=1), env.step(OBS), env.step(OBS)] for env in (plain, checked)]
    np.testing.assert_equal(*episodes)


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        (spaces.Dict(arm=spaces.Dict(x=BOX)), BOX, "observation arm is .* a flat dict"),
        (spaces.Tuple([BOX, BOX]), BOX, "observation is Tuple"),
        (spaces.Dict(time=spaces.Box(0, 1, ())), BOX, r"observation time has the shape \(\)"),
        (BOX, spaces.Discrete(3, start=-1), "counts from 0"),
    ],
)
def test_a_space_that_sb3_gets_wrong_is_refused(observations, actions, cause):
    with pytest.raises(InputError, match=cause):
        require_learnable_spaces(SpacesOnlyEnv(observations, actions))


def test_a_wrapper_that_forgets_its_space_is_named_before_training(cli):
    own = ["+wrapper.longer._target_=tests.envs.test_contract.Longer", "env.wrappers=[longer]"]
    message = cli.refused("train", *POINT, *own, "normalizer=zscore")
    assert "Longer.reset returns an observation of shape (3,)" in message

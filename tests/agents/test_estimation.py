import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.testing import assert_close

from fastwam.agents import FastSAC
from fastwam.agents.buffers import AFTER, BEFORE
from fastwam.agents.compiled.learner import CompiledLearner
from fastwam.agents.estimation import Estimation
from fastwam.envs import ArmState, CameraObservation, FrameStack
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.errors import InputError
from tests.toy import SeenPoint, SplitPoint

STATE, RAW = "privileged_state", ObservationNormalizer({})
SMALL = {"net_arch": [32, 32], "batch_size": 32, "learning_starts": 200, "seed": 0, "device": "cpu"}
SMALL |= {"state_estimator": True, "critic_only": [STATE], "shift": 0, "buffer_size": 2000}


def seen():
    return Monitor(FrameStack(ArmState(CameraObservation(SeenPoint(), (24, 12)), 0, [STATE]), 2))


def test_it_learns_from_frames_through_the_compiled_update():
    model = FastSAC("MultiInputPolicy", seen(), **SMALL, estimator_delay=4).learn(1500)
    assert type(model._learner) is CompiledLearner
    assert evaluate_policy(model, seen(), 20)[0] > -5  # standing still earns -10


@pytest.mark.parametrize("compiled", [False, True])
def test_neither_exploring_nor_acting_reads_the_state(compiled):
    model = FastSAC("MultiInputPolicy", seen(), **SMALL, compiled=compiled).learn(230)
    obs, noise = model._last_obs, np.zeros((1, 1), np.float32)
    poisoned = obs | {STATE: np.full_like(obs[STATE], np.nan)}
    for act in (
        lambda x: model._learner.explore(x, noise),
        lambda x: model.predict(x, None, None, True)[0],
    ):
        assert act(poisoned) == act(obs) != act(obs | {"image": 0 * obs["image"]})


def test_replay_has_each_steps_own_frames_and_estimates_across_its_wrap_around():
    envs = DummyVecEnv([seen] * 3)
    model = FastSAC("MultiInputPolicy", envs, **SMALL | {"buffer_size": 30})
    buffer, generator = model.replay_buffer, np.random.default_rng(0)
    for steps in (21, 18):
        model.learn(steps, reset_num_timesteps=False)
        Estimation(model.policy, RAW, generator).refresh(buffer, old_steps=0)
    for side in (BEFORE, AFTER):
        expected = model.policy.latent(buffer.with_frames(np.arange(30), side, RAW))
        assert_close(torch.from_numpy(buffer.estimates[:, :, side]).flatten(0, 1), expected)
    newest = buffer.with_frames(buffer.by_age(np.array([2, 1, 0])), AFTER, RAW)
    np.testing.assert_array_equal(newest["image"], model._last_obs["image"])


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        (seen, {"critic_only": None}, "critic_only, which lists none"),
        (seen, {"dynamics_weight": 1}, "needs state_estimator=false"),
        (SplitPoint, {"critic_only": None}, "needs frames"),
    ],
)
def test_it_names_what_it_needs(env, settings, cause):
    with pytest.raises(InputError, match=cause):
        FastSAC("MultiInputPolicy", env(), **SMALL | settings)

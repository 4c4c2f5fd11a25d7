from copy import deepcopy

import gymnasium as gym
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from torch.testing import assert_close
from torch.utils._pytree import tree_map

from fastwam.agents import FastSAC
from fastwam.envs import ArmState, CameraObservation, FrameStack
from fastwam.errors import InputError
from fastwam.nn import consistency_loss
from tests.toy import Point, SeenPoint, SplitPoint

SMALL = {"net_arch": [32, 32], "batch_size": 32, "learning_starts": 200, "seed": 0, "device": "cpu"}


class FilteredImage(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = env.observation_space["image"]


def seen(dims=0):
    return Monitor(FrameStack(ArmState(CameraObservation(SeenPoint(), (24, 12)), dims), k=2))


def test_it_learns_from_frames_alone():
    model = FastSAC("MultiInputPolicy", seen(), **SMALL, shift=1).learn(900)
    assert evaluate_policy(model, seen(), 20)[0] > -5  # standing still earns -10


def test_fast_sac_learns_from_a_dict_and_survives_saving(tmp_path):
    model = FastSAC("MultiInputPolicy", SplitPoint(), **SMALL)
    model.learn(250).save(tmp_path / "model")
    obs = SplitPoint().reset(seed=0)[0]
    action = model.predict(obs, deterministic=True)[0]
    assert FastSAC.load(tmp_path / "model").predict(obs, deterministic=True)[0] == action


@pytest.mark.parametrize("weight", [0.0, 2.0])
def test_the_encoder_gets_autograds_gradient_of_the_critics_and_the_dynamics_loss(weight):
    settings = {"shift": 0, "dynamics_weight": weight, "dynamics_noise": 0.0}
    model = FastSAC("MultiInputPolicy", seen(dims=1), **SMALL, **settings, precision="float32")
    batch = tree_map(lambda stacked: stacked[0], model.learn(100)._draw(1, 16))
    before, seen_by = deepcopy(model.policy), {}
    td_target = model.policy.head.td_target
    model.policy.head.td_target = lambda *args: seen_by.setdefault("target", td_target(*args))
    model.encoder_optimizer.step = lambda gradients, _: seen_by.update(gradients=gradients)
    model.update(batch, torch.tensor(1e-3), n_updates=0)

    latent = before.encoder(batch.observations["image"] / 255)
    inputs = torch.cat([latent, batch.observations["state"], batch.actions], 1)
    target = seen_by["target"].clone()
    loss = sum(torch.nn.functional.cross_entropy(q, target) for q in before.critic.forward(inputs))
    following = before.encoder_target(batch.next_observations["image"] / 255)
    loss = loss + weight * consistency_loss(before.dynamics(latent, batch.actions), following)
    parameters = [*before.encoder.parameters(), *(before.dynamics.parameters() if weight else ())]
    assert_close(
        tuple(seen_by["gradients"]), torch.autograd.grad(loss, parameters), check_stride=False
    )


def test_it_names_the_observations_that_it_needs():
    with pytest.raises(InputError, match="Use pixel_sac"):
        FastSAC("MultiInputPolicy", FilteredImage(seen()))
    with pytest.raises(InputError, match="has no frames"):
        ArmState(Point(), 1)
    with pytest.raises(InputError, match="dims=3"):
        seen(dims=3)

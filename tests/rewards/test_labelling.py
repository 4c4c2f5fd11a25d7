import numpy as np
import pytest
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from fastwam.agents import FastSAC
from fastwam.envs import EnforceMaxPathLength
from fastwam.errors import FastwamError, InputError
from fastwam.rewards import (
    DistanceToGoalLearnedVisualReward,
    GoalClassifierLearnedVisualReward,
    LearnedVisualReward,
    RelabellingBuffer,
    RewardCamera,
)
from tests.toy import Counter, SeenPoint

STEP = 40 / 255  # how much brighter each of Counter's frames is than the last


class Brightness(nn.Module):
    def __init__(self, gain=1.0):
        super().__init__()
        self.gain, self.shapes = gain, []

    def forward(self, frames):
        self.shapes.append(tuple(frames.shape))
        return self.gain * frames.mean((1, 2, 3))[:, None]


def second_step(env):
    env.reset(seed=0)
    env.step(np.zeros(2))
    return env.step(np.zeros(2))


def test_the_wrappers_score_the_frame_after_the_action_by_their_formulas():
    model = Brightness()
    _, reward, _, _, info = second_step(LearnedVisualReward(Counter(), model, res_hw=(6, 8)))
    assert (reward, info["env_reward"]) == pytest.approx((2 * STEP, 2))
    assert model.shapes[-1] == (1, 3, 6, 8)
    distance = DistanceToGoalLearnedVisualReward(Counter(), model, [1.0], distance_scale=3)
    assert second_step(distance)[1] == pytest.approx(-3 * (1 - 2 * STEP))
    classifier = GoalClassifierLearnedVisualReward(Counter(), model)
    assert second_step(classifier)[1] == pytest.approx(1 / (1 + np.exp(-2 * STEP)))


def test_a_model_that_gives_nan_or_too_many_values_is_refused():
    with pytest.raises(FastwamError, match="NaN"):
        second_step(LearnedVisualReward(Counter(), Brightness(np.nan)))
    with pytest.raises(InputError, match="48 values for 1 frames"):
        second_step(LearnedVisualReward(Counter(), nn.Identity(), res_hw=(4, 4)))


def random_steps(algorithm, wrap, envs):
    """Return an agent whose first 60 steps of each env are random, over several episodes."""
    lengths = range(7, 7 + envs)
    makers = [lambda n=n: wrap(EnforceMaxPathLength(SeenPoint(), n)) for n in lengths]
    return algorithm("MlpPolicy", DummyVecEnv(makers), learning_starts=999, buffer_size=50, seed=0)


@pytest.mark.parametrize(("algorithm", "envs"), [(FastSAC, 1), (FastSAC, 3), (TD3, 2)])
def test_the_buffer_gives_the_wrappers_rewards_in_batches(algorithm, envs):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1))
    wrapped = random_steps(algorithm, lambda env: LearnedVisualReward(env, model, (8, 8)), envs)
    expected = wrapped.learn(60 * envs).replay_buffer

    agent = random_steps(algorithm, lambda env: RewardCamera(env, (8, 8)), envs)
    buffer, batches = RelabellingBuffer(agent, model, 16, keep_frames=True), []
    model.register_forward_hook(lambda _, inputs, rewards: batches.append(len(rewards)))
    agent.learn(60 * envs)
    assert min(batches) >= 16
    buffer.flush()
    for name in ("rewards", "observations", "next_observations", "actions", "dones", "timeouts"):
        np.testing.assert_allclose(
            getattr(buffer.storage, name), getattr(expected, name), atol=1e-6
        )

    model[1].bias.data += 1
    buffer.relabel()
    np.testing.assert_allclose(buffer.storage.rewards, expected.rewards + 1, atol=1e-6)


@pytest.mark.parametrize("later_steps", [10, 30, 70])
def test_rewards_scored_from_a_snapshot_go_only_to_rows_that_are_still_its(later_steps):
    agent = random_steps(TD3, lambda env: RewardCamera(env, (8, 8), draw_every=3), 1)
    model = Brightness()
    buffer = RelabellingBuffer(agent, model, 1, keep_frames=True)
    agent.learn(30)
    frames, _, chosen = buffer.snapshot()
    agent.learn(later_steps, reset_num_timesteps=False)  # the buffer has 50 rows
    expected, model.gain = 2 * buffer.storage.rewards, 2.0
    buffer.relabel(frames.score(model, chosen))
    np.testing.assert_allclose(buffer.storage.rewards, expected, atol=1e-6)


def test_steps_share_a_frame_but_each_episode_draws_its_first_and_last():
    env = RewardCamera(Counter(terminate_at=5), draw_every=3)
    agent = TD3("MlpPolicy", env, learning_starts=99, seed=0)
    buffer = RelabellingBuffer(agent, model := Brightness(), batch_size=10)
    agent.learn(10)
    drawn_at = np.array([1, 1, 1, 4, 5] * 2)
    np.testing.assert_allclose(buffer.storage.rewards[:10, 0], STEP * drawn_at, atol=1e-6)
    assert [shape[0] for shape in model.shapes] == [6]


def test_an_episodes_last_step_has_its_own_frame_and_staged_steps_are_not_sampled():
    agent = TD3("MlpPolicy", RewardCamera(Counter(terminate_at=3)), learning_starts=99, seed=0)
    buffer = RelabellingBuffer(agent, Brightness(), batch_size=4)
    agent.learn(6)
    assert buffer.size() == 4
    sample = buffer.sample(100)
    torch.testing.assert_close(sample.rewards, STEP * (sample.observations + 1))
    assert set(sample.observations.flatten().tolist()) == {0, 1, 2}


def test_categorical_critics_span_the_learned_rewards():
    agent = FastSAC("MlpPolicy", RewardCamera(Counter(terminate_at=4)), gamma=0.9)
    RelabellingBuffer(agent, Brightness(-1), batch_size=2)
    agent.learn(4)
    assert agent.policy.head.low == pytest.approx(-3 * STEP / (1 - 0.9))

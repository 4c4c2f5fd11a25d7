import numpy as np
import pytest
from gymnasium.wrappers import TransformAction, TransformReward
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from fastwam.agents import FastSAC
from fastwam.errors import InputError
from tests.toy import GoalPoint

GAMMA, N_STEPS = 0.9, 3


@pytest.mark.parametrize("ends", [False, True])
def test_a_relabelled_return_is_what_the_env_would_have_given_for_that_goal(ends):
    envs = VecNormalize(DummyVecEnv([lambda: GoalPoint(ends)] * 2), norm_reward=False)
    settings = {"buffer_size": 1000, "learning_starts": 9999, "hindsight_share": 1.0}
    model = FastSAC("MultiInputPolicy", envs, gamma=GAMMA, n_steps=N_STEPS, seed=0, **settings)
    buffer = model.learn(1510).replay_buffer  # which has gone round, and ends in mid-episode
    assert model._hindsight.ends_at_goal == ends
    drawn = buffer.sample(300, envs, hindsight=model._hindsight)
    obs, next_obs = (
        envs.unnormalize_obs({key: x.numpy() for key, x in side.items()})
        for side in (drawn.observations, drawn.next_observations)
    )

    for i, goal in enumerate(obs["desired_goal"]):
        ((row, env),) = np.argwhere((buffer.actions == drawn.actions[i].numpy()).all(-1))
        future = [row]
        while not buffer.dones[future[-1], env] and (future[-1] + 1) % 500 != buffer.pos:
            future.append((future[-1] + 1) % 500)
        reached = buffer.parts["achieved_goal"][future, env, 1]
        assert np.abs(reached - goal).sum(1).min() < 1e-4
        rewards = GoalPoint().compute_reward(reached[:N_STEPS], goal, {})
        is_terminal = ends and 0 in rewards
        rewards = rewards[: rewards.argmax() + 1] if is_terminal else rewards
        assert drawn.rewards[i].item() == pytest.approx(rewards @ GAMMA ** np.arange(len(rewards)))
        assert drawn.discounts[i].item() == pytest.approx(
            0 if is_terminal else GAMMA ** len(rewards)
        )
        np.testing.assert_allclose(next_obs["observation"][i], reached[len(rewards) - 1], atol=1e-4)
        np.testing.assert_allclose(next_obs["desired_goal"][i], goal)


def test_the_few_episodes_that_move_the_object_fill_most_of_the_hindsight():
    env = GoalPoint()
    moving = TransformAction(env, lambda a: a * (env._goal[0] > 3.6), None)  # one episode in five
    model = FastSAC("MultiInputPolicy", moving, learning_starts=9999, hindsight_share=1, seed=0)
    obs = model.learn(1500).replay_buffer.sample(1000, hindsight=model._hindsight).observations
    unmet = -env.compute_reward(obs["achieved_goal"].numpy(), obs["desired_goal"].numpy(), {})
    assert 0.7 < unmet.mean() < 0.9


def test_rewards_that_compute_reward_does_not_give_are_refused():
    model = FastSAC(
        "MultiInputPolicy", TransformReward(GoalPoint(), lambda r: r + 5), hindsight_share=0.8
    )
    with pytest.raises(InputError, match="but compute_reward gives"):
        model.learn(50)


class DenseGoal(GoalPoint):
    def step(self, action):
        obs, reward, _, truncated, _ = super().step(action)
        return obs, reward, reward > -0.5, truncated, {"is_success": reward > -0.5}

    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired, axis=-1)


@pytest.mark.parametrize("is_batched", [False, True])
def test_a_dense_env_is_asked_whether_a_new_goal_ends_the_episode(is_batched):
    class Says(DenseGoal):
        def compute_terminated(self, achieved, desired, info):
            return np.linalg.norm(achieved - desired, axis=-1 if is_batched else None) < 0.5

    model = FastSAC("MultiInputPolicy", Says(), hindsight_share=1, n_steps=1, seed=0).learn(300)
    drawn = model.replay_buffer.sample(200, hindsight=model._hindsight)
    assert 0 < drawn.dones.mean() < 1
    assert drawn.dones.bool().equal(drawn.rewards > -0.5)


def test_a_dense_env_that_ends_at_its_goal_without_saying_where_is_refused():
    with pytest.raises(InputError, match="Give it compute_terminated"):
        FastSAC("MultiInputPolicy", DenseGoal(), hindsight_share=1, seed=0).learn(900)


def test_a_reward_that_reads_info_is_refused_at_the_first_step():
    class Costly(GoalPoint):
        def compute_reward(self, achieved, desired, info):
            return 0.0 if info == {} else [each["cost"] for each in info]

    with pytest.raises(InputError, match="reads 'cost' from info"):
        FastSAC("MultiInputPolicy", Costly(), hindsight_share=1).learn(1)

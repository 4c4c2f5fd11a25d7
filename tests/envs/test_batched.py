from functools import partial

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.agents import FastSAC
from fastwam.agents.repeated_steps import RepeatedStepsCallback
from fastwam.envs.batched import BatchedVecEnv
from fastwam.envs.first_of_batch import FirstOfBatch
from fastwam.runs.seeds import first_evaluation_seed
from tests.batches import LIMIT, Walk, make

KINDS = ["NextStep", "SameStep", "Disabled", "tensors"]


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_each_stored_step_is_one_that_the_env_takes_alone(kind, count):
    envs = BatchedVecEnv(make(kind, count), seed=0)
    agent = FastSAC(
        "MlpPolicy", VecNormalize(envs), learning_starts=999, buffer_size=60 * count, seed=0
    )
    buffer = agent.learn(60 * count, RepeatedStepsCallback(envs)).replay_buffer
    columns = (buffer.observations, buffer.actions, buffer.next_observations, buffer.rewards)
    flags, alone = (buffer.dones, buffer.timeouts), Walk()
    for step in np.ndindex(buffer.dones.shape):
        obs, action, next_obs, reward, done, timeout = (x[step] for x in (*columns, *flags))
        alone._state = obs
        true_obs, true_reward, terminated, truncated, _ = alone.step(action)
        assert [*next_obs, reward] == pytest.approx([*true_obs, true_reward], abs=1e-5)
        assert obs[1] < LIMIT and abs(obs[0]) <= 1
        assert (done and not timeout) == terminated
        assert done or not truncated
        assert kind == "tensors" or done == (terminated or truncated)
    goes_on = buffer.dones[:-1] == 0
    assert (buffer.observations[1:][goes_on] == buffer.next_observations[:-1][goes_on]).all()
    assert 0 < buffer.timeouts.sum() < buffer.dones.sum()


def test_ppo_holds_no_step_across_a_reset():
    envs = BatchedVecEnv(make("tensors", 3), seed=0)
    agent = PPO("MlpPolicy", envs, n_steps=40, batch_size=120, n_epochs=1, learning_rate=0, seed=0)
    buffer = agent.learn(120, RepeatedStepsCallback(envs)).rollout_buffer
    assert (buffer.observations[:, 1] < LIMIT).all() and (abs(buffer.observations[:, 0]) <= 1).all()
    _, log_probs, _ = agent.policy.evaluate_actions(
        *map(buffer.to_torch, (buffer.observations, buffer.actions))
    )
    assert log_probs.tolist() == pytest.approx(buffer.log_probs.ravel().tolist(), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_episodes_return_length_and_success_are_those_of_the_env_alone(kind):
    def first_episode(env, step):
        env.reset(seed=3)
        return [step(np.float32([0.2])) for _ in range(LIMIT)]

    alone = first_episode(env := Walk(), env.step)
    view = first_episode(env := FirstOfBatch(make(kind, 1), None, False), env.step)
    np.testing.assert_allclose([x[0] for x in view], [x[0] for x in alone], rtol=1e-6)

    envs = BatchedVecEnv(make(kind, 2), seed=3)
    envs.reset()
    last = [envs.step(np.float32([[0.2], [0.2]]))[3][0] for _ in range(LIMIT)][-1]
    assert last["episode"] == pytest.approx({"r": sum(x[1] for x in alone), "l": LIMIT})
    assert last["is_success"] and view[-1][4]["is_success"]


def test_evaluation_repeats_where_a_reset_takes_no_seed():
    build = partial(make, "seeded_once", 1)
    env, first = FirstOfBatch(build(), lambda _: build(), False), first_evaluation_seed(0)
    starts = [[env.reset(seed=first + n)[0][0] for n in range(4)] for _ in range(2)]
    assert starts[0] == starts[1] and len(set(starts[0])) == 4
    assert len({env.reset(seed=seed)[0][0] for seed in (70, 30, 50)}) == 3  # in training

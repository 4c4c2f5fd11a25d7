import pickle

import metaworld
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from metaworld.types import Task

from fastwam.envs import GymEnv, MetaWorldEnv

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")  # check_env's advice on infinite bounds


def trajectory(env, seed=None, steps=10):
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, 4)).astype(np.float32)
    rows = [(env.reset(seed=seed)[0], 0.0, 0.0)]
    for action in actions:
        obs, reward, _, _, info = env.step(action)
        rows.append((obs, reward, info["success"]))
    return [np.array(column, np.float32) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("task", metaworld.ALL_V3_ENVIRONMENTS)
def test_each_task_plays_as_upstreams_does_with_the_same_goal(task):
    env = MetaWorldEnv(task)
    other, *_ = trajectory(env, seed=2)  # what came before must not matter
    ours = trajectory(env, seed=1)

    upstream = metaworld.ALL_V3_ENVIRONMENTS[task]()
    goal = {"rand_vec": env._sim._last_rand_vec, "env_cls": type(upstream)}
    upstream.set_task(Task(task, pickle.dumps({**goal, "partially_observable": False})))
    np.testing.assert_equal(ours, trajectory(upstream))
    assert all(obs in env.observation_space for obs in ours[0])
    assert not np.array_equal(other[0], ours[0][0])


def test_a_seed_decides_the_episode_whatever_the_global_generator_holds():
    env, seen = MetaWorldEnv("push-v3"), []
    for global_seed in (0, 1):
        np.random.seed(global_seed)
        seen.append(trajectory(env, seed=7))
    np.testing.assert_equal(*seen)


def test_fixed_goals_are_the_benchmarks_own():
    env = MetaWorldEnv("reach-v3", goal_seed=42)
    tasks = metaworld.MT1("reach-v3", seed=42).train_tasks
    goals = {tuple(pickle.loads(task.data)["rand_vec"][3:].astype(np.float32)) for task in tasks}
    seen = {tuple(env.reset(seed=seed)[0][-3:]) for seed in range(10)}
    assert len(seen) > 5
    assert seen <= goals


def test_the_horizon_truncates_and_may_exceed_upstreams():
    env = MetaWorldEnv("reach-v3", horizon=502)
    env.reset(seed=0)
    ends = [env.step(np.zeros(4))[2:4] for _ in range(502)]
    assert ends == [(False, False)] * 501 + [(False, True)]


@pytest.mark.parametrize("name", ["push-v3", "Hopper-v5", "CartPole-v1", "Blackjack-v1"])
def test_adapters_pass_gymnasiums_checks(name):
    env = MetaWorldEnv(name) if name.endswith("v3") else GymEnv(name)
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.reset(seed=0)[0].dtype == np.float32

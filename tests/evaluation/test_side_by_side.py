from contextlib import ExitStack

import numpy as np
import pytest

from fastwam.evaluation import side_by_side
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.training.envs import EnvFactory

WRAPPERS = {
    "limit": {"_target_": "fastwam.envs.EnforceMaxPathLength", "max_path_length": 20},
    "other": {"_target_": "gymnasium.wrappers.ClipAction"},
    "scheduled": {
        "_target_": "fastwam.envs.RewardScale",
        "scale": {"_target_": "fastwam.agents.LinearSchedule", "start": 1.0, "end": 2.0},
    },
}


class TowardsTheGoal:
    def __init__(self):
        self.batches = set()

    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        self.batches.add(len(obs))
        return np.c_[10 * (obs[:, -3:] - obs[:, :3]), np.zeros(len(obs))], None


def factory(tmp_path, *wrappers):
    stack = ["limit", *wrappers]
    env = {"_target_": "fastwam.envs.MetaWorldEnv", "task": "reach-v3"}
    return EnvFactory(env | {"wrappers": stack, "eval_wrappers": stack}, WRAPPERS, tmp_path)


def test_episodes_side_by_side_are_those_played_alone_on_one_core_or_two(tmp_path, monkeypatch):
    envs, policy = factory(tmp_path), TowardsTheGoal()
    env = envs.evaluation_env()
    alone = list(EpisodeRunner(SideBySide([env])).play(TowardsTheGoal(), 3, 6))
    assert len({rollout.total_reward for rollout in alone}) == 6
    with ExitStack() as cleanup:
        runner = EpisodeRunner(SideBySide([env]), make_copy=envs.copier(env, cleanup))
        for cores in (1, 2):
            monkeypatch.setattr(side_by_side, "usable_cores", lambda cores=cores: cores)
            assert list(runner.play(policy, 3, 6)) == alone
    assert policy.batches == {4, 2}


@pytest.mark.parametrize("wrapper", ["other", "scheduled"])
def test_an_unknown_wrapper_or_a_schedule_plays_alone(tmp_path, wrapper):
    envs = factory(tmp_path, wrapper)
    assert envs.copier(envs.evaluation_env(), ExitStack()) is None

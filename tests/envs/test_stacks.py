"""Scores and metrics under wrappers that change rewards, repeat actions or keep statistics."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.envs import EpisodeMonitor, GymEnv
from fastwam.envs.contract import require_fixed_observations
from fastwam.envs.rate import control_rate
from fastwam.errors import InputError
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.training.envs import EnvFactory
from tests.toy import Counter

HERE = "tests.envs.test_stacks"
WRAPPERS = {
    "normalize": {"_target_": "gymnasium.wrappers.NormalizeReward"},
    "clip": {"_target_": "gymnasium.wrappers.ClipReward", "max_reward": 1},
    "skip": {"_target_": "gymnasium.wrappers.MaxAndSkipObservation", "skip": 2},
    "bonus": {"_target_": f"{HERE}.Bonus"},
    "scale": {"_target_": "fastwam.envs.RewardScale", "scale": 10},
    "monitor": {"_target_": "fastwam.envs.EpisodeMonitor"},
    "repeat": {"_target_": "fastwam.envs.ActionRepeat", "repeat": 2},
    "terms": {"_target_": "fastwam.envs.InfoMetric", "keys": ["earned", "first"]},
    "typo": {"_target_": "fastwam.envs.InfoMetric", "keys": ["earnt"]},
    "rare": {"_target_": "fastwam.envs.InfoMetric", "keys": ["crash"], "optional": ["crash"]},
    "vector": {"_target_": "stable_baselines3.common.vec_env.VecFrameStack", "n_stack": 2},
}


class Itemised(Counter):
    """Earns 1 to 6, and says so in an `info` that it reuses."""

    def __init__(self):
        super().__init__(terminate_at=6)
        self._info = {}

    def step(self, action):
        obs, reward, *ends, _ = super().step(action)
        self._info.clear()
        self._info.update({"earned": reward, **({"first": 1} if reward == 1 else {})})
        return obs, reward, *ends, self._info


class Bonus(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + 100, *rest


class Centred(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self._mean, self._count = np.zeros(1), 0


class Idle:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.zeros((1, 2), np.float32), None


def recipe(names, **env):
    env = env or {"_target_": f"{HERE}.Itemised"}
    return EnvFactory({**env, "wrappers": names, "eval_wrappers": names}, WRAPPERS, Path())


def play(names):
    return list(EpisodeRunner(SideBySide([recipe(names).evaluation_env()])).play(Idle(), 0, 2))[-1]


@pytest.mark.parametrize(
    "names",
    ["normalize", "clip", "bonus", "bonus scale", "skip clip", "clip repeat", "normalize monitor"],
)
def test_the_return_is_the_envs_own_whatever_the_wrappers_make_of_it(names):
    assert play(names.split()).total_reward == 21


def test_a_listed_monitor_says_where_the_return_is_taken():
    assert play(["bonus", "monitor", "normalize"]).total_reward == 621


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: EpisodeMonitor(gym.wrappers.NormalizeReward(env)),
        lambda env: gym.wrappers.NormalizeReward(Monitor(env)),
    ],
)
def test_a_scripts_own_stack_is_scored_in_the_envs_units_too(wrap):
    (episode,) = EpisodeRunner(DummyVecEnv([lambda: wrap(Itemised())])).play(Idle(), 0, 1)
    assert episode.total_reward == 21


def test_normalised_rewards_go_on_alike_after_a_replay():
    whole, resumed = (recipe(["normalize"]).training_env() for _ in range(2))
    for length in (6, 6, 2):
        whole.reset()
        for _ in range(length):
            whole.step(np.zeros(2))
    assert resumed.replay(whole.journal())
    assert resumed.step(np.zeros(2))[1] == whole.step(np.zeros(2))[1]


@pytest.mark.parametrize(
    "names", ["terms", "repeat terms", "terms repeat", "repeat repeat terms", "repeat terms repeat"]
)
def test_a_metric_has_every_step_of_a_repeated_action_once(names):
    assert play(names.split()).metrics == {"earned": [1, 2, 3, 4, 5, 6], "first": [1]}


def test_a_metric_that_a_whole_episode_lacks_is_refused_unless_it_is_optional():
    with pytest.raises(InputError, match=r"metric earnt\. Did you mean earned"):
        play(["typo"])
    assert set(play(["rare"]).metrics["crash"]) == {None}


def test_observations_may_not_depend_on_statistics_that_no_checkpoint_holds():
    for wrapper in (gym.wrappers.NormalizeObservation, Centred):
        with pytest.raises(InputError, match="normalizer=running"):
            require_fixed_observations(EpisodeMonitor(wrapper(Counter())))
    frozen = gym.wrappers.NormalizeObservation(Counter())
    frozen.update_running_mean = False
    require_fixed_observations(gym.wrappers.NormalizeReward(frozen))


def test_a_wrapper_for_batches_of_envs_is_named_with_what_replaces_it():
    with pytest.raises(InputError, match=r"VecFrameStack works on a batch.*Use frame_stack"):
        play(["vector"])


@pytest.mark.parametrize(
    ("env", "is_simulator"),
    [
        ({"id": "Pendulum-v1"}, True),
        ({"id": "Pendulum-v1", "real": True}, False),
        ({"id": "Point-v0"}, False),
        ({"id": "Point-v0", "real": False}, True),
    ],
)
def test_only_known_or_declared_simulators_count_as_such(env, is_simulator):
    built = recipe([], _target_="fastwam.envs.GymEnv", **env)
    assert built.is_simulator(Bonus(GymEnv(env["id"]))) is is_simulator


def test_the_rate_allows_for_skipped_frames_and_numpys_numbers():
    env = Counter()
    env.dt = np.float32(0.125)
    assert control_rate(gym.wrappers.MaxAndSkipObservation(env, 4)) == 2

import math

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from fastwam.agents import AdaptiveSchedule
from fastwam.envs import EnforceMaxPathLength, EpisodeMonitor, MetricWrapper
from fastwam.evaluation import EvalMetricCallback
from fastwam.evaluation.evaluator import EvalResult
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.intervals import student_interval, wilson_interval
from tests.toy import Counter, Point


class Steps(MetricWrapper):
    """Gives None, NaN, 3, 4 over an episode of four steps."""

    AGGREGATIONS = {"step": ["min", "max", "mean", "std", "sum", "raw"], "never": "mean"}

    def metrics(self, action, obs, reward, done):
        return {"step": {1: None, 2: math.nan}.get(reward, reward), "never": None}


class Dumps(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        if "eval/return_mean" in key_values:
            self.rows.append((step, dict(key_values)))


def measured():
    return Steps(EnforceMaxPathLength(Counter(), 4))


def make_ppo(env, **kwargs):
    return PPO(
        "MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0, device="cpu", **kwargs
    )


def learn(model, callback, steps=16):
    dumps = Dumps()
    model.set_logger(Logger(None, [dumps]))
    model.learn(steps, callback)
    return dumps.rows


@pytest.mark.parametrize("vec_env", [DummyVecEnv, SubprocVecEnv])
def test_each_aggregation_is_logged_without_none_and_nan(vec_env, tmp_path):
    envs = vec_env([measured] * 2)
    callback = EvalMetricCallback(envs, n_eval_episodes=3, eval_freq=16, log_path=tmp_path)
    rows = learn(make_ppo(DummyVecEnv([measured] * 2)), callback, 32)
    envs.close()
    assert [step for step, _ in rows] == [16, 32]
    assert {key: value for key, value in rows[0][1].items() if key.count("/") == 2} == {
        "eval/step/min": 3,
        "eval/step/max": 4,
        "eval/step/mean": 3.5,
        "eval/step/std": 0.5,
        "eval/step/sum": 21,
    }
    assert [np.load(path).tolist() for path in tmp_path.iterdir()] == [[3, 4] * 3] * 2


def test_the_users_callback_sees_the_metrics_and_shares_their_dump():
    class After(BaseCallback):
        def _on_step(self):
            self.logger.record("mine", self.logger.name_to_value["eval/step/mean"])
            return False

    callback = EvalMetricCallback(measured(), callback_after_eval=After(), eval_freq=4)
    assert [(step, row["mine"]) for step, row in learn(make_ppo(measured()), callback)] == [
        (4, 3.5)
    ]


def test_a_schedule_drives_the_learning_rate_also_after_sb3s_load(tmp_path):
    schedule = AdaptiveSchedule("step", 3, initial_value=0.001, incr_factor=2)
    model = make_ppo(measured(), learning_rate=schedule)
    learn(model, EvalMetricCallback(measured(), eval_freq=8))
    assert schedule() == 0.004
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", env=measured(), device="cpu")
    learn(loaded, EvalMetricCallback(measured(), eval_freq=8))
    assert loaded.policy.optimizer.param_groups[0]["lr"] == 0.016


@pytest.mark.parametrize(
    ("metric", "cause"), [("stpe", "Did you mean step"), ("success", "no success")]
)
def test_an_unknown_metric_is_refused_at_start_up(metric, cause):
    model = make_ppo(measured(), learning_rate=AdaptiveSchedule(metric, 0))
    with pytest.raises(ValueError, match=cause):
        learn(model, EvalMetricCallback(measured()))
    assert model.num_timesteps == 0


def test_the_best_model_is_saved_with_its_statistics(tmp_path):
    envs = VecNormalize(DummyVecEnv([Point]))
    learn(make_ppo(envs), EvalMetricCallback(Point(), eval_freq=16, best_model_save_path=tmp_path))
    saved = VecNormalize.load(tmp_path / "vecnormalize.pkl", DummyVecEnv([Point]))
    np.testing.assert_array_equal(saved.obs_rms.mean, envs.obs_rms.mean)
    assert (tmp_path / "best_model.zip").exists()


def test_success_outranks_return():
    scores = [{"success_final": s, "return_mean": r} for s, r in ((0.5, 9), (0.6, 1), (0.6, 2))]
    assert (
        EvalResult(scores[0], {}).rank
        < EvalResult(scores[1], {}).rank
        < EvalResult(scores[2], {}).rank
    )


class Watched(Counter):
    """Fails the episodes in `failing`, counted from the first, for its first `until` plays."""

    def __init__(self, failing, until):
        super().__init__(terminate_at=2)
        self.played, self._failing, self._until = [], failing, until

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self._first = getattr(self, "_first", seed)
            self.played.append(seed - self._first)
            fails = self.played[-1] in self._failing and len(self.played) <= self._until
            self._succeed_at = set() if fails else {2}
        return super().reset(seed=seed)


def checked(env):
    settings = {"eval_freq": 1000, "check_freq": 4, "stop_at": 1, "confirm_episodes": 2}
    return EvalMetricCallback(env, n_eval_episodes=3, **settings)


def test_a_check_plays_fresh_episodes_and_is_logged_only_once_it_passes():
    env, model = Watched(failing={4}, until=99), make_ppo(EpisodeMonitor(Counter({2}, 2)))
    callback = checked(env)
    rows = learn(model, callback, 64)
    tested, scored = env.played[:-3], env.played[-3:]
    assert list(dict.fromkeys(tested)) == list(range(max(tested) + 1))
    assert scored == [-3, -2, -1]
    assert [row["eval/success_final"] for _, row in rows] == [1.0]
    assert callback.solved


def test_a_policy_that_succeeds_only_on_the_scored_episodes_never_stops():
    callback = EvalMetricCallback(
        Watched(failing=range(2, 999), until=999),
        **{"n_eval_episodes": 2, "eval_freq": 4, "stop_at": 0.8, "confirm_episodes": 10},
    )
    model = make_ppo(measured())
    learn(model, callback)
    assert callback.scores["success_final"] == 1
    assert model.num_timesteps == 16 and not callback.solved


def test_a_policy_that_passes_before_training_is_not_tested_again():
    env, settings = Watched(failing=range(8, 999), until=999), {"stop_at": 1, "confirm_episodes": 2}
    callback = EvalMetricCallback(
        env, n_eval_episodes=3, evaluate_at_start=True, evaluate_at_end=True, **settings
    )
    learn(make_ppo(measured()), callback)
    assert callback.solved and max(env.played) == 7


def test_nothing_is_checked_while_the_training_episodes_fail():
    env = Watched(failing=set(), until=0)
    learn(make_ppo(EpisodeMonitor(Counter(set(), 2))), checked(env), 32)
    assert env.played == []


def test_sampled_evaluation_does_not_change_the_trained_weights():
    weights = []
    for callback in (None, EvalMetricCallback(Point(), eval_freq=4, deterministic=False)):
        model = make_ppo(Point())
        learn(model, callback)
        weights.append(model.policy.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


class Idle:
    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        return np.zeros((len(obs), 2)), None


@given(n_envs=st.integers(2, 5), episodes=st.integers(1, 7))
def test_episode_i_is_the_same_with_any_number_of_envs(n_envs, episodes):
    alone, together = (
        list(EpisodeRunner(DummyVecEnv([Point] * n)).play(Idle(), 9, episodes)) for n in (1, n_envs)
    )
    assert alone == together
    assert len({rollout.total_reward for rollout in alone}) == episodes


def test_an_env_with_no_time_limit_is_capped_with_a_warning(caplog):
    (rollout,) = EpisodeRunner(DummyVecEnv([Counter]), max_steps=50).play(Idle(), 0, 1)
    assert rollout.length == 50
    assert "time limit" in caplog.text


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_the_success_interval_equals_scipys_wilson(outcomes):
    expected = scipy.stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert wilson_interval(np.mean(outcomes), len(outcomes)) == pytest.approx(tuple(expected))


def test_the_return_interval_equals_scipys_student():
    values = [1.0, 4.0, 2.5, 9.0]
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert student_interval(values) == pytest.approx(tuple(expected))
    assert student_interval([1.0]) is None

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastwam.envs import (
    ActionRepeat,
    ActionSize,
    ActionSmoothness,
    EnforceMaxPathLength,
    EpisodeMonitor,
    FrameStack,
    InfoMetric,
    RewardScale,
    TerminateOnSuccess,
    VideoRecorder,
)
from fastwam.envs.curriculum import CurriculumSettings
from fastwam.envs.journal import EpisodeJournal
from fastwam.envs.success import SuccessSignal
from tests.toy import Counter, Point, TwoKeys

STILL = np.zeros(2, np.float32)


def play(env):
    env.reset()
    steps = [env.step(STILL)]
    while not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(STILL))
    return steps


def test_every_wrapper_passes_seed_and_options_on(tmp_path):
    env = inner = Counter()
    for wrapper in (EnforceMaxPathLength, TerminateOnSuccess, EpisodeMonitor, ActionSmoothness):
        env = wrapper(env)
    env = VideoRecorder(RewardScale(ActionRepeat(FrameStack(env, 2), 2), 2), tmp_path)
    env.reset(seed=5, options={"a": 1})
    assert inner.resets == [(5, {"a": 1})]


def test_a_frame_stack_repeats_the_first_frame_and_keeps_copies():
    env = FrameStack(Counter(), 3)
    seen = [env.reset()[0], *(env.step(STILL)[0] for _ in range(3)), env.reset()[0]]
    assert np.array(seen).tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 0]]
    assert env.observation_space == gym.spaces.Box(0, np.inf, (3,))


def test_a_frame_stack_joins_images_on_their_channels():
    env = FrameStack(TwoKeys(), 2)
    obs, _ = env.reset()
    assert {key: value.shape for key, value in obs.items()} == {"x": (4,), "view": (36, 36, 6)}
    assert obs in env.observation_space


@given(
    repeat=st.integers(1, 6), limit=st.integers(1, 15), scale=st.floats(-3, 3), order=st.booleans()
)
def test_the_logged_return_is_the_envs_own_in_any_stack(repeat, limit, scale, order):
    env = EnforceMaxPathLength(Counter(), limit)
    if order:
        env = ActionRepeat(RewardScale(env, scale), repeat)
    else:
        env = RewardScale(ActionRepeat(env, repeat), scale)
    steps = play(EpisodeMonitor(env))
    episode, total = steps[-1][4]["episode"], limit * (limit + 1) / 2
    assert episode["return"] == episode["r"] == total
    assert episode["length"] == episode["l"] == -(-limit // repeat)
    assert sum(step[1] for step in steps) == pytest.approx(scale * total)
    assert sum(step[4]["sim_steps"] for step in steps) == limit


def test_a_success_inside_a_repeat_counts_at_any_step_but_not_at_the_final_one():
    env = EpisodeMonitor(ActionRepeat(Counter(succeed_at={5}, terminate_at=6), 4))
    episode = play(env)[-1][4]["episode"]
    assert (episode["length"], episode["success"], episode["success_final"]) == (2, True, False)


def test_a_time_limit_truncates_and_never_terminates():
    steps = play(EnforceMaxPathLength(Counter(), 3))
    assert [(s[2], s[3], s[4]["episode_steps"]) for s in steps] == [
        (False, False, 1),
        (False, False, 2),
        (False, True, 3),
    ]


def test_the_first_success_terminates_even_inside_a_repeat():
    steps = play(TerminateOnSuccess(ActionRepeat(Counter(succeed_at={3}), 2)))
    assert (len(steps), steps[-1][2], steps[-1][4]["is_success"]) == (2, True, True)


def test_the_monitor_counts_across_episodes_and_invents_no_success():
    env = EpisodeMonitor(Counter(terminate_at=3))
    play(env)
    info = play(env)[-1][4]
    assert info["total"]["timesteps"] == 6
    assert "success" not in info["episode"]


@pytest.mark.parametrize("link", ["env", "_env", "rs_env", "_rs_env", "wrapped_env", "unwrapped"])
@pytest.mark.parametrize(
    "method",
    [
        {"is_success": lambda: True},
        {"is_success": lambda: {"task": 1}},
        {"_check_success": lambda: 1},
    ],
)
def test_success_is_found_through_any_link_despite_cycles(link, method):
    outer = SimpleNamespace()
    setattr(outer, link, SimpleNamespace(env=outer, _env=SimpleNamespace(env=outer, **method)))
    assert SuccessSignal(outer).now({}) is True
    assert SuccessSignal(outer).now({"success": 0.0}) is False


def test_metric_wrappers_stack():
    env = InfoMetric(ActionSmoothness(ActionSize(Counter(succeed_at={2}))), ["success"], "max")
    env.reset()
    first, second = (env.step(np.array(action))[4]["metrics"] for action in ([3, 4], [0, 4]))
    assert first == {"action_size": 5, "action_change": None, "success": 0}
    assert second == {"action_size": 4, "action_change": 3, "success": 1}
    assert set(env.metric_aggregations) == set(first)


def test_an_unknown_aggregation_is_refused():
    with pytest.raises(ValueError, match="median"):
        InfoMetric(Counter(), ["success"], ["median"])


@given(st.lists(st.tuples(st.floats(-1, 1), st.integers(1, 3)), max_size=30))
def test_a_journal_replays_its_episode_with_the_parameters_of_the_time(script):
    def make():
        repeat = ActionRepeat(Point(), 1)
        return EpisodeJournal(FrameStack(repeat, 2), {"repeat": repeat}, CurriculumSettings())

    played, replayed = make(), make()
    played.reset(seed=3)
    for push, repeat in script:
        played.set_parameter("repeat", "repeat", repeat)
        if played.step([push])[3]:
            played.reset()
    assert replayed.replay(played.journal())
    assert replayed.step([0.5])[0].tolist() == played.step([0.5])[0].tolist()
    assert replayed.reset()[0].tolist() == played.reset()[0].tolist()

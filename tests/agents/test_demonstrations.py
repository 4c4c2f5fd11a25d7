"""What the buffer of demonstrations holds, under each kind of env."""

from types import SimpleNamespace

import numpy as np
import pytest

from fastwam.agents import FastSAC
from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.data.episodes import Episode
from fastwam.errors import InputError
from fastwam.training.demonstrations import _rewarded, with_endings
from tests.toy import Point

WRAPPERS = {
    "repeat": {"_target_": "fastwam.envs.ActionRepeat", "repeat": 20},
    "limit": {"_target_": "fastwam.envs.EnforceMaxPathLength", "max_path_length": 10},
    "stop": {"_target_": "fastwam.envs.TerminateOnSuccess"},
}
PENDULUM = {"_target_": "fastwam.envs.GymEnv", "id": "Pendulum-v1"}
LIFT = {"_target_": "fastwam.envs.RobosuiteEnv", "task": "Lift", "horizon": 100}


def episode(length=10, **fields):
    """One that ends with a done flag, as robomimic's do."""
    defaults = {"reward": np.zeros(length), "terminated": True, "may_be_truncated": True}
    state, final = {"state": np.ones((length, 2))}, {"state": np.ones(2)}
    return Episode({"action": np.zeros((length, 1))}, state, final_state=final, **defaults | fields)


def stored(episodes, env, wrappers=(), terminal=None, signal="env"):
    settings = SimpleNamespace(
        env={**env, "wrappers": wrappers},
        wrapper=WRAPPERS,
        signal=signal,
        data=SimpleNamespace(version=3, terminal=terminal),
    )
    model = FastSAC("MlpPolicy", Point(), net_arch=[4], buffer_size=1)
    return demonstration_buffer(
        model, [_rewarded(e, signal) for e in with_endings(episodes, settings)]
    )


@pytest.mark.parametrize(
    ("given", "env", "wrappers", "terminal", "terminal_steps"),
    [
        (episode(200), PENDULUM, [], None, []),
        (episode(200), PENDULUM, [], True, []),
        (episode(), PENDULUM, ["repeat"], None, []),
        (episode(), PENDULUM, ["limit"], None, []),
        (episode(), PENDULUM, [], False, []),
        (episode(), PENDULUM, [], True, [9]),
        (episode(may_be_truncated=False), PENDULUM, [], None, [9]),
        (episode(), LIFT, [], None, []),
        (episode(), LIFT, ["stop"], None, [9]),
        (episode(successes=np.arange(10) > 5, terminated=False), LIFT, ["stop"], None, [6]),
        (episode(successes=np.zeros(10, bool)), LIFT, ["stop"], None, []),
    ],
)
def test_a_step_is_terminal_only_where_the_env_would_end(
    given, env, wrappers, terminal, terminal_steps
):
    buffer = stored([given], env, wrappers, terminal)
    assert np.flatnonzero(buffer.dones > buffer.timeouts).tolist() == terminal_steps


def test_a_done_flag_that_may_mean_either_is_refused():
    with pytest.raises(InputError, match=r"data\.terminal=true"):
        stored([episode()], PENDULUM)


@pytest.mark.parametrize(
    ("rewards", "earned"),
    [
        ([[0, 1, 1], [0, 0, 0]], [0, 1, 1, 0, 0, 0]),
        ([[-1, 0, -1], [-1, -1, -1]], [0, 1, 0, 0, 0, 0]),
        ([[0.2, 0.5, 0.7], [0, 0, 0]], [0, 0, 1, 0, 0, 1]),
    ],
)
def test_no_success_is_assumed_where_sparse_rewards_deny_it(rewards, earned):
    episodes = [episode(3, reward=np.float32(each)) for each in rewards]
    assert stored(episodes, LIFT, signal="success").rewards.ravel().tolist() == earned

"""What reaches an env that is hardware, or may be. `Arm` notes every call."""

import shutil

import numpy as np
import pytest

from fastwam import load_policy
from fastwam.runs.checkpoint import Checkpoint
from tests.toy import POINT, TINY_BC, TINY_SAC, TINY_STOCK, write_demonstrations

ARM = ["env=gym", "env.id=Arm-v0", "video.episodes=0", "eval.episodes=1", "eval.stop_at=null"]
REAL = [*ARM, "env.real=true"]


@pytest.fixture(scope="module")
def cli(module_cli):
    write_demonstrations(module_cli.cwd / "demos.hdf5")
    job = ["algo=bc", *TINY_BC, "algo.execute=1", "data.path=demos.hdf5", "steps=100"]
    module_cli.ok("train", *POINT, *job, "run_dir=bc")
    module_cli.ok("train", *POINT, *TINY_SAC, "steps=20", "run_dir=sac")
    return module_cli


@pytest.fixture
def calls(cli):
    """Returns the arm's calls since it was last asked."""
    log = cli.cwd / "arm.log"
    log.write_text("")

    def read():
        lines = [line.split() for line in log.read_text().splitlines()]
        log.write_text("")
        return lines

    return read


def steps(calls):
    """Return each step's position and command."""
    return np.float32([call[1:] for call in calls if call[0] == "step"]).reshape(-1, 2)


def assert_opened_once(calls):
    names = [call[0] for call in calls]
    assert (names[0], names[-1]) == ("open", "close")
    assert names.count("open") == names.count("close") == 1


def stored_steps(run):
    buffer = Checkpoint.open(run / "checkpoints/last").read("resume.pt")["agent"]["buffer"][1]
    if "parts" in buffer:
        ((_, (_, pairs)),) = buffer["parts"][1]
        states = pairs[:, 0, 0], pairs[:, 0, 1]
    else:  # SB3's own
        states = (buffer[x][1][:, 0] for x in ("observations", "next_observations"))
    return [*states, *(buffer[x][1][:, 0] for x in ("dones", "timeouts"))]


def test_every_command_opens_hardware_once(cli, calls):
    (cli.cwd / "conf/env").mkdir(parents=True)
    (cli.cwd / "conf/env/arm.yaml").write_text("_target_: tests.toy.Arm\n")
    own = ["--config-dir=conf", "env=arm", "env.real=true"]
    cli.ok("check", *own)
    checked = calls()
    assert_opened_once(checked)
    assert not len(steps(checked))

    filmed = ["eval.episodes=1", "eval.stop_at=null", "video.episodes=1"]
    for command, expected in [
        (["train", *own, *TINY_SAC, *filmed, "steps=25", "run_dir=own"], 25 + 20 + 20),
        (["train", own[0], "resume=own", "steps=30"], 5 + 20 + 20),
        (["eval", own[0], "checkpoint=[own,own]", "episodes=1"], 2 * (20 + 20)),
        (["collect", own[0], "checkpoint=own", "episodes=1", "keep_failures=true"], 20),
    ]:
        cli.ok(*command)
        made = calls()
        assert_opened_once(made)
        assert len(steps(made)) == expected


@pytest.mark.parametrize("algo", [TINY_SAC, ["algo=td3", *TINY_STOCK]])
def test_training_starts_a_new_episode_after_evaluation_has_moved_the_robot(cli, calls, algo):
    shutil.rmtree(cli.cwd / "shared", ignore_errors=True)
    cli.ok("train", *REAL, *algo, "eval.every=7", "steps=18", "run_dir=shared")
    taken, is_training = [], False
    for name, *values in calls():
        is_training = int(values[0]) < 2**30 if name == "reset" else is_training
        taken += [float(values[0])] if name == "step" and is_training else []
    obs, next_obs, dones, timeouts = stored_steps(cli.cwd / "shared")
    np.testing.assert_allclose(obs[:, 0], taken, atol=1e-5)  # it acted on the state that it saw
    assert dones.nonzero()[0].tolist() == timeouts.nonzero()[0].tolist() == [6, 13]
    assert np.abs(next_obs - obs).max() < 0.21  # one step moves 0.2 at most


def test_an_env_that_may_be_hardware_resumes_without_replaying_an_action(cli, calls):
    cli.ok("train", *ARM, *TINY_SAC, "eval.every=0", "steps=15", "run_dir=unknown")
    first_seed = next(call for call in calls() if call[0] == "reset")
    assert "new episode" in cli.ok("train", "resume=unknown", "steps=18").stdout
    made = calls()
    assert len(steps(made)) == 3 and first_seed not in made
    obs, _, dones, timeouts = stored_steps(cli.cwd / "unknown")
    np.testing.assert_allclose(obs[15:, 0], steps(made)[:, 0], atol=1e-6)
    assert dones.nonzero()[0].tolist() == timeouts.nonzero()[0].tolist() == [14]

    cli.ok("train", "resume=unknown", "steps=19", "env.real=false")
    assert len(steps(calls())) == 3 + 1


@pytest.mark.parametrize("env", [ARM, REAL])
def test_under_init_every_command_is_the_policys(cli, calls, env):
    job = ["init=bc", "reward.signal=success", "residual.scale=0.01", "steps=30"]
    cli.ok("train", *env, *TINY_SAC, *job)
    positions, commands = steps(calls()).T
    states = np.stack([positions, np.full_like(positions, 7)], 1)
    meant = load_policy(cli.cwd / "bc").chunks(states)[:, 0, 0]
    assert np.abs(commands - meant).max() < 0.011


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["normalizer=zscore", "algo.n_critics=0"], "n_critics"),
        (["normalizer=zscore", "+normalizer.exception_mode.joints=min/max"], "joints"),
        (["env.real=true", "normalizer=minmax"], "random actions, which env.real=true rules out"),
        (["env.real=true", "n_envs=2"], "n_envs=1"),
        (["init=sac", "+env.kwargs.offset=90"], "In dimensions [1], the state of Arm-v0 lies"),
        (["init=bc", "+env.kwargs.offset=90"], "normalizer clamps its inputs [1]"),
    ],
)
def test_a_run_that_is_refused_sends_no_command(cli, calls, overrides, cause):
    assert cause in cli.refused("train", *ARM, *TINY_SAC, *overrides)
    assert not len(steps(calls()))


@pytest.mark.parametrize("env", [ARM, REAL])
def test_learning_from_a_success_that_never_comes_is_refused_after_one_episode(cli, calls, env):
    job = [*TINY_SAC, "reward.signal=success", "+env.kwargs.signals=false"]
    assert "has no success signal" in cli.refused("train", *env, *job)
    assert len(steps(calls())) == 20


def test_a_state_that_the_parent_would_clamp_stays_visible_to_its_child(cli):
    """The second value was always 7, and `min_std` is 0.05. So 7.4 and 7.6 both lie past 5."""
    job = [*TINY_SAC, "init=sac", "+env.kwargs.offset=0.5", "steps=2", "run_dir=shifted"]
    cli.ok("train", *ARM, *job)
    cli.ok("train", "resume=shifted", "steps=4")
    old, new = (load_policy(cli.cwd / run / "checkpoints/last") for run in ("sac", "shifted"))
    states = np.float32([[0.2, 7.0], [0.2, 7.4], [0.2, 7.6]])
    (familiar, *clamped), (same, *apart) = (x.predict(states)[0][:, 0] for x in (old, new))
    assert clamped[0] == clamped[1] and apart[0] != apart[1]
    assert same == pytest.approx(familiar, abs=0.02)

"""Runs that start from another's policy, and that learn from success alone."""

import shutil

import h5py
import numpy as np
import onnxruntime
import pytest
import torch

from fastwam import load_policy
from fastwam.agents.residual import ResidualWrapper, in_chunks
from fastwam.data import Episode, load_episodes
from fastwam.policies.residual import FrozenPolicy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.training.demonstrations import _rewarded, _with_successes
from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import POINT, TINY_BC, TINY_SAC, TINY_STOCK, Point, write_demonstrations

STATES = np.float32([[x, 7] for x in np.linspace(-1, 1, 9)])
RIGHT = [*POINT, "env.id=Right-v0", "eval.episodes=10"]


@pytest.fixture(scope="module")
def parents(module_cli):
    """`bc` stops at 0.15, which solves `Point` and not `Right`. `sac` has hardly learned."""
    write_demonstrations(module_cli.cwd / "old.hdf5", aim=0.15)
    write_demonstrations(module_cli.cwd / "new.hdf5", episodes=5, aim=0.5)
    job = ["algo=bc", *TINY_BC, "data.history=2", "data.path=old.hdf5", "steps=400"]
    module_cli.ok("train", *POINT, *job, "run_dir=bc")
    module_cli.ok("train", *POINT, *TINY_SAC, "steps=100", "run_dir=sac")
    return module_cli


def assert_acts_alike(first, second):
    ours, theirs = (load_policy(path).predict(STATES)[0] for path in (first, second))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_fine_tuning_starts_at_the_parents_score_and_learns_the_changed_task(parents):
    job = ["algo=bc", "data.path=new.hdf5", "init=bc", "steps=300", "algo.learning_rate=3e-3"]
    parents.ok("train", *RIGHT, *job, "run_dir=tuned")
    first, *_, last = parents.jsonl("tuned/evaluations.jsonl")
    assert (first["step"], first["success_final"], last["success_final"]) == (0, 0, 1)
    old, new = (Checkpoint.open(parents.cwd / run) for run in ("bc", "tuned"))
    assert new.read("stats.json") == old.read("stats.json")
    named = parents.json("tuned/provenance.json")["parent"]
    assert named["weights"] == old.manifest["files"]["weights.pt"]


@pytest.mark.parametrize(
    ("parent", "job"),
    [
        ("bc", ["algo=bc", "data.path=new.hdf5", "algo.learning_rate=1"]),
        ("bc", ["env=none", "algo=bc", "data.path=new.hdf5", "algo.learning_rate=0"]),
        ("bc", ["algo=sac", *TINY_SAC, "algo.learning_starts=99"]),
        ("sac", ["algo=sac", "algo.learning_starts=99"]),
    ],
)
def test_a_new_run_acts_as_its_parent_and_goes_on_without_it(parents, cli, parent, job):
    shutil.copytree(parents.cwd, cli.cwd, dirs_exist_ok=True, ignore=lambda *_: ["tuned"])
    env = [] if "env=none" in job else POINT
    cli.ok("train", *env, *job, f"init={parent}", "steps=20", "run_dir=child")
    assert_acts_alike(cli.cwd / parent, cli.cwd / "child")  # `best/`, which wild steps never beat
    shutil.rmtree(cli.cwd / parent)
    cli.ok("train", "resume=child", "steps=24")
    assert cli.json("child/result.json")["steps"] == 24


def test_stock_sb3_starts_from_its_own_kind_too(cli):
    job = [*POINT, "algo=td3", "steps=20"]
    cli.ok("train", *job, *TINY_STOCK, "run_dir=old")
    cli.ok("train", *job, "init=old", "seed=1", "run_dir=new")
    assert_acts_alike(cli.cwd / "old", cli.cwd / "new")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (
            "init=sac algo=bc data.path=old.hdf5",
            "from RL with FastSAC, which cannot start imitation",
        ),
        ("init=sac algo=ppo", "cannot start RL with PPO"),
        (
            "init=bc algo=flow data.path=old.hdf5",
            "RegressionHead, which cannot start imitation with a FlowHead",
        ),
        ("init=bc algo=bc data.path=old.hdf5 data.horizon=3", "data.horizon is 3, but init="),
        ("init=bc algo=bc data.path=old.hdf5 algo.net_arch=[8]", "is (32, 4) in init=, but (8, 4)"),
        ("init=sac normalizer=minmax", "which the policy keeps"),
        ("init=sac env.id=Pendulum-v1", "maps Box(2,) to Box(1,), but Pendulum-v1 needs Box(3,)"),
        ("init=sac env.id=[Left-v0,Right-v0]", "has no tasks"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused_with_both_sides(parents, overrides, cause):
    assert cause in parents.refused("train", *POINT, *overrides.split())


def test_data_outside_the_parents_normalizer_and_limits_widens_them(parents):
    with h5py.File(write_demonstrations(parents.cwd / "far.hdf5", episodes=5), "a") as file:
        for demo in file["data"].values():
            demo["obs/state"][:, 1], demo["actions"][0] = 30, 2
    job = ["env=none", "algo=bc", "data.path=far.hdf5", "init=bc", "steps=1", "run_dir=far"]
    said = parents.ok("train", *job).stdout
    assert "Widening the normalizer for state in dimensions [1]" in said
    preprocessor = load_policy(parents.cwd / "far").actor.preprocessor
    assert preprocessor.normalize_state({"state": torch.tensor([0.0, 30.0])}).abs().max() < 5
    assert "passes the old limits" in said
    assert load_policy(parents.cwd / "far").action_space.high == 2


def test_episodes_that_the_parent_was_trained_on_never_count_as_held_out(parents):
    job = ["train", "env=none", "algo=bc", "data.path=old.hdf5", "init=bc", "steps=1"]
    assert "was trained on all of these episodes" in parents.refused(*job)


def test_rl_from_success_alone_learns_what_the_imitation_policy_missed(parents):
    job = ["init=bc", "reward.signal=success", "data.path=new.hdf5", "residual.scale=2"]
    job += ["algo.net_arch=[32,32]", "algo.learning_starts=100", "steps=1000", "eval.every=500"]
    parents.ok("train", *RIGHT, *job, "run_dir=rl")
    first, *_, last = parents.jsonl("rl/evaluations.jsonl")
    assert first["success_final"] == 0 and last["success_final"] >= 0.9
    assert last["sim_steps"] == 2 * last["step"]

    parents.ok("eval", "checkpoint=rl", "episodes=10", "video.episodes=0", "run_dir=replay")
    assert parents.json("replay/result.json")["success_final"] >= 0.9
    parents.ok("export", "checkpoint=rl", "out=rl.onnx")
    history = np.stack([STATES - [0.1, 0], STATES], 1, dtype=np.float32)
    session = onnxruntime.InferenceSession(parents.cwd / "rl.onnx")
    chunks = session.run(["chunk"], {"observation": history})[0]
    np.testing.assert_allclose(chunks, load_policy(parents.cwd / "rl").chunks(history), atol=1e-4)

    parents.ok("train", *RIGHT, "init=rl", "steps=1", "run_dir=again")
    assert_acts_alike(parents.cwd / "rl", parents.cwd / "again")


def test_rl_from_imitation_resumes_exactly(parents, cli):
    job = [f"init={parents.cwd}/bc", "reward.signal=success", f"data.path={parents.cwd}/new.hdf5"]
    assert_resumes_exactly(cli, [*RIGHT, *TINY_SAC, *job], 53, 100)


def test_a_demonstration_in_chunks_is_what_the_agent_would_have_stored(parents):
    policy = load_policy(parents.cwd / "bc")
    base, steps = FrozenPolicy(policy.actor, policy.spec, 0.05), []

    class Taped(Point):
        def step(self, action):
            before, result = self._observe(), super().step(action)
            steps.append((before, action, result[1]))
            return result

    env = ResidualWrapper(Taped(), base, 0)
    shifts = np.float32(np.linspace(-1, 1, 10))[:, None]
    seen, rewards = [env.reset(seed=1)[0]], []
    for shift in shifts:
        obs, reward, *_ = env.step(shift)
        seen.append(obs)
        rewards.append(reward)
    states, actions, paid = map(np.array, zip(*steps, strict=True))
    final = {"state": env.unwrapped._observe()}
    episode = Episode({"action": actions}, {"state": states}, reward=paid, final_state=final)
    chunked, _ = in_chunks(episode, base, 0)
    np.testing.assert_allclose(
        [*chunked.state["state"], chunked.final_state["state"]], seen, atol=1e-4
    )
    np.testing.assert_allclose(chunked.reward, rewards, atol=1e-5)
    free = np.abs(actions).reshape(10, 2).max(1) < 1
    np.testing.assert_allclose(chunked.action["shift"][free], shifts[free], atol=1e-3)


def test_under_the_success_signal_the_envs_reward_has_no_part_in_learning(cli):
    job = [*POINT, *TINY_SAC, "reward.signal=success", "steps=100"]
    for scale in (1, -50):
        cli.ok("train", *job, f"+env.kwargs.scale={scale}", f"run_dir=run{scale}")
    assert_acts_alike(*(cli.cwd / f"run{scale}/checkpoints/last" for scale in (1, -50)))
    state = Checkpoint.open(cli.cwd / "run1/checkpoints/last").read("resume.pt")["agent"]["buffer"][
        1
    ]
    assert set(state["rewards"][1].ravel()) == {0, 1}
    assert cli.json("run1/result.json")["return_mean"] < 0  # scores stay the env's own


@pytest.mark.parametrize(
    ("flags", "paid"),
    [
        ({}, [19]),
        ({"successes": np.arange(20) > 17}, [18, 19]),
        ({"infos/success": np.arange(21) == 3}, [2]),
    ],
)
def test_a_demonstration_earns_at_its_successes_or_else_at_its_end(tmp_path, flags, paid):
    with h5py.File(write_demonstrations(tmp_path / "demos.hdf5", episodes=1), "a") as file:
        for name, values in flags.items():
            file[f"data/demo_0/{name}"] = values
    (episode,) = load_episodes(tmp_path / "demos.hdf5")
    assert (
        _rewarded(_with_successes([episode], True)[0], "success").reward.nonzero()[0].tolist()
        == paid
    )

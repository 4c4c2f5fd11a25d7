"""Frames, demonstrations, goals, tasks, video rewards and residuals are options that combine."""

import sys
from contextlib import ExitStack, contextmanager

import h5py
import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig

from fastwam import load_policy
from fastwam.commands.train import build_run
from fastwam.config.settings import TrainSettings, parse
from fastwam.rewards import load_reward
from fastwam.rewards.models import score_frames
from fastwam.runs.folder import RunFolder
from fastwam.runs.installation import CONF
from fastwam.training.request import read_request
from fastwam.training.setup import Setup
from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import (
    POINT,
    SEEN_POINT,
    TINY_BC,
    TINY_PIXELS,
    TINY_SAC,
    draw_point,
    write_demonstrations,
    write_video,
)

BOTH = [*POINT, "env.id=[Left-v0,Right-v0]"]


@pytest.fixture
def demos(cli):
    with h5py.File(write_demonstrations(cli.cwd / "demos.hdf5", episodes=3), "a") as file:
        for demo in file["data"].values():
            demo["obs/image"] = [draw_point(x) for x, _ in demo["obs/state"]]
    return f"data.path={cli.cwd}/demos.hdf5"


@pytest.fixture
def built(cli, monkeypatch):
    monkeypatch.setenv("FASTWAM_CACHE", str(cli.cwd / "cache"))
    monkeypatch.setattr(sys, "argv", ["train.py"])

    @contextmanager
    def built(*overrides):
        with initialize_config_dir(str(CONF), version_base="1.3"), ExitStack() as cleanup:
            HydraConfig.instance().set_config(compose("train", overrides, return_hydra_config=True))
            config = read_request(compose("train", overrides)).config
            settings = parse(TrainSettings, config)
            yield build_run(Setup(config, settings, RunFolder(cli.cwd), None, cleanup))

    return built


def test_demonstrations_with_frames_are_stacked_as_the_env_stacks_its_own(built, demos):
    looks = ["wrapper.arm_state.dims=1", "wrapper.camera.resolution=[32,32]", "normalizer=none"]
    looks += ["algo.state_estimator=false"]
    with built(*SEEN_POINT, *TINY_PIXELS, *looks, "algo.n_steps=1", demos) as run:
        for buffer in (run.agent.demonstrations, run.agent.learn(25).replay_buffer):
            samples = buffer.sample(40)
            obs = samples.observations
            bars = obs["image"].unflatten(1, (2, 3)).float().mean((2, 3)).argmax(-1)
            np.testing.assert_allclose(np.linspace(-1.5, 1.5, 32)[bars], obs["state"], atol=0.08)
            assert (samples.next_observations["state"][:, 0] == obs["state"][:, 1]).all()
        assert run.agent.demonstrations.size() == 60


@pytest.mark.parametrize("estimates", ["null", "false"])
def test_pixels_with_demonstrations_resume_exactly(cli, demos, estimates):
    job = [*SEEN_POINT, *TINY_PIXELS, demos, f"algo.state_estimator={estimates}"]
    assert_resumes_exactly(cli, job, 36, 44)


@pytest.mark.parametrize(
    ("override", "estimates"),
    [("seed=0", True), ("algo.dynamics_weight=1", False), ("env.success=false", False)],
)
def test_pixels_estimate_the_state_where_that_suits(built, override, estimates):
    with built(*SEEN_POINT, *TINY_PIXELS, override) as run:
        assert run.agent.policy.has_estimator == estimates
        assert list(run.policy().spec.inputs) == ["image"]


def test_the_estimator_takes_the_state_of_demonstrations_for_their_frames(cli, built):
    write_demonstrations(cli.cwd / "blind.hdf5", episodes=3)
    with built(*SEEN_POINT, *TINY_PIXELS, f"data.path={cli.cwd / 'blind.hdf5'}") as run:
        samples = run.agent.demonstrations.sample(50, run.agent.get_vec_normalize_env())
        for obs in (samples.observations, samples.next_observations):
            true, estimate = run.agent.policy.features(obs).chunk(2, 1)
            assert true.std() > 0.1 and (estimate == true).all()


def test_the_estimator_needs_demonstrations_with_the_whole_state(cli, demos):
    with h5py.File(cli.cwd / "demos.hdf5", "a") as file:
        for demo in file["data"].values():
            for group in (demo[name] for name in ("obs", "next_obs") if name in demo):
                group["state"] = group.pop("state")[:, :1]
    job = [*SEEN_POINT, *TINY_PIXELS, demos, "wrapper.arm_state.dims=1", "steps=36"]
    assert "algo.state_estimator=false" in cli.refused("train", *job)
    cli.ok("train", *job, "algo.state_estimator=false")


def test_pixels_with_several_tasks_resume_exactly(cli):
    assert_resumes_exactly(cli, [*BOTH, *TINY_PIXELS], 36, 44)
    assert load_policy(cli.cwd / "whole").spec.tasks == ("Left-v0", "Right-v0")


def test_pixels_with_goals_relabel_them(built):
    job = [*POINT, "env.id=GoalPoint-v0", *TINY_PIXELS, "algo.hindsight_share=1", "normalizer=none"]
    with built(*job) as run:
        agent = run.agent.learn(40)
        obs, buffer = agent._draw(1, 32).observations, agent.replay_buffer
    assert agent._n_updates == 5 and obs["image"].shape == (1, 32, 6, 16, 16)
    reached = buffer.next_observations["achieved_goal"][:40, 0].tolist()
    assert all(goal in reached for goal in obs["desired_goal"][0].tolist())


def test_each_task_is_rewarded_by_its_own_model(cli, built):
    for name, aim in (("left", -0.5), ("right", 0.5)):
        (cli.cwd / f"{name}_videos").mkdir()
        for start in (0.9, 1.0, 1.1):
            frames = [draw_point(x) for x in np.linspace(-start * aim * 2, aim, 12)]
            write_video(cli.cwd / f"{name}_videos/{start}.mp4", frames)
        fit = ["reward.size=32", "reward.batch_size=16", "reward.steps=30", f"out={name}"]
        cli.ok("reward", f"data.path={name}_videos", *fit)
    job = [*BOTH, *TINY_SAC, "algo.critic_arch=[16]", "reward.transfer=true"]
    assert "a model for each" in cli.refused("train", *job, "reward.path=left")
    job += [f"reward.path=[{cli.cwd}/left,{cli.cwd}/right]", "reward.frame_rate=null"]

    with built(*job, "algo.learning_starts=999") as run:
        buffer = run.agent.learn(128, run.callbacks).replay_buffer.storage
    assert run.agent.task_weights == [1, 1] and any(run.stateful["task_shares"].state_dict())
    after = {key: rows[:128, 0] for key, rows in buffer.next_observations.items()}
    frames, tasks = np.stack([draw_point(x) for x in after["state"][:, 0]]), after["task_code"]
    scores = [score_frames(load_reward(cli.cwd / name), frames) for name in ("left", "right")]
    assert tasks.any(0).all() and np.abs(scores[0] - scores[1]).mean() > 0.1
    np.testing.assert_allclose(buffer.rewards[:128, 0], (tasks.T * scores).sum(0), atol=0.01)

    refit = ["reward.refit.every=30", "reward.refit.steps=2", "reward.refit.batch_size=8"]
    assert_resumes_exactly(cli, [*job, *refit], 76, 130)


def test_a_residual_starts_from_a_camera_policy(cli, demos):
    imitation = ["algo=bc", *TINY_BC, "algo.frames=true", "algo.image_size=24", "steps=20"]
    camera = "wrapper.camera.resolution=[32,32]"
    cli.ok("train", *SEEN_POINT, *imitation, camera, demos, "run_dir=bc")
    assert_resumes_exactly(cli, [*SEEN_POINT, *TINY_SAC, "init=bc", demos], 40, 60)
    first, parent = cli.jsonl("whole/evaluations.jsonl")[0], cli.json("bc/result.json")
    assert first["return_mean"] == pytest.approx(parent["return_mean"], abs=1e-4)
    cli.ok("eval", "checkpoint=whole/checkpoints/last", "episodes=1", "video.episodes=0")

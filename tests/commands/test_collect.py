import h5py
import numpy as np
import pytest

import fastwam
from fastwam.data import load_episodes
from fastwam.envs import ActionRepeat, MetaWorldEnv

ONE_STEP = "wrapper.time_limit.max_path_length=2"


def test_an_experts_episodes_replay_from_their_seeds(cli):
    # This task's expert writes into the observation that it is given.
    task = "door-open-v3"
    scaled = [
        "env.wrappers=[time_limit,action_repeat,reward_scale]",
        "wrapper.reward_scale.scale=9",
    ]
    command = cli.ok("collect", f"env.task={task}", *scaled, "episodes=2", "out=demos.hdf5")
    assert f"Success rate on {task}, any step: 100% (2 of 2 episodes)" in command.stdout
    episodes = load_episodes(cli.cwd / "demos.hdf5")
    assert episodes.env["env"]["task"] == task
    assert list(episodes.env["wrapper"]) == ["time_limit", "action_repeat", "reward_scale"]
    with h5py.File(cli.cwd / "demos.hdf5") as file:
        seeds = [int(demo.attrs["seed"]) for demo in file["data"].values()]
        assert file["data"].attrs["total"] == 200
        assert np.flatnonzero(file["data/demo_0/dones"]).tolist() == [99]
    assert len(set(seeds)) == 2
    assert max(seeds) < 2**30  # where evaluation's begin

    episode, env = episodes[1], ActionRepeat(MetaWorldEnv(task), 2)
    first, _ = env.reset(seed=seeds[1])
    observations, rewards, _, _, infos = zip(*map(env.step, episode.action["action"]), strict=True)
    np.testing.assert_array_equal(episode.state["state"], [first, *observations[:-1]])
    np.testing.assert_array_equal(episode.final_state["state"], observations[-1])
    np.testing.assert_allclose(episode.reward, rewards, rtol=1e-6)
    assert any(info["is_success"] for info in infos)
    assert np.abs(episode.action["action"]).max() == 1
    assert (episode.terminated, len(episode.frames)) == (False, 0)


def test_frames_show_what_the_action_was_taken_in(cli, opengl):
    short = ["wrapper.time_limit.max_path_length=6", "episodes=1", "keep_failures=true"]
    cli.ok("collect", *short, "frames=true", "wrapper.camera.resolution=[48,32]", "run_dir=run")
    episodes = load_episodes(cli.cwd / "run/demos.hdf5")
    assert episodes.env["env"]["wrappers"] == ["time_limit", "action_repeat", "camera"]
    assert episodes[0].frames["image"].shape == (3, 32, 48, 3)
    assert cli.json("run/result.json")["success_any"] == 0

    env = fastwam.envs.CameraObservation(MetaWorldEnv("window-open-v3"), (48, 32))
    with h5py.File(cli.cwd / "run/demos.hdf5") as file:
        first, _ = env.reset(seed=int(file["data/demo_0"].attrs["seed"]))
    env.close()
    np.testing.assert_array_equal(episodes[0].frames["image"][0], first["image"])


def test_it_gives_up_on_a_policy_that_always_fails(cli):
    message = cli.refused("collect", ONE_STEP, "max_failures=3", "out=out/demos.hdf5")
    assert "Gave up after 3 failures in a row: 0 of 3" in message
    assert not list(cli.cwd.glob("**/*.hdf5")) + list(cli.cwd.glob("**/.*partial"))


def test_a_file_is_replaced_only_on_request(cli):
    (cli.cwd / "demos.hdf5").write_text("mine")
    args = ["collect", ONE_STEP, "episodes=1", "keep_failures=true", "out=demos.hdf5"]
    assert "overwrite=true" in cli.refused(*args)
    assert (cli.cwd / "demos.hdf5").read_text() == "mine"
    cli.ok(*args, "overwrite=true")
    assert len(load_episodes(cli.cwd / "demos.hdf5")) == 1


def test_an_env_without_an_expert_needs_a_checkpoint(cli):
    assert "Pendulum-v1 has no scripted expert" in cli.refused("collect", "env=gym")


@pytest.mark.parametrize(("algo", "env_id"), [("sb3_sac", "Pendulum-v1"), ("dqn", "CartPole-v1")])
def test_a_checkpoint_is_recorded_on_its_own_env(cli, algo, env_id):
    quick = ["steps=10", "eval.every=0", "video.episodes=0"]
    cli.ok("train", "env=gym", f"env.id={env_id}", f"algo={algo}", *quick, "run_dir=run")
    command = cli.ok("collect", "checkpoint=run", "episodes=1", "out=demos.hdf5")
    assert "no success signal" in command.stdout
    (episode,) = load_episodes(cli.cwd / "demos.hdf5")
    expected, _ = fastwam.load_policy(cli.cwd / "run").predict(episode.state["state"])
    np.testing.assert_allclose(episode.action["action"].ravel(), expected.ravel(), atol=1e-5)
    assert episode.terminated == (env_id == "CartPole-v1")
    assert "needs Box(2,)" in cli.refused("collect", "checkpoint=run", "env.id=MountainCar-v0")

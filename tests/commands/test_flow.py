"""What `algo=flow` brought to imitation: history, angles, a choice of parts, and Push-T."""

import shutil

import numpy as np
import pytest
import torch
import yaml
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

import fastwam
from fastwam.data import load_episodes
from fastwam.envs import CameraObservation, PushTEnv
from fastwam.imitation import Head
from fastwam.nn.resnet import read_weights
from tests.data.layouts import write_lerobot
from tests.toy import POINT, TINY_BC, write_demonstrations

NO_ENV = ["train", "env=none", "data.path=data", "run_dir=run", "algo.batch_size=64"]
ONE_STEP = ["data.horizon=1", "algo.execute=1"]
TINY_FLOW = ["algo=flow", "algo.head.width=48", "algo.warmup_steps=10", "algo.learning_rate=5e-3"]


class SquaredHead(Head):
    def __init__(self, features, horizon, action_size):
        super().__init__(features, horizon, action_size)
        self.layers = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, horizon * action_size))

    def loss(self, features, chunks):
        assert self.training
        return (self.generate(features, True) - chunks).square().mean()

    def generate(self, features, deterministic):
        return self.layers(features).unflatten(-1, self.shape)


class MeanColour(nn.Module):
    def forward(self, frames):
        return frames.float().mean((1, 2)) / 255


@pytest.mark.parametrize("algo", [TINY_FLOW, ["algo=bc_tokens", "algo.net_arch=[16]"]], ids=str)
def test_where_demonstrations_go_two_ways_a_policy_commits_to_one_and_scores_better(cli, algo):
    """Averaging has a mean absolute error of 1, and so has sampling. Their CRPS is 1 and 0.5."""
    levels = np.array([1.0, -1.0] * 5) + np.arange(10) / 1000  # copies would be held out together
    ways = [{"state": np.zeros((20, 1)), "action": np.full((20, 2), way)} for way in levels]
    write_lerobot(cli.cwd / "data", ways)
    cli.ok(*NO_ENV, *algo, "data.horizon=4", "data.history=1", "steps=400")
    policy = fastwam.load_policy(cli.cwd / "run")
    chosen = policy.chunks([0])
    assert abs(chosen.mean()) == pytest.approx(1, abs=0.1)
    np.testing.assert_array_equal(chosen, fastwam.load_policy(cli.cwd / "run").chunks([0]))
    samples = policy.chunks(np.zeros((200, 1)), deterministic=False).mean((1, 2))
    assert 0.3 < np.mean(samples > 0.8) < 0.7 < np.mean(np.abs(samples) > 0.8)
    error = cli.json("run/result.json")["metrics"]["action_error"]
    assert error["mean"] == pytest.approx(1, abs=0.1)
    assert 0.35 < error["crps"] < 0.65
    assert error["nearest"] < 0.2
    best = cli.json("run/checkpoints/best/checkpoint.json")
    assert best["rank"][-1] == -error["nearest"]


def test_a_history_shows_the_speed_of_an_angle_even_where_it_wraps(cli):
    rng, episodes = np.random.default_rng(0), []
    for speed in rng.choice([-0.2, 0.2], 20):
        angles = (rng.uniform(0, 6) + speed * np.arange(40)) % (2 * np.pi)
        episodes.append({"state": angles[:, None], "action": np.full((40, 1), speed)})
    write_lerobot(cli.cwd / "data", episodes)
    cli.ok(*NO_ENV, "algo=bc", *ONE_STEP, "data.history=2", "data.angles=[0]", "steps=200")
    policy = fastwam.load_policy(cli.cwd / "run")
    for angles, speed in (([6.18, 0.1], 0.2), ([0.1, 6.18], -0.2), ([-0.1, 0.1], 0.2)):
        _, state = policy.predict([angles[0]])
        action, _ = policy.predict([angles[1]], state)
        assert action == pytest.approx(speed, abs=0.03)
        assert policy.chunks(np.c_[angles])[0] == action


def test_history_and_the_previous_action_work_with_a_simulator_and_a_delay_costs(cli):
    write_demonstrations(cli.cwd / "data")
    job = [*POINT, *TINY_FLOW, *TINY_BC, "data.history=3", "data.previous_action=true"]
    cli.ok("train", *job, "data.path=data", "steps=500", "run_dir=run")
    for delay in (0, 6):
        options = [f"delay={delay}", "episodes=10", "video.episodes=0", f"run_dir={delay}"]
        cli.ok("eval", "checkpoint=run", *options)
    prompt, late = (cli.json(f"{delay}/result.json") for delay in (0, 6))
    assert prompt["success_final"] >= 0.9
    assert late["return_mean"] < prompt["return_mean"] - 0.5
    cli.ok("eval", "checkpoint=run", "execute=4", "episodes=10", "video.episodes=0", "run_dir=all")
    assert cli.json("all/result.json")["return_mean"] != prompt["return_mean"]
    assert -0.05 < prompt["reward_max_mean"] <= 0


def test_a_user_adds_a_head_and_an_encoder_with_a_class_each(cli):
    write_demonstrations(cli.cwd / "data", episodes=5, frames=True)
    (cli.cwd / "mine/encoder").mkdir(parents=True)
    own = "tests.commands.test_flow"
    (cli.cwd / "mine/encoder/mean.yaml").write_text(
        f"# @package algo.encoder\n_target_: {own}.MeanColour"
    )
    parts = ["encoder=mean", "head=regression", f"algo.head._target_={own}.SquaredHead"]
    cli.ok(*NO_ENV, "algo=flow", "algo.frames=true", *parts, "steps=3", "--config-dir=mine")
    with pytest.raises(ValueError, match="MeanColour"):
        fastwam.load_policy(cli.cwd / "run")
    policy = fastwam.load_policy(cli.cwd / "run", trust=True)
    obs = {"state": [0.5, 7], "front_image": np.zeros((9, 9, 3), np.uint8)}
    assert policy.predict(obs)[0] == policy.predict(obs)[0]
    assert isinstance(policy.actor.network.head, SquaredHead)


def test_a_checkpoint_holds_its_pretrained_resnet(cli, resnet18):
    write_demonstrations(cli.cwd / "data", episodes=2, frames=True)
    cli.ok(
        *NO_ENV, *TINY_FLOW, "algo.frames=true", "algo.image_size=32", "encoder=resnet18", "steps=2"
    )
    (encoder,) = fastwam.load_policy(cli.cwd / "run").actor.network.encoders
    assert torch.equal(encoder.resnet.conv1.weight, read_weights(resnet18)["conv1.weight"])


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("algo.head=flow", "Did you mean head=flow?"),
        ("algo.head._target_=nowhere.Head", "nowhere.Head cannot be imported"),
        ("algo.head.steps=0", "head.steps must be a whole number"),
        ("algo.image_size=[64,48,3]", "[width, height]"),
        ("data.angles=[2]", "the state has 2 values"),
        ("data.by_task=true", "names no task"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, overrides, cause):
    write_demonstrations(cli.cwd / "data", episodes=2)
    assert cause in cli.refused(*NO_ENV, "algo=flow", overrides)


def test_flow_trains_for_as_long_as_its_data_is_worth(cli):
    def config(episodes, *overrides):
        data, run = write_demonstrations(cli.cwd / f"{episodes}.hdf5", episodes), cli.cwd / "run"
        stop = f"+callbacks.stop._target_={__name__}.Stop"
        shutil.rmtree(run, ignore_errors=True)
        job = ["env=none", f"data.path={data}", "eval.every=0", f"run_dir={run}", *overrides]
        cli.ok("train", *TINY_FLOW, stop, *job)
        return yaml.safe_load((run / "config.yaml").read_text())

    assert config(250)["steps"] == 1.2 * 250 * 20
    assert config(5)["steps"] == 2000
    assert config(5, "steps=7")["steps"] == 7
    said = cli.refused("train", "env=none", "algo=flow", "data.path=nowhere")
    assert said == f"Error: {cli.cwd}/nowhere is missing.\n"


class Stop(BaseCallback):
    def _on_step(self):
        return False


def test_push_t_is_drawn_as_its_demonstrations_were(sample_data):
    episode = load_episodes(sample_data / "pusht/pusht_cchi_v7_replay.zarr")[3]
    env = CameraObservation(PushTEnv(), (96, 96), key="img")
    state = episode.state["state"][0].astype(float)
    for _ in range(2):  # a reset turns the T about its centre of mass, which moves its origin
        obs, _ = env.reset(options={"reset_to_state": state})
        state += episode.state["state"][0] - obs["state"]
    obs, *_ = env.step(obs["state"][:2])
    assert np.abs(obs["img"].astype(int) - episode.frames["img"][0]).mean() < 0.2


def test_push_t_from_frames_hides_the_ts_pose(cli, sample_data):
    data = f"data.path={sample_data / 'pusht/pusht_cchi_v7_replay.zarr'}"
    job = ["env=pusht", *TINY_FLOW, data, "data.episodes=2", "algo.frames=true", "steps=2"]
    done = cli.ok("train", *job, "eval.episodes=1", "eval.max_steps=5", "run_dir=run")
    assert done.stdout.startswith("Decoding 279 frames")
    assert (cli.cwd / "run/videos/episode_000.mp4").exists()
    policy, frame = fastwam.load_policy(cli.cwd / "run"), np.zeros((96, 96, 3), np.uint8)
    here, there = ({"state": [200, 200, x, x, 1], "img": frame} for x in (150, 300))
    np.testing.assert_array_equal(policy.predict(here)[0], policy.predict(there)[0])

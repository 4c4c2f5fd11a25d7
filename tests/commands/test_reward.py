import shutil
import signal
from contextlib import closing
from unittest.mock import patch

import h5py
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download

from fastwam.agents.buffers import AFTER
from fastwam.envs import MetaWorldEnv
from fastwam.rewards import RewardCamera, load_reward
from fastwam.runs.checkpoint import Checkpoint
from tests.commands.test_resume import fault, history
from tests.commands.test_tasks import assert_resumes_exactly
from tests.commands.test_train import events, weights
from tests.toy import (
    SEEN_POINT,
    TINY_SAC,
    TINY_STOCK,
    draw_point,
    point_clips,
    write_demonstrations,
    write_video,
)

SMALL = ["reward.size=32", "reward.batch_size=32"]
REFIT = ["reward.refit.every=60", "reward.refit.steps=3", "reward.refit.batch_size=8"]
QUICK = [*SEEN_POINT, *TINY_SAC, *REFIT, "reward.path=model", "steps=200", "eval.every=100"]


@pytest.fixture(scope="module")
def cli(module_cli):
    """With a folder of videos, and the default model of them."""
    (module_cli.cwd / "my vidéos").mkdir()
    for index, clip in enumerate(point_clips(6)):
        write_video(module_cli.cwd / f"my vidéos/{index}.mp4", clip)
    fitted = module_cli.ok("reward", "data.path=my vidéos", *SMALL, "reward.steps=100", "out=model")
    assert "Warning" not in fitted.stdout
    return module_cli


def test_an_agent_learns_from_videos_alone(cli):
    report = cli.json("model/report.json")
    assert report["held_out"] == 1 and report["rank_correlation"] > 0.8
    assert (cli.cwd / "model/progress.png").stat().st_size > 10_000

    overrides = ["steps=1200", "reward.refit.every=300", "eval.every=600", "eval.episodes=20"]
    overrides += ["reward.refit.own_weight_steps=600"]
    done = cli.ok("train", *QUICK, *overrides, "eval.stop_at=0", "run_dir=learned")
    assert "Warning" not in done.stdout
    result = cli.json("learned/result.json")
    assert result["steps"] == 1200 and result["return_mean"] > -5  # standing still earns -10
    assert not (cli.cwd / "learned/checkpoints/best").exists()
    board = events(cli.cwd / "learned")
    assert board.Scalars("rollout/env_reward")[-1].value < 0
    assert board.Scalars("rollout/learned_reward")[-1].value > 0.2
    assert {"rollout/success_rate", "train/reward_loss"} <= set(board.Tags()["scalars"])
    own_weights = [scalar.value for scalar in board.Scalars("train/own_weight")]
    assert own_weights[:3] == pytest.approx([0.5, 0.5, 0.5 * 600 / 900], abs=0.01)
    cli.ok("eval", "checkpoint=learned", "episodes=2", "video.episodes=0")


def test_the_envs_reward_and_success_change_no_weight_and_resuming_changes_nothing(cli):
    common = [*QUICK, "n_envs=2", "eval.stop_at=0.5", "eval.confirm_episodes=0"]
    cli.ok("train", *common, "run_dir=plain")
    with patch.dict(cli.environ, FASTWAM_CORES="1"):  # nor does refitting in the foreground
        cli.ok("train", *common, "+env.kwargs.scrambled=true", "run_dir=scrambled")
    stopped = cli.start("train", *common, *fault("SIGTERM", 69, "sent"), "run_dir=resumed")
    assert stopped.wait().code == 128 + signal.SIGTERM
    cli.ok("train", "resume=resumed")

    def learned(run):
        state = torch.load(cli.cwd / run / "checkpoints/last/resume.pt")
        return weights(cli.cwd / run), state["reward_model"]

    for run in ("scrambled", "resumed"):
        torch.testing.assert_close(learned(run), learned("plain"), rtol=0, atol=0)
    assert history(cli, "resumed") == history(cli, "plain") != history(cli, "scrambled")
    fitted = load_reward(cli.cwd / "model").state_dict()
    assert any((fitted[name] != weight).any() for name, weight in learned("plain")[1].items())


def test_success_and_scored_demonstrations_add_to_the_learned_reward_and_resume_exactly(cli):
    with h5py.File(write_demonstrations(cli.cwd / "filmed.hdf5", episodes=3), "a") as file:
        for demo in file["data"].values():
            demo["obs/image"] = np.stack([draw_point(x) for x, _ in demo["obs/state"]])
    job = [*QUICK, "reward.signal=success", "data.path=filmed.hdf5"]
    assert_resumes_exactly(cli, [*job, "reward.refit.own_weight_steps=10"], 130, 200)
    assert {x.value for x in events(cli.cwd / "whole").Scalars("train/own_weight")} == {0.5}
    assert (cli.cwd / "whole/checkpoints/best").exists()
    state = Checkpoint.open(cli.cwd / "whole/checkpoints/last").read("resume.pt")
    stored = state["agent"]["buffer"][1]
    ((_, (_, observations)),) = stored["parts"][1]
    is_success = np.abs(observations[:, :, AFTER, 0]) < 0.2
    learned = stored["rewards"][1] - is_success
    assert is_success.any() and 0 < learned.min() < learned.max() < 1

    write_demonstrations(cli.cwd / "blind.hdf5", episodes=3)
    assert "has no frames" in cli.refused("train", *QUICK, "data.path=blind.hdf5")


def test_with_refitting_off_the_model_stays_as_it_was_fitted(cli):
    frozen = [override for override in QUICK if not override.startswith("reward.refit.every")]
    cli.ok("train", *frozen, "reward.refit.every=0", "run_dir=frozen")
    stored = torch.load(cli.cwd / "frozen/checkpoints/last/resume.pt")["reward_model"]
    fitted = load_reward(cli.cwd / "model").state_dict()
    torch.testing.assert_close(stored, fitted, rtol=0, atol=0)


def test_ppo_gets_its_rewards_from_the_wrapper_alone(cli):
    ppo = [*SEEN_POINT, "algo=ppo", *TINY_STOCK, "algo.n_steps=32", "steps=64", "reward.path=model"]
    assert "or set reward.refit.every=0" in cli.refused("train", *ppo)
    ppo.append("reward.refit.every=0")
    cli.ok("train", *ppo, "run_dir=ppo")
    cli.ok("train", *ppo, "+env.kwargs.scrambled=true", "run_dir=ppo_scrambled")
    runs = [weights(cli.cwd / run) for run in ("ppo", "ppo_scrambled")]
    torch.testing.assert_close(*runs, rtol=0, atol=0)


def test_another_camera_or_task_is_refused(cli, opengl):
    short = ["wrapper.time_limit.max_path_length=8"]
    cli.ok("collect", *short, "episodes=3", "keep_failures=true", "frames=true", "out=demos.hdf5")
    fit = ["reward", "data.path=demos.hdf5", "reward=tcc", "reward.steps=2", "out=tcc"]
    assert "marks every episode as failed" in cli.refused(*fit)
    cli.ok(*fit, "data.allow=[failures]")
    assert cli.json("tcc/reward.json")["camera"] == "closeup"
    train = ["train", *short, "reward.path=tcc", "normalizer=none", "steps=4", "video.episodes=0"]
    assert "Warning" not in cli.ok(*train, "eval.every=0").stdout
    assert "camera closeup, but this run has corner2" in cli.refused(*train, "env.camera=corner2")
    assert "Set env.task=window-open-v3" in cli.refused(*train, "env.task=window-close-v3")


def test_a_reward_takes_both_views_that_collect_records(cli, opengl):
    short = ["wrapper.time_limit.max_path_length=16"]
    data = ["data.path=two.hdf5", "data.allow=[failures]"]
    cli.ok("collect", *short, "episodes=3", "keep_failures=true", "frames=true", "out=two.hdf5")
    fit = ["reward", *data, "reward.steps=2"]
    cli.ok(*fit, "out=two")
    spec = cli.json("two/reward.json")
    assert (spec["further_cameras"], spec["size"]) == (["gripperPOV"], 32)
    with closing(MetaWorldEnv("window-open-v3")) as env:
        env = RewardCamera(env, (32, 32), None, spec["resolution"], further_cameras=["gripperPOV"])
        env.reset(seed=0)
        with np.load(cli.cwd / "two/videos.npz") as videos:
            starts = np.stack([clip[0] for clip in videos.values()]).astype(int)
        assert np.abs(starts - env.frame()).mean((1, 2, 3)).min() < 8

    job = [*short, *data, *TINY_SAC, *REFIT, "reward.path=two", "reward.signal=success"]
    cli.ok("train", *job, "steps=130", "eval.every=0", "video.episodes=0", "run_dir=both")
    stored = Checkpoint.open(cli.cwd / "both").read("resume.pt")["reward_model"]
    fitted = load_reward(cli.cwd / "two").state_dict()
    assert all((fitted[name] != weight).any() for name, weight in stored.items())

    cli.ok(*fit, "reward.camera=image", "out=one")
    assert [cli.json("one/reward.json")[key] for key in ("further_cameras", "size")] == [[], 64]
    assert "image first" in cli.refused(*fit, "reward.camera=[gripperPOV_image,image]")
    assert "gripperPOV_image" in cli.refused(*fit, "reward.camera=[image,griperPOV_image]")


def test_several_cameras_of_other_data_must_be_named_and_of_one_shape(cli):
    with h5py.File(write_demonstrations(cli.cwd / "three.hdf5", episodes=3), "a") as file:
        for demo in file["data"].values():
            frames = np.stack([draw_point(x) for x, _ in demo["obs/state"]])
            demo["obs/a"], demo["obs/b"], demo["obs/wide"] = frames, frames[:, ::-1], frames[:, :16]
    fit = ["reward", "data.path=three.hdf5", "reward.steps=2"]
    assert "a, b, wide" in cli.refused(*fit)
    assert "a and wide differ in shape" in cli.refused(*fit, "reward.camera=[a,wide]")
    cli.ok(*fit, "reward.camera=[a,b]", "out=ab")
    assert "no camera b" in cli.refused("train", *QUICK, "reward.path=ab")


def test_another_scene_is_refused_unless_that_is_meant(cli):
    job = ["train", *QUICK, "env.id=Pendulum-v1", "steps=4", "eval.every=0"]
    assert "looks unlike" in cli.refused(*job)
    cli.ok(*job, "reward.transfer=true")


def test_steps_share_a_frame_at_the_rewards_frame_rate(cli):
    """Pendulum takes 20 steps a second, so at 5 frames a second four of them share one."""
    job = ["env.id=Pendulum-v1", "reward.transfer=true", "reward.frame_rate=5", "steps=32"]
    cli.ok("train", *QUICK, *job, "eval.every=0", "run_dir=slow")
    frames = Checkpoint.open(cli.cwd / "slow").read("resume.pt")["reward_buffer"]["frames"][:, 0]
    assert [step for step in range(1, 32) if frames[step] != frames[step - 1]] == [*range(4, 32, 4)]


def test_a_pretrained_encoder_from_a_folder_stays_inside_the_model(cli, resnet18):
    (cli.cwd / "resnet").mkdir()
    shutil.copy(hf_hub_download(resnet18, "model.safetensors"), cli.cwd / "resnet")
    options = ["reward=classifier", "reward.encoder=resnet", "reward.steps=15", "out=pretrained"]
    cli.ok("reward", "data.path=my vidéos", *SMALL, *options)
    shutil.rmtree(cli.cwd / "resnet")
    assert cli.json("pretrained/report.json")["rising"] == 1
    assert load_reward(cli.cwd / "pretrained")(torch.zeros(2, 3, 32, 32)).shape == (2,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["reward", "data.path=my vidéos", "out=model"], "out=model is not empty"),
        (["reward", "data.path=my vidéos", "data.episodes=2"], "3 videos or more, not 2"),
        (["reward", "data.path=my vidéos", "reward.camera=[a,b]"], "has one camera's view"),
        (["reward", "data.path=my vidéos", "reward.camera=[a,a]"], "different ones"),
        (["reward", "data.path=my vidéos/0.mp4"], "not a folder of videos"),
        (["train", *QUICK, "env.wrappers=[terminate_on_success]"], "uses the env's own reward"),
        (["train", *QUICK, "schedule@algo.learning_rate=adaptive"], "follows the env's own"),
    ],
)
def test_a_mistake_is_refused(cli, arguments, cause):
    assert cause in cli.refused(*arguments)

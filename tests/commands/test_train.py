import io
import itertools
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from stable_baselines3 import SAC
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.installation import CONF
from fastwam.runs.seeds import Stream, derive_seed, training_episode_seed
from tests.toy import POINT, TINY_SAC, TINY_STOCK

METAWORLD = [
    *TINY_SAC,
    "steps=150",
    "eval.every=100",
    "eval.episodes=1",
    "normalizer.probe_steps=50",
]


def events(run):
    return EventAccumulator(str(run / "tensorboard"), size_guidance={"scalars": 0}).Reload()


def weights(run):
    return torch.load(run / "checkpoints/last/weights.pt")


def buffer(run):
    _, attributes = Checkpoint.open(run / "checkpoints/last").read("resume.pt")["agent"]["buffer"]
    return {name: content for name, (_, content) in attributes.items()}


def test_the_main_job_leaves_a_whole_run_folder(cli, opengl):
    done = cli.ok("train", "env=metaworld", "algo=sac", *METAWORLD, "video.resolution=[96,64]")
    (run,) = (cli.cwd / "outputs").iterdir()

    evaluations, result = cli.jsonl(run / "evaluations.jsonl"), cli.json(run / "result.json")
    assert [(line["step"], line["sim_steps"]) for line in evaluations] == [(100, 200), (150, 300)]
    assert set(evaluations[-1]) == {
        *("step", "sim_steps", "train_seconds"),
        *("return_mean", "reward_max_mean", "success_any", "success_final", "metrics"),
    }
    assert {"status": "finished", "steps": 150, **evaluations[-1]}.items() <= result.items()
    assert yaml.safe_load((run / "config.yaml").read_text())["env"]["task"] == "window-open-v3"
    assert cli.json(run / "provenance.json")["packages"]["torch"] == torch.__version__
    assert "FastSAC on window-open-v3" in (run / "train.log").read_text().splitlines()[0]
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["best", "last"]

    relative = run.relative_to(cli.cwd)
    assert f"{relative}/videos/episode_000.mp4" in done.stdout
    assert f"fastwam eval checkpoint={relative}" in done.stdout
    assert "\x1b" not in done.stdout
    assert "frame size" not in done.stdout + done.stderr

    board = events(run)
    assert {"eval/success_final", "train/critic_loss"} <= set(board.Tags()["scalars"])
    assert b"algo.gamma" in board.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert Image.open(io.BytesIO(board.Images("eval/video")[0].encoded_image_string)).n_frames > 10


def test_a_seed_decides_the_weights_whatever_the_evaluation_and_the_cache_do(cli):
    options = {"a": ["seed=1"], "b": ["seed=1", "eval.every=0"], "c": ["seed=2", "eval.every=0"]}
    logs = {
        name: cli.ok("train", *METAWORLD, "video.episodes=0", *more, f"run_dir={name}").stdout
        for name, more in options.items()
    }
    a, b, c = (weights(cli.cwd / name) for name in options)
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert not torch.equal(a["actor.weight0"], c["actor.weight0"])
    assert ["cache hit" in log for log in logs.values()] == [False, True, True]


def test_sb3_sac_is_the_stock_agent_that_a_plain_script_trains(cli):
    """The benchmarks compare with it, so nothing that we put around it may hold it back."""

    class Seeded(gym.Wrapper):
        episodes = itertools.count()

        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=training_episode_seed(agent_seed, next(self.episodes)))

    agent_seed, hopper = derive_seed(0, Stream.AGENT), ["env=gym", "env.id=Hopper-v5"]
    short = ["steps=150", "eval.every=120", "eval.episodes=1", "video.episodes=0"]
    cli.ok("train", *hopper, "algo=sb3_sac", "normalizer=none", *short, "run_dir=run")
    plain = SAC("MlpPolicy", Seeded(gym.make("Hopper-v5")), seed=agent_seed, device="cpu").learn(
        150
    )
    torch.testing.assert_close(weights(cli.cwd / "run"), plain.policy.state_dict(), rtol=0, atol=0)


def test_a_run_without_opengl_finishes_and_names_the_package(cli, tmp_path):
    overrides = [*METAWORLD, "eval.every=0", f"run_dir={tmp_path / 'run'}"]
    done = subprocess.run(
        [sys.executable, CONF.parent / "train.py", *overrides],
        env={**os.environ, **cli.environ, "MUJOCO_GL": "disable"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "libegl1" in done.stdout
    assert "eval.py checkpoint=" in done.stdout
    assert cli.json(tmp_path / "run/result.json")["status"] == "finished"


def test_the_runs_envs_are_closed_and_freed_before_it_is_filmed(cli):
    job = [*POINT, *TINY_SAC, "env.id=LonePoint-v0", "steps=60", "n_envs=2", "video.episodes=1"]
    done = cli.ok("train", *job, "run_dir=run")
    assert "run/videos/episode_000.mp4" in done.stdout


OFF_POLICY = ["steps=1200", "algo.learning_starts=200", "algo.batch_size=64"]
STOCK = ["algo.policy_kwargs.net_arch=[32,32]", "algo.learning_rate=3e-3", "algo.gamma=0.9"]
LEARNERS = {
    "sac": [*OFF_POLICY, "algo.net_arch=[32,32]", "n_envs=2"],
    "sac_classic": [*OFF_POLICY, "algo.net_arch=[32,32]", *STOCK[1:], "algo.ent_coef=auto_0.1"],
    "sb3_sac": [*OFF_POLICY, *STOCK, "algo.ent_coef=auto_0.1"],
    "td3": [*OFF_POLICY, *STOCK],
    "ddpg": [*OFF_POLICY, *STOCK],
    "ppo": ["steps=2048", "algo.n_steps=128", "n_envs=2", *STOCK],
    "dqn": [*OFF_POLICY, *STOCK, "+env.kwargs.discrete=true"],
}


@pytest.mark.parametrize("algo", LEARNERS)
def test_each_algorithm_learns(cli, algo):
    cli.ok("train", *POINT, f"algo={algo}", *LEARNERS[algo], "eval.episodes=20", "run_dir=run")
    result = cli.json("run/result.json")
    assert result["return_mean"] > -4
    assert result["success_final"] >= 0.9


def test_envs_in_subprocesses_train_as_they_do_in_process_with_an_update_per_step(cli):
    for name in ("true", "false"):
        overrides = [
            "env.id=tests.toy:Point-v0",
            "n_envs=2",
            f"subprocess={name}",
            "steps=100",
            "eval.every=50",
            "algo.update_burst=1",
        ]
        cli.ok("train", *POINT, *TINY_SAC, *overrides, f"run_dir=in_{name}")
    assert [line["step"] for line in cli.jsonl("in_true/evaluations.jsonl")] == [50, 100]
    torch.testing.assert_close(
        *(weights(cli.cwd / f"in_{n}") for n in ("true", "false")), rtol=0, atol=0
    )
    state = torch.load(cli.cwd / "in_true/checkpoints/last/resume.pt")
    assert state["agent"]["model"][1]["_n_updates"] == ("value", 100 - 30)


def test_the_adaptive_experiment_plots_its_metric_and_its_changing_value(cli):
    overrides = [*TINY_STOCK, "steps=300", "eval.every=100", "eval.episodes=1", "video.episodes=0"]
    cli.ok("train", "experiment=adaptive_noise", *overrides, "run_dir=run")
    board = events(cli.cwd / "run")
    assert all(point.value < -800 for point in board.Scalars("eval/return_mean"))
    values = [point.value for point in board.Scalars("schedule/noise.std")]
    assert [value for value, _ in itertools.groupby(values)] == pytest.approx([0.28, 0.392, 0.5488])


def test_a_linear_schedule_starts_at_the_settings_own_value(cli):
    schedules = ["schedule@algo.learning_rate=linear", "schedule@wrapper.reward_scale.scale=linear"]
    overrides = ["algo=td3", *TINY_STOCK, "algo.learning_starts=10", "env.wrappers=[reward_scale]"]
    cli.ok("train", *POINT, *schedules, *overrides, "steps=200", "eval.every=0", "run_dir=run")
    rates = events(cli.cwd / "run").Scalars("train/learning_rate")
    assert [p.value for p in rates] == pytest.approx(
        [1e-3 * (1 - p.step / 200) for p in rates], abs=1e-5
    )
    rows = buffer(cli.cwd / "run")
    earned = rows["rewards"][:, 0] / -abs(rows["next_observations"][:, 0, 0])
    np.testing.assert_allclose(earned, 1 - np.arange(200) / 200, atol=1e-3)


def test_a_solved_run_stops_by_itself_and_can_be_extended(cli):
    overrides = ["eval.every=50", "eval.stop_at=0", *TINY_SAC]
    assert "Solved after 50" in cli.ok("train", *POINT, *overrides, "run_dir=run").stdout
    cli.ok("train", "resume=run", "steps=70", "eval.stop_at=null")
    assert buffer(cli.cwd / "run")["pos"] == 70


def test_dict_observations_with_an_image_train_and_replay(cli):
    overrides = ["env.id=TwoKeys-v0", "algo=td3", *TINY_STOCK, "algo.buffer_size=100", "steps=12"]
    cli.ok("train", *POINT, *overrides, "algo.learning_starts=10", "normalizer=zscore", "run_dir=a")
    cli.ok("eval", "checkpoint=a", "seed=0", "episodes=3", "video.episodes=0", "run_dir=b")
    assert cli.json("b/result.json")["return_mean"] == cli.json("a/result.json")["return_mean"]

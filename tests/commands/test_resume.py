import signal

import pytest
import torch
import yaml

from fastwam.runs.folder import RunFolder
from tests.commands.test_train import events, weights
from tests.toy import POINT, TINY_PIXELS, TINY_SAC, TINY_STOCK

COMMON = [*POINT, "steps=256", "eval.every=48", "checkpoint.every=70"]
TD3 = ["algo=td3", *TINY_STOCK, "algo.learning_starts=30"]
RUNS = {
    "sac": [
        *TINY_SAC,
        *("normalizer=zscore", "normalizer.probe_steps=50"),
        *("algo.buffer_size=100", "algo.correlated_steps=15"),
        *("algo.hold_rate=0.5", "algo.holds_start=50"),
        "env.wrappers=[frame_stack]",
    ],
    "pixel_sac": [
        *("env.id=SeenPoint-v0", *TINY_PIXELS, "algo.dynamics_weight=1"),
        *("algo.buffer_size=100", "wrapper.arm_state.dims=1"),
    ],
    "state_estimator": ["env.id=SeenPoint-v0", *TINY_PIXELS, "algo.buffer_size=100"],
    "batch_norm": [*TINY_SAC, "algo.critic_batch_norm=true"],
    "td3_with_ou_noise": [*TD3, "noise=ou", "n_envs=2", "schedule@algo.learning_rate=linear"],
    "dqn": [
        *("algo=dqn", *TINY_STOCK, "+env.kwargs.discrete=true", "algo.learning_starts=30"),
        *("algo.train_freq=8", "algo.gradient_steps=2", "algo.exploration_fraction=0.9"),
    ],
    "ppo": ["algo=ppo", *TINY_STOCK, "algo.n_steps=16", "n_envs=2", "normalizer.rewards=true"],
    "adaptive": [
        *(*TD3, "env.wrappers=[reward_scale]"),
        *("schedule@noise.std=adaptive", "schedule@wrapper.reward_scale.scale=adaptive"),
    ],
}


def fault(kind, at, marker):
    return [
        f"+env.kwargs.fault={kind}",
        f"+env.kwargs.fault_at={at}",
        f"+env.kwargs.fault_once={marker}",
    ]


def history(cli, run):
    """All that a run logged, apart from the clock."""
    board = events(cli.cwd / run)
    tags = [tag for tag in board.Tags()["scalars"] if not tag.startswith("time/")]
    lines = [{**line, "train_seconds": 0} for line in cli.jsonl(f"{run}/evaluations.jsonl")]
    return lines, {tag: [(p.step, p.value) for p in board.Scalars(tag)] for tag in tags}


def assert_same_run(cli, run, unbroken):
    torch.testing.assert_close(weights(cli.cwd / run), weights(cli.cwd / unbroken), rtol=0, atol=0)
    assert history(cli, run) == history(cli, unbroken)
    ours, theirs = (
        cli.json(f"{name}/checkpoints/best/checkpoint.json") for name in (run, unbroken)
    )
    assert (ours["step"], ours["scores"]) == (theirs["step"], theirs["scores"])


@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_equals_the_unbroken_one_bit_for_bit(cli, name):
    overrides = [*COMMON, *RUNS[name]]
    cli.ok("train", *overrides, "run_dir=unbroken")
    at = 105 if "n_envs=2" in overrides else 207  # of one env's steps: in mid-episode

    for kind, code in (("SIGTERM", 128 + signal.SIGTERM), ("SIGKILL", -signal.SIGKILL)):
        stopped = cli.start(
            "train", *overrides, *fault(kind, at, f"{kind}.sent"), f"run_dir={kind}"
        )
        assert stopped.wait().code == code, stopped.stderr
        saved = cli.json(f"{kind}/checkpoints/last/checkpoint.json")["step"]
        if kind == "SIGTERM":
            assert cli.json(f"{kind}/result.json")["status"] == "interrupted"
            assert 192 <= saved <= 210
        else:
            assert 140 <= saved <= 160
        cli.ok("train", f"resume={kind}")
        assert_same_run(cli, kind, "unbroken")


@pytest.mark.parametrize(
    ("kind", "at", "more"),
    [
        ("SIGKILL", 10, []),  # before any checkpoint
        ("SIGINT", 96, []),  # on the step of an evaluation
        ("SIGINT", 55, ["n_envs=2", "subprocess=true", "env.id=tests.toy:Point-v0"]),
    ],
)
def test_a_run_resumes_from_awkward_moments(cli, kind, at, more):
    overrides = [*COMMON, *TINY_SAC, *more]
    cli.ok("train", *overrides, "subprocess=false", "run_dir=unbroken")
    stopped = cli.start("train", *overrides, *fault(kind, at, "sent"), "run_dir=run").wait()
    assert stopped.code == (-signal.SIGKILL if kind == "SIGKILL" else 130)
    assert not stopped.stderr
    cli.ok("train", "resume=run", "trust=true")
    assert_same_run(cli, "run", "unbroken")


def test_more_steps_extend_a_finished_run_on_metaworld(cli):
    overrides = [*TINY_SAC, "video.episodes=0", "eval.every=0", "normalizer=running"]
    cli.ok("train", *overrides, "steps=230", "run_dir=unbroken")
    cli.ok("train", *overrides, "steps=130", "run_dir=run")
    cli.ok("train", "resume=run", "steps=230")
    torch.testing.assert_close(
        weights(cli.cwd / "run"), weights(cli.cwd / "unbroken"), rtol=0, atol=0
    )
    assert cli.json("run/result.json")["sim_steps"] == 460


@pytest.fixture
def finished(cli):
    cli.ok("train", *POINT, *TINY_SAC, "steps=100", "run_dir=run")
    return cli.cwd / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_refused_change_is_named_and_leaves_the_folder_untouched(cli, finished):
    before = contents(finished)
    for override in (
        "seed=5",
        "algo.gamma=0.5",
        "env.id=Pendulum-v1",
        "steps=50",
        "normalizer=none",
    ):
        assert override.partition("=")[0] in cli.refused("train", "resume=run", override)
    with RunFolder(finished).lock():
        assert "Another process" in cli.refused("train", "resume=run", "steps=200")
    assert "already finished" in cli.ok("train", "resume=run", "seed=0").stdout
    assert contents(finished) == before


def test_a_new_learning_rate_takes_effect_and_is_logged(cli, finished):
    before = weights(finished)
    cli.ok("train", "resume=run", "steps=150", "algo.learning_rate=0")
    assert torch.equal(weights(finished)["actor.weight0"], before["actor.weight0"])
    assert "algo.learning_rate changes from" in (finished / "train.log").read_text()
    assert yaml.safe_load((finished / "config.yaml").read_text())["steps"] == 150


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([*TINY_SAC, *fault("obs", 85, "sent")], "step 85: the observation"),
        ([*TINY_SAC, *fault("reward", 85, "sent")], "step 85: the reward"),
        ([*TD3, "algo.learning_starts=80", "+env.kwargs.scale=1e30"], "step 81: train/critic_loss"),
        (
            [*TINY_SAC, "algo.learning_starts=80", "algo.n_atoms=1", "+env.kwargs.scale=1e30"],
            "step 96: train/critic_loss",  # the first burst of updates
        ),
        (
            [
                "n_envs=2",
                "subprocess=true",
                "env.id=tests.toy:Point-v0",
                *fault("exit", 43, "sent"),
            ],
            "An env's process died: worker",
        ),
    ],
)
def test_a_fault_stops_the_run_before_it_reaches_a_checkpoint(cli, overrides, cause):
    assert cause in cli.refused("train", *COMMON, *overrides, "run_dir=run")
    assert cli.json("run/result.json")["status"] == "failed"
    assert cli.json("run/checkpoints/last/checkpoint.json")["step"] == 70
    assert all(tensor.isfinite().all() for tensor in weights(cli.cwd / "run").values())

"""The ways to change the method that docs/extending.md shows."""

import shutil
import signal
from collections import Counter, deque

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from stable_baselines3.common.callbacks import BaseCallback

from fastwam import load_policy
from fastwam.agents import FastSAC
from fastwam.policies.sac import FastSACPolicy
from tests.commands.test_resume import assert_same_run, fault, history
from tests.commands.test_train import weights
from tests.conftest import ROOT
from tests.toy import POINT, TINY_BC, TINY_SAC, Point, write_demonstrations

JOB = ["train", "--config-dir=conf", *POINT, *TINY_SAC, "steps=120", "eval.every=50"]
HERE = "tests.commands.test_extending"
STATES = np.float32([[-0.5, 7], [0.4, 7]])


class Halved(FastSACPolicy):
    def forward(self, observation, deterministic=False):
        return super().forward(observation, deterministic) / 2


class HalvedSAC(FastSAC):
    policy_aliases = {"MlpPolicy": Halved}


class PredictingSAC(FastSAC):
    """Trains a network of its own through the critics' loss."""

    def _setup_model(self):
        super()._setup_model()
        self.net = torch.nn.Linear(2, 1)
        self.net_optimizer = torch.optim.SGD(self.net.parameters(), 0.01)

    def critic_loss(self, batch):
        return super().critic_loss(batch) + (self.net(batch.observations) - 3).square().mean()

    def update(self, *args):
        self.net_optimizer.zero_grad()
        logged = super().update(*args)
        self.net_optimizer.step()
        return logged


class Counting(BaseCallback):
    """Counts its calls, from zero at each start, and can stop the run in either way."""

    def __init__(self, stop_at=None, signal_at=None):
        super().__init__()
        self._stop_at, self._signal_at = stop_at, signal_at

    def _on_training_start(self):
        self.counts, self.window = Counter(steps=0, rollouts=0), deque(maxlen=3)

    def _on_rollout_start(self):
        self.counts["rollouts"] += 1

    def _on_step(self):
        self.counts.update(["steps"])
        self.window.append(self.num_timesteps)
        for name, count in {**self.counts, "calls": self.n_calls}.items():
            self.logger.record(f"count/{name}", count)
        if self.num_timesteps == self._signal_at:
            signal.raise_signal(signal.SIGTERM)
        return self.num_timesteps != self._stop_at

    def state_dict(self):
        return {"counts": self.counts, "window": self.window}

    def load_state_dict(self, state):
        vars(self).update(state)
        assert self.window.maxlen == 3


@pytest.fixture
def cli(cli):
    shutil.copytree(ROOT / "examples/own_robot", cli.cwd, dirs_exist_ok=True)
    return cli


def test_a_term_in_the_loss_takes_effect_and_its_run_resumes_exactly(cli):
    job = [*JOB, "algo=smooth", "+callbacks.effort._target_=effort.EffortCallback"]
    said = cli.ok(*job, "run_dir=whole").stdout
    assert "in PyTorch, because SmoothSAC.actor_loss is not the stock one" in said
    cli.ok(*job, "algo.smoothness=0", "run_dir=without")
    cli.ok(*JOB, "algo.compiled=false", "run_dir=stock")
    whole, without, stock = (weights(cli.cwd / name) for name in ("whole", "without", "stock"))
    torch.testing.assert_close(without, stock)
    assert (whole["actor.weight0"] - stock["actor.weight0"]).abs().max() > 1e-3

    assert cli.start(*job, *fault("SIGTERM", 77, "sent"), "run_dir=broken").wait().code == 143
    cli.ok("train", "resume=broken")  # one's own run needs no --config-dir
    cli.ok("eval", "checkpoint=broken", "episodes=1", "video.episodes=0")
    assert_same_run(cli, "broken", "whole")
    assert "rollout/effort" in history(cli, "broken")[1]


def test_a_network_of_your_own_learns_from_a_term_in_the_loss():
    agent = PredictingSAC("MlpPolicy", Point(), learning_starts=10, batch_size=16, seed=0).learn(60)
    assert agent.net(torch.tensor(STATES)).detach() == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("name", "argument", "most_steps"),
    [
        ("RewardThreshold", "reward_threshold=-1000", 10),
        ("NoModelImprovement", "max_no_improvement_evals=0", 20),
    ],
)
def test_sb3s_own_stopping_callbacks_follow_the_evaluations(cli, name, argument, most_steps):
    target = f"_target_=stable_baselines3.common.callbacks.StopTrainingOn{name}"
    cli.ok(
        *JOB,
        "normalizer=none",
        "eval.every=10",
        *(f"+callbacks.stop.{x}" for x in (target, argument)),
        "run_dir=run",
    )
    assert cli.json("run/result.json")["steps"] == most_steps


def test_an_algorithm_inherits_recipes_beneath_its_own_values(cli):
    with (cli.cwd / "conf/algo/smooth.yaml").open("a") as file:
        file.write("learning_rate: 0.25\n")
    job = ["algo=smooth", *POINT, "env.id=[Left-v0,Right-v0]", "steps=2", "run_dir=run"]
    cli.ok("train", "--config-dir=conf", *job, "algo.batch_size=7")
    algo = yaml.safe_load((cli.cwd / "run/config.yaml").read_text())["algo"]
    assert (algo["critic_arch"], algo["learning_rate"], algo["batch_size"]) == ([256, 256], 0.25, 7)


def test_an_export_acts_as_a_policy_class_of_your_own_does_or_is_refused(cli):
    said = cli.ok(*JOB, "algo=sac_classic", f"algo._target_={HERE}.HalvedSAC", "run_dir=run").stdout
    assert "because the class Halved is not the stock one" in said
    assert "would not act as Halved" in cli.refused("export", "checkpoint=run", "format=sb3")
    cli.ok("export", "checkpoint=run", "out=run.onnx")
    policy = load_policy(cli.cwd / "run", trust=True)
    assert type(policy.actor.network) is Halved
    (actions,) = onnxruntime.InferenceSession(cli.cwd / "run.onnx").run(
        None, {"observation": STATES}
    )
    np.testing.assert_allclose(actions, policy.predict(STATES)[0], atol=1e-5)


@pytest.mark.parametrize("imitates", [False, True])
def test_a_callback_is_called_once_for_each_step_however_the_run_is_stopped(cli, imitates):
    write_demonstrations(cli.cwd / "demos.hdf5", episodes=5)
    algo = ["algo=bc", *TINY_BC, "data.path=demos.hdf5"] if imitates else TINY_SAC
    job = ["train", *POINT, *algo, "steps=60", f"+callbacks.mine._target_={HERE}.Counting"]
    assert cli.start(*job, "+callbacks.mine.signal_at=23", "run_dir=run").wait().code == 143
    cli.ok("train", "resume=run", "callbacks.mine.stop_at=41")
    assert cli.json("run/result.json")["steps"] == 41
    cli.ok("train", "resume=run", "steps=61")
    last = {tag: points[-1][1] for tag, points in history(cli, "run")[1].items()}
    assert (last["count/steps"], last["count/calls"]) == (61, 61)
    assert last["count/rollouts"] == (0 if imitates else 61)


def test_keep_every_keeps_policies_that_load(cli):
    cli.ok(*JOB, "checkpoint.keep_every=40", "run_dir=run")
    kept = {path.name: path for path in (cli.cwd / "run/checkpoints").glob("step_*")}
    assert sorted(kept) == ["step_120", "step_40", "step_80"]
    actions = {name: load_policy(path).predict(STATES)[0] for name, path in kept.items()}
    assert (actions["step_40"] != actions["step_80"]).all()
    last = load_policy(cli.cwd / "run/checkpoints/last").predict(STATES)[0]
    np.testing.assert_array_equal(actions["step_120"], last)


def test_what_is_no_callback_is_refused(cli):
    assert "not an SB3 callback" in cli.refused(*JOB, "+callbacks.x._target_=builtins.dict")
    assert "callbacks.x._target_= is required" in cli.refused(*JOB, "+callbacks.x=effort")

"""The CUDA graph: on a GPU where there is one, and through a stand-in everywhere."""

from unittest.mock import patch

import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fastwam.agents import FastSAC, cuda_graph
from fastwam.agents.update import Learner
from fastwam.runs.provenance import hardware
from tests.commands.test_train import weights
from tests.toy import POINT, TINY_SAC, Point

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
SMALL = {"net_arch": [32, 32], "batch_size": 64, "learning_starts": 50, "seed": 0}


class Recording(TorchDispatchMode):
    """Keeps what a CUDA graph keeps: each kernel, with its very tensors and its constants."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function is not torch.ops.aten._local_scalar_dense.default, "It waits for the GPU."
        result = function(*args, **kwargs or {})
        if not function.is_view:
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for function, args, kwargs, result in self.calls if self.replays > 1 else ():  # it ran once
            for old, new in zip(
                tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True
            ):
                if old is not None:
                    old.data.copy_(new)


def train(graphed, **settings):
    """The rate changes at each burst, and bursts of three start at either phase of the actor."""
    model = FastSAC(
        "MlpPolicy", Point(), lambda left: 2e-3 * left, update_burst=3, **settings, **SMALL
    )
    kind = cuda_graph.GraphLearner if graphed else Learner
    with patch("fastwam.agents.sac.choose_learner", lambda *_: (kind, "")):
        return model.learn(90)


@pytest.mark.parametrize("n_atoms", [1, 51])
def test_a_replayed_recording_of_a_burst_equals_running_it(n_atoms, monkeypatch):
    recordings = []

    def record(work, device):
        recordings.append(Recording())
        with recordings[-1]:
            return recordings[-1].replay, work()

    monkeypatch.setattr(cuda_graph, "record", record)
    graphed, plain = (train(graphed, n_atoms=n_atoms, device="cpu") for graphed in (True, False))
    assert [recording.replays for recording in recordings] == [6, 5]
    assert_close(graphed.get_parameters(), plain.get_parameters(), rtol=0, atol=0)
    assert graphed._learner.losses == plain._learner.losses


def test_a_run_on_the_cpu_never_starts_a_driver_that_is_too_old(monkeypatch):
    def too_old(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old.")

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", too_old)
    assert hardware()["gpus"] == []


@needs_gpu
def test_the_cuda_graph_equals_the_plain_update():
    graphed, plain = (train(graphed, device="cuda") for graphed in (True, False))
    assert len(graphed._learner._graphs) == 2
    assert_close(graphed.get_parameters(), plain.get_parameters(), rtol=1e-2, atol=1e-3)


@needs_gpu
def test_it_learns_on_a_gpu():
    model = FastSAC("MlpPolicy", Point(), device="cuda", **SMALL).learn(1200)
    assert isinstance(model._learner, cuda_graph.GraphLearner)
    assert evaluate_policy(model, Monitor(Point()), 20)[0] > -4


@needs_gpu
def test_a_run_on_a_gpu_resumes_on_a_cpu(cli):
    cli.ok("train", *POINT, *TINY_SAC, "device=cuda", "steps=100", "run_dir=run")
    assert cli.json("run/provenance.json")["hardware"]["gpus"]
    before = weights(cli.cwd / "run")["actor.weight0"]
    cli.ok("train", "resume=run", "device=cpu", "steps=150")
    assert not torch.equal(weights(cli.cwd / "run")["actor.weight0"], before)

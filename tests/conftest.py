"""Shared fixtures. Commands run for real, in a process of their own."""

import json
import multiprocessing
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from fastwam.envs import MetaWorldEnv
from fastwam.envs.rendering import RenderError
from fastwam.errors import InputError
from fastwam.nn.resnet import read_weights
from tests import forked

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)

FORKSERVER = multiprocessing.get_context("forkserver")
FORKSERVER.set_forkserver_preload(["tests.preloaded"])


@dataclass
class Command:
    """A `fastwam` command that has been started."""

    process: multiprocessing.Process
    streams: Path

    def wait(self, timeout=240):
        self.process.join(timeout)
        if self.process.is_alive():
            self.process.kill()
            pytest.fail(f"The command hung.\n{self.stdout}\n{self.stderr}")
        return self

    @property
    def code(self):
        return self.process.exitcode

    @property
    def stdout(self):
        return (self.streams / "stdout").read_text()

    @property
    def stderr(self):
        return (self.streams / "stderr").read_text()


class Cli:
    """Runs `fastwam ...` with `cwd` as its working folder and a cache of its own."""

    def __init__(self, tmp_path_factory):
        self._mktemp = tmp_path_factory.mktemp
        self.cwd = self._mktemp("cwd")
        self.prepare = None  # a function and its arguments, which each command calls first
        self.environ = {"FASTWAM_CACHE": str(self.cwd / ".cache")}
        self.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])

    def start(self, *args):
        streams = self._mktemp("streams")
        for name in ("stdout", "stderr"):
            (streams / name).touch()
        call = ([str(arg) for arg in args], self.cwd, self.environ, streams, sys.path, self.prepare)
        process = FORKSERVER.Process(target=forked.run_command, args=call)
        process.start()
        return Command(process, streams)

    def ok(self, *args):
        """Run a command that must succeed."""
        command = self.start(*args).wait()
        assert command.code == 0, f"{command.stdout}\n{command.stderr}"
        return command

    def refused(self, *args):
        """Run a command that must fail with one line and no traceback, and return that line."""
        command = self.start(*args).wait()
        assert command.code == 1, f"{command.stdout}\n{command.stderr}"
        assert len(command.stderr.strip().splitlines()) == 1, command.stderr
        return command.stderr

    def json(self, path):
        return json.loads((self.cwd / path).read_text())

    def jsonl(self, path):
        return [json.loads(line) for line in (self.cwd / path).read_text().splitlines()]


@pytest.fixture
def cli(tmp_path_factory):
    return Cli(tmp_path_factory)


@pytest.fixture(scope="module")
def module_cli(tmp_path_factory):
    return Cli(tmp_path_factory)


@pytest.fixture(scope="session")
def opengl():
    """Skips where frames cannot be drawn, except in CI, which installs what they need."""
    env = MetaWorldEnv("reach-v3", resolution=(16, 16))
    try:
        env.render()
    except RenderError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    finally:
        env.close()


@pytest.fixture(scope="session")
def sample_data():
    if not os.environ.get("FASTWAM_SAMPLE_DATA"):
        pytest.skip("FASTWAM_SAMPLE_DATA does not point at the public sample data.")
    return Path(os.environ["FASTWAM_SAMPLE_DATA"]).resolve()


@pytest.fixture(scope="session")
def resnet18():
    """The hub's name of a ResNet-18. Skips where it cannot be downloaded."""
    name = "timm/resnet18.a1_in1k"
    try:
        read_weights(name)
    except InputError as error:
        pytest.skip(str(error))
    return name

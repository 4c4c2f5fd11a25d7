"""Runs the manual's commands and Python, page by page and in order, at small sizes."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from fastwam.data import load_episodes, save_stats
from fastwam.data.stats import compute_stats
from tests.conftest import ROOT
from tests.data.layouts import random_columns, write_lerobot
from tests.serving.robots import serving
from tests.toy import write_demonstrations

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:fastwam |python (?=(?:train|eval)\.py))(.*)", re.MULTILINE)
EXAMPLE = re.compile(r"^python (examples/control_loop.py) (.*)", re.MULTILINE)
# Usage lines, and what needs a user's own files, robosuite, Push-T or Fetch.
LEFT_OUT = re.compile(r"\.\.\.|published\.path|my_module|my_arm|MY_|robosuite|pusht|Fetch")
RUNS = ["RUN", "RUN_A", "RUN_B", "outputs/RUN", "outputs/sac", "outputs/ppo"]

SHORT = ["wrapper.time_limit.max_path_length=8", "video.episodes=0"]
TRAIN = [*SHORT, "steps=8", "eval.episodes=1", "normalizer.probe_steps=8"]
SMALL = {
    "train": TRAIN,
    "check": SHORT,
    "eval": ["episodes=1", "video.episodes=0"],
    "collect": [*SHORT, "episodes=10", "keep_failures=true"],
    "reward": ["reward.steps=2"],
}
SMALLER = {
    "env.task=reach-v3,push-v3": "env.task=reach-v3",
    "seed=0,1,2": "seed=0",
    "hydra.sweeper.n_trials=20": "hydra.sweeper.n_trials=1",
}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text.replace("\\\n", " ") for kind, text in found if kind == language]


def commands(page):
    lines = COMMAND.findall("".join(blocks(page, "")))
    return [shlex.split(line, comments=True) for line in lines if not LEFT_OUT.search(line)]


def shrink(command, *arguments):
    command = command.removesuffix(".py")
    small = SMALL.get(command, [])
    if any(argument.startswith("resume=") for argument in arguments):
        small = ["steps=16"]
    if any(argument.startswith("data.path=") for argument in arguments):
        small = [*small, "data.allow=[failures]"]  # no episode of 8 steps succeeds
    if re.search("dmc|envpool|Cheetah|Hopper", " ".join(arguments)):  # whose episodes are long
        small = [*small, "eval.every=0", "n_envs=1"]
    if "algo=distill" in arguments:
        small = [*small, "steps=2"]
    if "algo=ppo" in arguments:
        small = [*small, "algo.n_steps=64"]
    replaced = tuple(f"{override.partition('=')[0]}=" for override in small)
    kept = [SMALLER.get(argument, argument) for argument in arguments]
    return [command, *(argument for argument in kept if not argument.startswith(replaced)), *small]


@pytest.fixture(scope="module")
def a_run(module_cli):
    module_cli.ok("train", *TRAIN, "run_dir=run")
    return module_cli.cwd / "run"


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_a_pages_commands_and_python_run(page, cli, a_run, opengl, monkeypatch):
    shutil.copytree(ROOT / "examples/own_robot", cli.cwd, dirs_exist_ok=True)
    for name in RUNS:
        shutil.copytree(a_run, cli.cwd / name)
    other = cli.cwd / "outputs/ppo/config.yaml"  # a report would pool two runs of one config
    other.write_text(other.read_text().replace("tau: 0.05", "tau: 0.1"))
    for name in ("PATH", "ARM", "HAND"):
        write_demonstrations(cli.cwd / name, episodes=5)
    save_stats(compute_stats(load_episodes(cli.cwd / "PATH")), cli.cwd / "FILE")
    write_lerobot(cli.cwd / "g1", random_columns(sizes={"action": 26, "observation.state": 26}))
    with ExitStack() as servers:
        port = "8000"
        for command, *arguments in commands(page):
            if command == "serve":
                port = servers.enter_context(serving(cli, *arguments)).address.rpartition(":")[2]
            else:
                cli.ok(*shrink(command, *arguments))

        monkeypatch.chdir(cli.cwd)
        for script, policy in EXAMPLE.findall(page.read_text().replace("8000", port)):
            subprocess.run([sys.executable, ROOT / script, policy, "--seconds=0.1"], check=True)
        python = "".join(blocks(page, "python")).replace("10_000", "8").replace("8000", port)
        exec(python, {"obs": [0.0] * 39})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

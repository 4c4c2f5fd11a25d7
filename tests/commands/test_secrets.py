"""Credentials reach the env that needs them, and nothing that a command writes or prints."""

import git
import pytest

from fastwam.config.nodes import build
from fastwam.config.secrets import hide_variables
from fastwam.errors import InputError
from fastwam.runs.provenance import project_states
from fastwam.runs.secrets import is_credential, reveal
from tests.toy import POINT, TINY_SAC, TINY_STOCK

SECRET = "c0rrect-h0rse"
ROBOT = """
import gymnasium as gym
from tests.toy import Point

def make(token="", url="", fails=False):
    if "c0rrect" + "-h0rse" not in (token, url[len("ws://me:"):-len("@arm")]) or fails:
        raise TypeError("The arm refuses.")  # gymnasium adds the arguments
    return Point()

gym.register("Locked-v0", make)
"""
JOB = ["train", *POINT, "env.id=robot:Locked-v0", "algo=sb3_sac", *TINY_STOCK, "steps=10"]
JOB += ["algo.buffer_size=100", "normalizer=none"]


@pytest.fixture(autouse=True)
def robot(cli):
    (cli.cwd / "robot.py").write_text(ROBOT)


def leaks(cli, *commands):
    files = (file for file in cli.cwd.rglob("*") if file.is_file() and file.suffix != ".pyc")
    found = [str(file) for file in files if SECRET.encode() in file.read_bytes()]
    return found + [text for x in commands for text in (x.stdout, x.stderr) if SECRET in text]


def test_a_variable_is_read_again_by_each_command_and_never_stored(cli):
    cli.environ["ARM"] = SECRET
    ran = [
        cli.ok(*JOB, "+env.kwargs.url='ws://me:${oc.env:ARM}@arm'", "run_dir=run"),
        cli.ok("train", "resume=run", "steps=20"),
        cli.ok("collect", "checkpoint=run", "episodes=1", "keep_failures=true", "video.episodes=0"),
    ]
    assert not leaks(cli, *ran)
    del cli.environ["ARM"]
    assert "does not store the value of ARM" in cli.refused("train", "resume=run", "steps=30")


def test_a_token_that_is_spelled_out_stays_out_of_a_sweep_and_its_errors(cli):
    typed = f"+env.kwargs.token={SECRET}"
    sweep = cli.start(*JOB, typed, "+env.kwargs.fails=true", "hydra.sweep.dir=sweep", "-m").wait()
    assert "The arm refuses" in cli.json("sweep/0/result.json")["error"]
    ran = [cli.ok(*JOB, typed, "run_dir=run"), cli.ok("train", "resume=run", "steps=20", typed)]
    assert not leaks(cli, sweep, *ran)


def test_a_token_stays_out_of_a_run_that_takes_a_recipe(cli):
    job = ["train", *POINT, "env.id=robot:Locked-v0", *TINY_SAC, "steps=10", "run_dir=run"]
    assert not leaks(cli, cli.ok(*job, f"+env.kwargs.token={SECRET}"))


def test_a_token_in_a_config_file_stays_there(cli, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/arm.yaml").write_text(f"env:\n  kwargs:\n    token: {SECRET}\n")
    ran = cli.ok(*JOB, "experiment=arm", "run_dir=run", f"--config-dir={tmp_path}")
    assert not leaks(cli, ran)


def test_a_strangers_run_cannot_read_a_variable(cli):
    cli.environ["TOKEN"] = SECRET
    cli.ok(*JOB, "+env.kwargs.token=${oc.env:TOKEN}", "run_dir=run")
    cli.environ["FASTWAM_CACHE"] = str(cli.cwd / "another_user")
    assert "${oc.env:TOKEN}" in cli.refused("eval", "checkpoint=run")


def hidden(monkeypatch, key, variable, value):
    monkeypatch.setenv(variable, value)
    config = {"env": {"kwargs": {key: value}}}
    hide_variables(config, {"env": {"kwargs": {key: f"${{oc.env:{variable}}}"}}})
    return config["env"]["kwargs"][key]


def test_a_credential_may_be_renewed_but_another_setting_may_not_change(monkeypatch):
    token, level = hidden(monkeypatch, "a", "MY_TOKEN", "x"), hidden(monkeypatch, "b", "MODE", "x")
    assert level != hidden(monkeypatch, "b", "MODE", "y")
    monkeypatch.setenv("MY_TOKEN", "y")
    assert build("env", {"_target_": "builtins.dict", "token": token}) == {"token": "y"}
    with pytest.raises(InputError, match="MODE had another value"):
        reveal(level)


def test_a_path_is_stored_as_it_is(monkeypatch, tmp_path):
    assert hidden(monkeypatch, "xml_file", "MODELS", str(tmp_path)) == str(tmp_path)


def test_which_names_are_credentials():
    assert all(map(is_credential, ["token", "HF_TOKEN", "apiKey", "db-password", "Authorization"]))
    assert not any(map(is_credential, ["tokenizer", "min_token", "key", "state_keys", "author"]))


def test_the_users_uncommitted_changes_are_recorded_without_secrets(tmp_path):
    repo = git.Repo.init(tmp_path)
    for name in ("arm.py", ".env"):
        (tmp_path / name).write_text("GAIN = 1\n")
    repo.index.add(["arm.py", ".env"])
    commit = repo.index.commit("Start").hexsha
    assert project_states([tmp_path / "conf"])[str(tmp_path)]["diff"] == []

    (tmp_path / ".env").write_text(f"ARM={SECRET}\n")
    (tmp_path / "arm.py").write_text(f'GAIN = 2\nconnect(password="{SECRET}")\n')
    (tmp_path / "new.py").write_text(f'URL = "ws://me:{SECRET}@arm"\nlogin("hf_{"a1" * 17}")\n')
    state = project_states([tmp_path / "conf"])[str(tmp_path)]
    assert (state["commit"], state["dirty"]) == (commit, True)
    assert {"-GAIN = 1", "+GAIN = 2", '+URL = "ws://me:***@arm"'} <= set(state["diff"])
    assert SECRET not in str(state) and "a1a1" not in str(state["diff"])

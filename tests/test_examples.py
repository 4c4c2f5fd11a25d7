import runpy
import shlex
import shutil
import sys

import pytest
import yaml
from torch.testing import assert_close

from fastwam.data import load_episodes
from tests.commands.test_train import weights
from tests.conftest import ROOT
from tests.toy import POINT, TINY_SAC

OWN = ["--config-dir", "conf"]


@pytest.fixture
def project(cli):
    shutil.copytree(ROOT / "examples/own_robot", cli.cwd, dirs_exist_ok=True)
    return cli


def advice(command):
    """Return the arguments of the command that a run suggests at its end."""
    return shlex.split(command.stdout.splitlines()[-1])[1:]


def test_the_suggested_command_opens_a_run_whose_class_was_named_on_the_command_line(project):
    own = ["+wrapper.speed._target_=puck.Speed", "env._target_=puck.PuckEnv", "+env.spread=0.1"]
    plain = ["env=gym", "~env.id", "~env.kwargs", "env.wrappers=[time_limit,speed]"]
    trained = project.ok("train", *plain, *own, "steps=8", "eval.every=0", "video.episodes=0")
    assert (
        "puck.PuckEnv, 1 episodes"
        in project.ok(*advice(trained), "episodes=1", "video.episodes=0").stdout
    )


def test_an_env_file_needs_no_more_than_its_class(project):
    (project.cwd / "conf/env/bare.yaml").write_text("_target_: tests.toy.Point")
    assert "FAILED" not in project.ok("check", *OWN, "env=bare").stdout


def test_the_example_project_trains_resumes_and_replays_outside_the_checkout(project, opengl):
    run = "mes essais/naïve run"
    project.ok("train", *OWN, "env=puck", "steps=1200", "video.episodes=0", f"run_dir={run}")
    advised = advice(project.ok("train", *OWN, f"resume={run}", "steps=5000"))
    assert "trust=true" not in advised
    project.ok(*advised, "episodes=20", "video.resolution=[64,48]", "run_dir=replay")
    result = project.json("replay/result.json")
    assert result["success_final"] >= 0.8 and result["metrics"]["speed"]["max"] > 0.1
    assert list(project.cwd.glob("replay/videos/*.mp4"))

    # Its file sets training's keys too, which the other commands pass over.
    project.ok("collect", *OWN, "env=puck", f"checkpoint={run}", "episodes=2", "out=demos.hdf5")
    assert len(load_episodes(project.cwd / "demos.hdf5")) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_the_same_config(project, encoding):
    def composed():
        return yaml.safe_load(project.ok("train", *OWN, "env=puck", "--cfg", "job").stdout)

    clean, file = composed(), project.cwd / "conf/env/puck.yaml"
    file.write_text(file.read_text() + "# à l'échelle\n", encoding=encoding, newline="\r\n")
    assert composed() == clean and clean["env"]["spread"] == 0.25


@pytest.mark.parametrize("opening", ["# The puck, as in our paper.\n\n", "---\n"])
def test_the_package_line_counts_below_a_comment_or_a_document_marker(project, opening):
    file = project.cwd / "conf/env/puck.yaml"
    file.write_text(opening + file.read_text())

    config = yaml.safe_load(project.ok("train", *OWN, "env=puck", "--cfg", "job").stdout)
    assert config["env"]["spread"] == 0.25


def test_a_config_in_another_encoding_is_named(project):
    (project.cwd / "conf/env/puck.yaml").write_text("# échelle\nspread: 1", encoding="cp1252")
    assert "puck.yaml cannot be read" in project.refused("train", *OWN, "env=puck")


def test_the_plain_script_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["plain_sb3.py", "200"])
    evaluation = runpy.run_path(str(ROOT / "examples/plain_sb3.py"))["evaluation"]
    assert evaluation.scores["return_mean"] < 0 and "action_change" in evaluation.metrics
    assert (tmp_path / "outputs/plain_sb3/best_model.zip").exists()


def test_the_example_algorithm_resumes_exactly_with_its_own_state(project):
    job = ["train", *OWN, *POINT, "algo=curious", *TINY_SAC, "algo.bonus=5"]
    project.ok(*job, "steps=150", "run_dir=unbroken")
    project.ok(*job, "steps=70", "run_dir=run")
    assert "Warning" not in project.ok("train", *OWN, "resume=run", "steps=150").stdout
    assert_close(weights(project.cwd / "run"), weights(project.cwd / "unbroken"), rtol=0, atol=0)
    project.ok("eval", *OWN, "checkpoint=run", "episodes=1", "video.episodes=0")

import csv
import subprocess
import sys

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from fastwam.config.overrides import prepare_overrides
from tests.conftest import ROOT
from tests.reports.folders import write_run


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_real_run_is_scored_and_a_sweeps_refused_job_is_listed(module_cli):
    cli = module_cli
    job = ["env=gym", "algo=ppo", "algo.n_steps=64", "algo.n_epochs=1", "eval.episodes=1"]
    job += ["video.episodes=0"]
    cli.ok("train", *job, "steps=64", "run_dir=run")
    assert cli.start("train", "-m", *job, "steps=many", "hydra.sweep.dir=sweep").wait().code != 0
    out = cli.ok("report", "run", "sweep", "run_dir=out").stdout

    (row,) = rows(cli.cwd / "out" / "scores.csv")
    assert (row["group"], row["task"], row["score"]) == ("ppo", "Pendulum-v1", "return_mean")
    assert float(row["mean"]) == cli.json("run/result.json")["return_mean"]
    assert "steps=many" in out
    assert "steps=many" in (cli.cwd / "out" / "report.html").read_text()


def test_any_folder_name_can_be_given(module_cli):
    names = ["my runs", "lr=0.1", 'it\'s "ours"', "größe,[1]", "${x}", "007"]
    for name in names:
        write_run(module_cli.cwd / name, [], status="interrupted")
    module_cli.ok("report", *names[:3], "run_dir=odd out", *names[3:])
    assert {row["run"] for row in rows(module_cli.cwd / "odd out" / "runs.csv")} == set(names)


@given(st.lists(st.text("ab /\\'\"=,${}[]é", max_size=8).map("./{}".format), min_size=1))
def test_paths_reach_the_config_unchanged(paths):
    (override,) = OverridesParser.create().parse_overrides(prepare_overrides("report", paths))
    assert list(OmegaConf.create({"runs": override.value()}).runs) == paths


def test_hydras_flags_keep_their_values():
    prepared = prepare_overrides("report", ["--cfg", "job", "a", "top=3"])
    assert prepared == ["--cfg", "job", "runs=['a']", "top=3"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "Name a run or a sweep"),
        (["nowhere"], "nowhere is not a folder"),
        ([".", "top=0"], "top must be"),
        ([".", "scale={a:[1,1]}"], "scale.a must go from low to high"),
        ([".", "published.path=none.csv"], "none.csv cannot be read"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(cli, args, cause):
    assert cause in cli.refused("report", *args, "run_dir=out")
    assert not (cli.cwd / "out").exists()


def test_the_command_does_not_import_torch():
    code = "import sys, fastwam.cli, fastwam.commands.report; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"

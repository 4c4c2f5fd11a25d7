import shutil

import pytest

from fastwam.errors import InputError
from fastwam.reports.runs import read_runs
from tests.reports.folders import labels, report_on, write_run


def test_a_run_is_scored_by_its_last_evaluation(tmp_path):
    (run,) = read_runs([write_run(tmp_path / "run", [0.1, 0.9, 0.4])])
    assert run.scores == {"success_final": 0.4}


def test_checkpoints_and_other_commands_folders_are_not_runs(tmp_path):
    run = write_run(tmp_path / "run")
    for copy in (run / "checkpoints" / "best", tmp_path / "kept"):
        (write_run(copy) / "checkpoint.json").write_text("{}")
    (tmp_path / "eval").mkdir()
    (tmp_path / "eval" / "config.yaml").write_text("checkpoint: run")
    assert [run.name for run in read_runs([tmp_path])] == ["run"]
    for name, cause in {"eval": "no training run", "kept": "a checkpoint", "x": "not a"}.items():
        with pytest.raises(InputError, match=cause):
            read_runs([run, tmp_path / name])


def test_a_run_counts_once_however_it_is_reached(tmp_path):
    run = write_run(tmp_path / "sweep" / "0")
    (tmp_path / "link").symlink_to(run)
    (run / "loop").symlink_to(tmp_path)
    shutil.copytree(run, tmp_path / "sweep" / "copy", symlinks=True)
    report = report_on(tmp_path, run, run / ".." / "0", tmp_path / "link")
    statuses = [(run.name, run.status) for run in report.runs]
    assert statuses == [("0", "finished"), ("copy", "duplicate")]
    assert len(report.sections[0].summary.protocol.runs) == 1


def test_every_run_without_a_score_is_listed_with_its_reason(tmp_path):
    write_run(tmp_path / "0", [0.25])
    killed = write_run(tmp_path / "1", [1.0], {"seed": 1}, status=None)
    with (killed / "evaluations.jsonl").open("a") as file:
        file.write('{"step": 200, "succ')
    write_run(tmp_path / "2", [1.0], {"seed": 2}, status="interrupted")
    write_run(tmp_path / "3", [], {"algo.gamma": "high"}, status="failed", error="gamma is\nbad")
    write_run(tmp_path / "4", [], {"eval.every": 0})
    (write_run(tmp_path / "5") / "config.yaml").write_text("algo: [")
    (write_run(tmp_path / "6") / "result.json").write_text("[]")
    (write_run(tmp_path / "7", changes={"seed": 7}) / "evaluations.jsonl").write_text('{"step"')
    write_run(tmp_path / "8", [float("nan")], {"seed": 8})
    (tmp_path / "10").mkdir()
    (tmp_path / "multirun.yaml").touch()

    report = report_on(tmp_path)
    runs = {run.name: run for run in report.left_out}
    assert {name: run.status for name, run in runs.items()} == {
        **dict.fromkeys(["1", "10"], "unfinished"),
        **dict.fromkeys("5678", "unreadable"),
        **{"2": "interrupted", "3": "failed", "4": "finished"},
    }
    assert runs["1"].last["step"] == 100
    assert (runs["3"].problem, report.runs[runs["3"]][1]) == ("gamma is bad", "algo.gamma=high")
    assert "Line 1" in runs["7"].problem
    assert labels(report) == [["FastSAC"]]
    assert report.sections[0].summary.rows["success_final"][0].mean.value == 0.25


@pytest.mark.parametrize("value", [None, 3, "text", [[1]], {"task": [1], "wrappers": [{}]}])
@pytest.mark.parametrize("key", ["env", "algo", "wrapper", "eval", "seed", "env.wrappers", "data"])
def test_an_ill_typed_config_is_still_listed(tmp_path, key, value):
    write_run(tmp_path / "good")
    write_run(tmp_path / "bad", [], {key: value}, status="failed", error="refused")
    assert [(run.name, run.problem) for run in report_on(tmp_path).left_out] == [("bad", "refused")]

"""What a paper needs of a report: the user's own names, a table, and published returns."""

import json

import pytest

from fastwam.errors import InputError
from fastwam.reports.published import read_published
from fastwam.reports.tables import write_tables
from tests.reports.folders import labels, report_on, write_run
from tests.toy import POINT, TINY_SAC


def typed_run(folder, score, words, changes, recipe_keys=()):
    write_run(folder, [score], changes, "return_mean")
    record = {"command": ["train.py", *words.split()], "recipe_keys": list(recipe_keys)}
    (folder / "provenance.json").write_text(json.dumps(record))


@pytest.fixture
def report(tmp_path):
    for task, gamma, score in (("a|b", 0.975, 1.0), ("c_d", 0.99, 20.0)):
        env, own = f"env=gym env.id={task}", {"env.task": task, "algo.gamma": gamma}
        typed_run(tmp_path / f"ours{task}", score, env, own, ["algo.gamma"])
        typed_run(
            tmp_path / f"short{task}", 3.0, f"{env} algo.gamma=0.9", own | {"algo.gamma": 0.9}
        )
    typed_run(tmp_path / "classic", 4.0, f"{env} algo=sac_classic", own | {"algo.tau": 1})
    return report_on(tmp_path)


def test_a_method_is_named_as_typed_and_stays_one_whatever_its_recipe_chose(report):
    assert labels(report) == [["sac", "sac, gamma=0.9", "sac_classic"]]
    assert report.sections[0].summary.protocol.label == "gym"


def test_the_table_has_tasks_by_methods_and_names_stay_text(report, tmp_path):
    markdown, latex = (path.read_text() for path in write_tables(report, tmp_path))
    assert "| a\\|b | 1.000 | 3.000 |  |\n| c\\_d | 20.0 | 3.000 | 4.000 |" in markdown
    assert "Task & sac & sac, gamma=0.9 & sac\\_classic \\\\" in latex
    assert "a\\textbar{}b & 1.000 & 3.000 &  \\\\" in latex


def test_published_returns_are_drawn_beside_returns(report, tmp_path):
    (file := tmp_path / "theirs.csv").write_text("method,task,step,return\nx,c-d,100,-1250.5\n")
    (section,) = report_on(tmp_path, published=read_published(file)).sections
    assert [curve.points for curve in section.published] == [{100: -1250.5}]
    file.write_text('method,task,step,return\nx,c-d,100,"1,250"\n')
    with pytest.raises(InputError, match="line 2: return is '1,250'"):
        read_published(file)


def test_evals_folders_are_a_protocol_of_their_own_and_outlast_their_runs(cli):
    cli.ok("train", *POINT, *TINY_SAC, "steps=20", "run_dir=all/run")
    for delay in (0, 1):
        job = ["checkpoint=all/run", "episodes=2", "video.episodes=0", f"delay={delay}"]
        cli.ok("eval", *job, f"run_dir=all/eval{delay}")
    (cli.cwd / "all/run/checkpoints").rename(cli.cwd / "gone")
    summaries = [section.summary for section in report_on(cli.cwd / "all").sections]
    assert {x.protocol.label: x.rows["return_mean"][0].mean.value for x in summaries} == {
        "gym": cli.json("all/run/result.json")["return_mean"],
        "gym, scored by eval.py": cli.json("all/eval0/result.json")["return_mean"],
        "gym, eval.py.delay=1, scored by eval.py": cli.json("all/eval1/result.json")["return_mean"],
    }

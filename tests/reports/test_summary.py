import pytest

from fastwam.errors import InputError
from tests.reports.folders import report_on, write_group, write_run

PPO = {"algo._target_": "stable_baselines3.PPO"}


def means(section):
    rows = section.summary.rows[section.summary.score]
    return {(row.group.label, row.task): row.mean.value for row in rows}


def chances(section):
    pairs = section.summary.comparisons
    return {pair.group.label: (pair.probability.value, pair.tasks) for pair in pairs}


def test_groups_are_compared_on_the_tasks_that_they_share(tmp_path):
    write_group(tmp_path / "sac", {"a": [0.5, 1.0], "b": [0.0, 0.0, 0.75], "c": [0.5, 0.5]})
    write_group(tmp_path / "ppo", {"a": [0.0, 0.5], "b": [1.0, 1.0]}, PPO)
    (section,) = report_on(tmp_path).sections
    assert means(section) == {
        ("FastSAC", "all 3 tasks"): 0.5,
        ("PPO", "2 of 3 tasks"): 0.625,
        ("FastSAC", "a"): 0.75,
        ("PPO", "a"): 0.25,
        ("FastSAC", "b"): 0.25,
        ("PPO", "b"): 1.0,
        ("FastSAC", "c"): 0.5,
    }
    assert chances(section) == {"FastSAC": (3.5 / 8, 2), "PPO": (4.5 / 8, 2)}
    assert any("Not every group has every task" in note for note in section.caveats)


def test_returns_are_pooled_over_tasks_only_on_a_given_scale(tmp_path):
    write_group(tmp_path, {"a": [-300, -100], "b": [2, 4]}, field="return_mean")
    (section,) = report_on(tmp_path).sections
    assert means(section) == {("FastSAC", "a"): -200, ("FastSAC", "b"): 3}
    assert any("scale=" in note for note in section.caveats)
    (section,) = report_on(tmp_path, scale={"a": [-400, 0], "b": [0, 4]}).sections
    assert means(section)["FastSAC", "all 2 tasks, scaled"] == (0.5 + 0.75) / 2


def test_runs_without_a_simulator_are_scored_by_their_metrics(tmp_path):
    for name, error, algo in (("sac", 0.1, {}), ("ppo", 0.3, PPO)):
        changes = {"env": None, "data.path": "demos.hdf5", **algo}
        write_run(tmp_path / name, [{"error": {"mean": error}}], changes, "metrics")
    (section,) = report_on(tmp_path, lower_is_better=True).sections
    assert section.summary.score == "error/mean"
    assert means(section) == {("FastSAC", "demos.hdf5"): 0.1, ("PPO", "demos.hdf5"): 0.3}
    assert chances(section)["FastSAC"] == (1.0, 1)


def test_top_limits_the_comparisons_to_the_best_groups_but_not_the_table(tmp_path):
    for index, score in enumerate([0.2, 0.9, 0.1, 0.7]):
        write_run(tmp_path / str(index), [score], {"algo.gamma": index})
    (section,) = report_on(tmp_path, top=2).sections
    assert set(chances(section)) == {"FastSAC, gamma=1", "FastSAC, gamma=3"}
    assert len(means(section)) == 4


def test_a_row_counts_its_solved_and_its_lost_runs(tmp_path):
    write_run(tmp_path / "0", [1.0], solved=True)
    write_run(tmp_path / "1", [0.0, 0.0, 0.5], {"seed": 1})
    write_run(tmp_path / "2", [0.0], {"seed": 2}, status="failed")
    (section,) = report_on(tmp_path).sections
    (row,) = section.summary.rows["success_final"]
    assert (len(row.runs), row.solved, row.left_out, row.median("step")) == (2, 1, 1, 200)
    assert any("1 of 2 runs stopped" in note for note in section.caveats)


def test_an_unknown_score_or_task_is_refused_with_a_hint(tmp_path):
    write_run(tmp_path / "0")
    with pytest.raises(InputError, match="Did you mean success_final"):
        report_on(tmp_path, score="sucess_final")
    with pytest.raises(InputError, match="Did you mean push-v3"):
        report_on(tmp_path, scale={"push-v2": [0, 1]})


def test_a_lower_held_out_error_wins_without_being_asked(tmp_path):
    for name, error, algo in (("sac", 0.1, {}), ("ppo", 0.3, PPO)):
        metrics = {"action_error": {"crps": 1 - error, "mean": error}}
        write_run(tmp_path / name, [metrics], {"env": None, "data.path": "x", **algo}, "metrics")
    (section,) = report_on(tmp_path).sections
    assert section.summary.score == "action_error/mean"
    assert chances(section)["FastSAC"] == (1.0, 1)

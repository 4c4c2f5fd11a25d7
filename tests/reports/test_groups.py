import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastwam.errors import InputError
from fastwam.reports.identity import identify
from fastwam.reports.labels import label_all
from tests.reports.folders import labels, report_on, write_run


def pair(folder, changes):
    write_run(folder / "a", [0.1])
    write_run(folder / "b", [0.9], changes)
    return report_on(folder)


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 1, "env.task": "reach-v3"},
        {"run_dir": "x", "resume": "x", "trust": True, "video.episodes": 0},
        {"normalizer.cache_dir": "elsewhere", "env.camera": "topview", "steps": 300.0},
        {"wrapper.frame_stack.k": 9},
        {"env.wrappers": ["time_limit", "video_recorder"]},
        {"env.eval_wrappers": ["time_limit", "video_recorder"]},
    ],
)
def test_what_cannot_change_a_score_splits_no_group(tmp_path, changes):
    assert labels(pair(tmp_path, changes)) == [["FastSAC"]]


@pytest.mark.parametrize(
    "changes",
    [
        {"env.goal_seed": 42},
        {"env.kwargs.g": 9.81},
        {"eval.deterministic": False},
        {"wrapper.time_limit.max_path_length": 500},
        {"env.eval_wrappers": ["time_limit", "frame_stack"]},
    ],
)
def test_protocols_are_neither_pooled_nor_compared(tmp_path, changes):
    first, second = (section.summary for section in pair(tmp_path, changes).sections)
    assert [s.rows["success_final"][0].mean.value for s in (first, second)] == [0.1, 0.9]
    assert first.comparisons == second.comparisons == []
    assert first.protocol.label != second.protocol.label


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"algo.gamma": 0.9}, ["FastSAC, gamma=0.9", "FastSAC, gamma=0.95"]),
        ({"algo": {"_target_": "stable_baselines3.PPO", "clip_range": 0.2}}, ["FastSAC", "PPO"]),
        (
            {"steps": 1000, "algo.gamma": 0.9},
            ["FastSAC, steps=300 (+1 more)", "FastSAC, steps=1000 (+1 more)"],
        ),
        (
            {"env.wrappers": []},
            [
                "FastSAC, env.wrappers=[time_limit] (+2 more)",
                "FastSAC, env.wrappers=null (+2 more)",
            ],
        ),
    ],
)
def test_groups_are_labelled_by_the_fewest_keys(tmp_path, changes, expected):
    assert labels(pair(tmp_path, changes)) == [expected]


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.sampled_from("012")), max_size=8))
def test_labels_are_equal_only_for_equal_settings(variants):
    named = list(zip(label_all(variants, "algo"), variants, strict=True))
    assert all((a == b) == (x == y) for a, x in named for b, y in named)


def test_demonstrations_named_after_their_task_split_no_group(tmp_path):
    for task in ("push-v3", "reach-v3"):
        write_run(tmp_path / task, changes={"env.task": task, "data.path": f"demos/{task}.hdf5"})
    assert labels(report_on(tmp_path)) == [["FastSAC"]]


def test_a_group_is_renamed_through_one_of_its_runs(tmp_path):
    pair(tmp_path, {"algo.gamma": 0.9})
    report = report_on(tmp_path, names={"Ours": tmp_path / "b"})
    assert labels(report) == [["FastSAC, gamma=0.95", "Ours"]]
    with pytest.raises(InputError, match="holds 2 of the groups"):
        report_on(tmp_path, names={"Ours": tmp_path})
    with pytest.raises(InputError, match="two names"):
        report_on(tmp_path, names={"Ours": tmp_path / "b", "Mine": tmp_path / "b"})


def test_an_imitation_run_on_a_users_own_env_has_that_env_as_its_task():
    own, demonstrations = {"env": {"_target_": "puck.PuckEnv"}}, {"data": {"path": "demos.hdf5"}}
    assert identify(own | demonstrations).task == identify(own).task == "puck.PuckEnv"
    assert identify({"env": None} | demonstrations).task == "demos.hdf5"

import os
import re
from concurrent.futures import ThreadPoolExecutor

import git
import pytest
import torch

from fastwam.data import cache
from fastwam.runs.provenance import checkout_state


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Ask the cache at some commit, offering `value` on a miss, and return what it gives."""

    def fetch(value, inputs=None, commit="aaa", strict=False):
        monkeypatch.setattr(cache, "code_version", lambda: commit)
        fresh = {"state": {"x": {"global_mean": torch.tensor([float(value)])}}}
        stats = cache.cached_stats(tmp_path, inputs or {"a": 1, "b": 2}, lambda: fresh, strict)
        return stats["state"]["x"]["global_mean"].item()

    return fetch


def test_the_same_inputs_hit_and_others_miss(fetch, tmp_path):
    assert [fetch(1), fetch(2, {"b": 2, "a": 1}), fetch(3, {"a": 2})] == [1, 1, 3]
    assert all(re.fullmatch(r"dataset_stats_\w{64}_aaa.json", p.name) for p in tmp_path.iterdir())


def test_another_commit_uses_the_newest_entry_with_a_warning_unless_strict(fetch, tmp_path, caplog):
    assert [fetch(1), fetch(2, commit="bbb", strict=True)] == [1, 2]
    assert not caplog.text
    os.utime(next(tmp_path.glob("*_aaa.json")), (0, 0))
    assert fetch(3, commit="ccc") == 2
    assert "Another version" in caplog.text


def test_a_damaged_entry_is_recomputed(fetch, tmp_path):
    fetch(1)
    next(tmp_path.iterdir()).write_text('{"state": {"x"')
    assert [fetch(2), fetch(3)] == [2, 2]


def test_jobs_can_race_for_an_entry(fetch, tmp_path):
    fetch(1, {"warm": "up"})
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, [5] * 8)) == {5}
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "folder", "own"),
    [("fastwam", "", True), ("lab", "", False), ("fastwam", "venv", False)],
)
def test_only_fastwams_own_checkout_gives_a_commit(tmp_path, name, folder, own):
    repo = git.Repo.init(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f'[project]\nname = "{name}"\n')
    commit = repo.index.commit("Start")
    assert checkout_state(tmp_path / folder)["commit"] == (commit.hexsha if own else None)

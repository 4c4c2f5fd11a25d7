import json
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fastwam.envs.spaces import space_from_json, space_to_json
from fastwam.errors import FastwamError, InputError
from fastwam.runs import checkpoint as module
from fastwam.runs.checkpoint import Checkpoint, save_checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.seeds import first_evaluation_seed, training_episode_seed


def save(path, step, size=10):
    save_checkpoint(path, {"weights.pt": np.full(size, step), "a.json": [step]}, {"step": step})


def whole_step(path):
    checkpoint = Checkpoint.open(path)
    step = checkpoint.manifest["step"]
    assert {*checkpoint.read("weights.pt"), *checkpoint.read("a.json")} == {step}
    return step


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | arrays.arrays(st.sampled_from("?BIlfd"), (2, 3)),
        lambda inner: st.tuples(inner) | st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=5,
    )
)
def test_state_survives_a_checkpoint(tmp_path_factory, state):
    path = tmp_path_factory.mktemp("run") / "last"
    save_checkpoint(path, {"state.pt": state}, {})
    np.testing.assert_equal(Checkpoint.open(path).read("state.pt"), state)


def test_a_save_cut_short_at_any_operation_leaves_a_whole_checkpoint(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def mortal(function):
        def call(*args, **kwargs):
            if next(lives) == 0:
                raise Killed
            return function(*args, **kwargs)

        return call

    steps = []
    for moment in range(14):
        path = tmp_path / str(moment) / "last"
        save(path, 1)
        lives = iter(range(moment, -100, -1))
        with monkeypatch.context() as patch:
            for owner, name in ((os, "fsync"), (os, "rename"), (os, "replace"), (shutil, "rmtree")):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                save(path, 2)
            except Killed:
                steps.append(whole_step(path))
        save(path, 3)
        assert (whole_step(path), os.listdir(path.parent)) == (3, ["last"])  # noqa: PTH208
    assert steps == sorted(steps)
    assert set(steps) == {1, 2}


def test_a_write_that_the_disk_refuses_leaves_the_previous_checkpoint(tmp_path):
    save(tmp_path / "last", 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(FastwamError, match=r"too large.*intact"):
            save(tmp_path / "last", 2, size=1_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert whole_step(tmp_path / "last") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["last"]


@pytest.mark.parametrize("name", ["weights.pt", "a.json", "checkpoint.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 5)])
def test_a_damaged_checkpoint_is_named_as_such(tmp_path, name, damage):
    save(tmp_path / "last", 1)
    damage(tmp_path / "last" / name)
    with pytest.raises(InputError, match=f"damaged: {name}"):
        Checkpoint.open(tmp_path / "last")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "checkpoint.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Checkpoint.open(tmp_path)


def test_loading_runs_no_code_from_a_checkpoint(tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    monkeypatch.setitem(module._WRITERS, ".pt", lambda path, content: torch.save(content, path))
    save_checkpoint(tmp_path / "last", {"weights.pt": Payload()}, {})
    with pytest.raises(InputError, match="more than plain data"):
        Checkpoint.open(tmp_path / "last").read("weights.pt")
    assert not (tmp_path / "ran").exists()


def test_a_run_folder_means_its_best_or_else_its_last(tmp_path):
    save(tmp_path / "checkpoints/last", 2)
    assert whole_step(tmp_path) == 2
    save(tmp_path / "checkpoints/best", 1)
    assert whole_step(tmp_path) == 1


def test_runs_that_start_at_once_claim_separate_folders(tmp_path, monkeypatch):
    def claim(_):
        with RunFolder.claim(None, "a/b") as run:
            run.config.touch()
            return run.path

    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, range(16)))) == 16


@given(st.integers(0, 2**64), st.integers(0, 2**64), st.integers(0, 10**6))
def test_evaluation_never_takes_a_training_seed(seed, other, episode):
    assert training_episode_seed(other, episode) < first_evaluation_seed(seed) < 2**31 - 10**6


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.float32([-np.inf, 0.1]), np.float32([np.inf, 3])),
        spaces.Dict(a=spaces.Box(0, 255, (4, 4, 3), np.uint8), b=spaces.Discrete(3, start=1)),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(3),
    ],
)
def test_a_space_survives_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space

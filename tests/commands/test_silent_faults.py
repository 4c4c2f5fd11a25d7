"""Ways in which a wrong result could pass without a word."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hydra.utils import instantiate

import fastwam
from fastwam.errors import InputError
from fastwam.rewards import load_reward
from fastwam.runs import files
from fastwam.runs.seeds import own_randomness
from fastwam.training.schedules import at_start
from tests.toy import POINT, TINY_BC, TINY_SAC, write_demonstrations

FIXTURES = Path(__file__).parents[1] / "fixtures"
FROM_FRAMES = ["env=none", "algo=bc", *TINY_BC, "algo.frames=true", "algo.image_size=24"]


def change_a_reward(file):
    file["data/demo_1/rewards"][3] = 9


def change_a_frame(file):
    file["data/demo_1/obs/front_image"][3] = 200


def change_a_held_out_frame(file):
    file["data/demo_4/obs/front_image"][3] = 200


def swap_two_episodes(file):
    for old, new in ((0, 9), (1, 0), (9, 1)):
        file.move(f"data/demo_{old}", f"data/demo_{new}")


@pytest.fixture(scope="module")
def imitated(module_cli):
    write_demonstrations(module_cli.cwd / "demos.hdf5", episodes=5, frames=True)
    module_cli.ok("train", *FROM_FRAMES, "data.path=demos.hdf5", "steps=2", "run_dir=run")
    return module_cli


@pytest.mark.parametrize(
    "change", [change_a_reward, change_a_frame, change_a_held_out_frame, swap_two_episodes]
)
def test_resuming_refuses_changed_data(imitated, change, tmp_path):
    with h5py.File(shutil.copy(imitated.cwd / "demos.hdf5", tmp_path), "r+") as file:
        change(file)
    moved = f"data.path={tmp_path / 'demos.hdf5'}"
    assert "no longer holds" in imitated.refused("train", "resume=run", "steps=4", moved)


def test_a_reward_model_with_zeroed_weights_is_refused(tmp_path):
    with (shutil.copytree(FIXTURES / "reward_v1", tmp_path / "a") / "weights.pt").open(
        "r+b"
    ) as file:
        file.seek(20_000)
        file.write(bytes(4096))
    with pytest.raises(InputError, match=r"weights\.pt is damaged"):
        load_reward(tmp_path / "a")


@pytest.mark.parametrize("name", ["run_v1", "bc_v1", "bc_tokens_v1"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_policy_refuses_to_act_on_a_nan(name, value):
    with pytest.raises(InputError, match="state holds a NaN or an infinity"):
        fastwam.load_policy(FIXTURES / name).predict([value, 7.0])


def test_a_policy_refuses_frames_from_0_to_1():
    policy = fastwam.load_policy(FIXTURES / "pixel_run_v1")
    frames = policy.observation_space["image"].sample()
    assert policy.predict({"image": frames * 1.0})[0] == policy.predict({"image": frames})[0]
    with pytest.raises(InputError, match="image from 0 to 255, but it runs from 0 to 1"):
        policy.predict({"image": frames / frames.max()})


def test_statistics_follow_an_edit_to_a_users_env(cli):
    means = []
    for constant in (7.0, 80.0):
        source = f"def make(): return Shifted(Point(), lambda obs: obs * [1, {constant} / 7], None)"
        imports = "from gymnasium.wrappers import TransformObservation as Shifted"
        (cli.cwd / "mine.py").write_text(f"{imports}\nfrom tests.toy import Point\n{source}")
        mine = ["env=gym", "env._target_=mine.make", "~env.id", "~env.kwargs", "normalizer=zscore"]
        cli.ok("train", *mine, "steps=2", "eval.every=0", "video.episodes=0", f"run_dir={constant}")
        means.append(cli.json(f"{constant}/checkpoints/last/stats.json")["state"]["state"])
    assert [stats["global_mean"][1] for stats in means] == pytest.approx([7, 80])


def test_every_gpus_generator_is_put_back_and_an_unstarted_one_is_left_alone(monkeypatch):
    states = ["first", "second"]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", states.copy)
    monkeypatch.setattr(
        torch.cuda, "set_rng_state_all", lambda new: states.__setitem__(np.s_[:], new)
    )
    monkeypatch.setattr(
        torch.cuda, "manual_seed_all", lambda x: torch.cuda.set_rng_state_all([x, x])
    )
    for is_started, inside in ((True, [3, 3]), (False, ["first", "second"])):
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda answer=is_started: answer)
        with own_randomness(3):
            assert states == inside
        fastwam.load_policy(FIXTURES / "run_v1")
        assert states == ["first", "second"]


def test_a_wrappers_schedule_reaches_evaluation_and_the_replay(cli):
    limit = "wrapper.time_limit.max_path_length"
    schedule = [f"+schedule@{limit}=linear", f"{limit}.start=4", f"{limit}.end=12"]
    settings = ["env.wrappers=[time_limit]", *schedule, f"{limit}.end_fraction=0.5", "steps=40"]
    cli.ok("train", *POINT, *TINY_SAC, *settings, "run_dir=run")
    cli.ok("eval", "checkpoint=run", "seed=0", "episodes=3", "video.episodes=0", "run_dir=out")
    assert [episode["length"] for episode in cli.json("out/result.json")["episodes"]] == [12] * 3
    assert cli.json("out/result.json")["return_mean"] == cli.json("run/result.json")["return_mean"]


class LessonSchedule:
    """A wrapper's argument, whatever its name."""


class Halving:
    def __call__(self, progress_remaining):
        return progress_remaining / 2


def test_a_schedule_is_known_by_how_it_is_called_and_not_by_its_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    node = {"lessons": {"_target_": "mine.LessonSchedule"}, "scale": {"_target_": "mine.Halving"}}
    started = instantiate(at_start("wrapper.own", node))
    assert isinstance(started.lessons, LessonSchedule) and started.scale == 0.5


def slow_down_plots():
    from fastwam.evaluation.held_out import HeldOutEvaluator

    clock, waited = time.perf_counter, []
    time.perf_counter = lambda: clock() + sum(waited)
    HeldOutEvaluator.plot = lambda *_: waited.append(1000)


def test_the_training_clock_leaves_out_the_plot(cli):
    write_demonstrations(cli.cwd / "demos.hdf5", episodes=5)
    cli.prepare = (slow_down_plots,)
    settings = ["env=none", "algo=bc", *TINY_BC, "data.path=demos.hdf5", "steps=4", "eval.every=2"]
    cli.ok("train", *settings, "run_dir=run")
    result = cli.json("run/result.json")
    assert result["train_seconds"] < 1000 <= result["eval_seconds"]


@pytest.mark.parametrize("name", ["run_v1", "run_v2", "bc_tokens_v1"])
def test_loading_a_policy_imports_no_compiler_and_hydra_only_to_build_a_head(name):
    load = f"import sys, fastwam; fastwam.load_policy({str(FIXTURES / name)!r}).predict([0, 7])"
    unwanted = {"numba", "torch._dynamo", *(() if "bc" in name else ("hydra", "omegaconf"))}
    code = f"{load}; print({unwanted} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_files_are_synced_as_windows_allows(tmp_path, monkeypatch):
    def strict(descriptor):
        files.os.write(descriptor, b"")  # fails on a folder, and on a read-only descriptor
        synced.append(descriptor)

    synced = []
    monkeypatch.setattr(files.os, "fsync", strict)
    monkeypatch.setattr(files, "sys", type("sys", (), {"platform": "win32"}))
    files.write_text(tmp_path / "a.txt", "a")
    files.sync(tmp_path)
    assert len(synced) == 1

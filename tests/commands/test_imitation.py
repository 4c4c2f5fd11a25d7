import json
import shutil
import signal
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastwam
from tests.commands.test_resume import assert_same_run
from tests.data.layouts import write_lerobot
from tests.toy import POINT, TINY_BC, TINY_SAC, write_demonstrations

FIXTURES = Path(__file__).parents[1] / "fixtures"
NO_ENV = ["env=none", "algo=bc", "video.episodes=0"]


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return f"data.path={write_demonstrations(tmp_path_factory.mktemp('data') / 'point.hdf5')}"


@pytest.fixture(scope="module")
def cloned(module_cli, demos):
    module_cli.ok("train", *POINT, "algo=bc", *TINY_BC, demos, "steps=200", "run_dir=run")
    return module_cli


@pytest.mark.parametrize(
    ("algo", "more"), [("bc", "normalizer.stepwise=true"), ("bc_tokens", "normalizer=minmax")]
)
def test_each_policy_learns_and_a_copy_repeats_its_score(cli, demos, algo, more):
    overrides = [f"algo={algo}", more, *TINY_BC, demos, "steps=500", "eval.episodes=20"]
    cli.ok("train", *POINT, *overrides, "run_dir=run")
    result = cli.json("run/result.json")
    assert result["return_mean"] > -3
    assert result["success_final"] >= 0.9

    shutil.move(cli.cwd / "run/checkpoints/last", cli.cwd / "copy")
    cli.ok("eval", "checkpoint=copy", "seed=0", "episodes=20", "video.episodes=0", "run_dir=out")
    assert cli.json("out/result.json")["return_mean"] == result["return_mean"]


@pytest.mark.parametrize("algo", ["bc", "bc_tokens", "flow"])
def test_a_resumed_run_equals_the_unbroken_one_bit_for_bit(cli, demos, algo):
    overrides = [*POINT, f"algo={algo}", *TINY_BC, demos, "steps=200", "eval.every=50"]
    overrides += ["checkpoint.every=30", "eval.episodes=1"]
    cli.ok("train", *overrides, "run_dir=unbroken")
    for kind in (signal.SIGTERM, signal.SIGKILL):
        job = cli.start("train", *overrides, f"run_dir={kind.name}")
        while job.process.is_alive() and not (cli.cwd / kind.name / "checkpoints/last").exists():
            time.sleep(0.005)
        (job.process.kill if kind == signal.SIGKILL else job.process.terminate)()
        assert job.wait().code != 0
        assert "Resuming at step" in cli.ok("train", f"resume={kind.name}").stdout
        assert_same_run(cli, kind.name, "unbroken")


def test_each_env_keeps_its_own_chunk_until_it_is_used_up_or_the_episode_ends(cloned):
    policy = fastwam.load_policy(cloned.cwd / "run")
    left, right = np.array([[-0.9, 7]] * 2), np.array([[0.9, 7]] * 2)
    first, state = policy.predict(left)
    second, state = policy.predict(right, state, episode_start=np.array([False, True]))
    third, _ = policy.predict(left, state)
    assert np.sign([first, second, third])[..., 0].tolist() == [[1, 1], [1, -1], [1, -1]]
    assert policy.predict(left[0])[0].shape == (1,)
    with pytest.raises(ValueError, match=r"state of shape \(2,\), but got \(3,\)"):
        policy.predict(np.zeros(3))


def test_imitation_runs_appear_in_a_report(cloned):
    assert "Point-v0" in cloned.ok("report", "run", "run_dir=report").stdout


def test_without_a_simulator_errors_are_held_out_and_in_the_robots_units(cli):
    # Each joint starts anywhere, and is always sent 3 further on.
    starts = np.random.default_rng(0).uniform(-100, 100, (10, 1, 2))
    states = (starts + 3 * np.arange(40)[:, None]).astype(np.float32)
    write_lerobot(cli.cwd / "arm", [{"observation.state": s, "action": s + 3} for s in states])
    data = ["data.path=arm", "data.transforms=[{type:relative_joints}]"]
    done = cli.ok("train", *NO_ENV, *TINY_BC, *data, "steps=200", "run_dir=run")

    metrics = cli.json("run/result.json")["metrics"]
    ahead = np.minimum(np.arange(1, 40)[:, None] + np.arange(4), 39) - np.arange(39)[:, None]
    assert metrics["repeat_error"]["mean"] == pytest.approx(3 * ahead.mean(), rel=1e-4)
    assert metrics["action_error"]["mean"] < 0.1 * metrics["repeat_error"]["mean"]
    assert "Fitting 8 of 10 episodes" in done.stdout
    assert (cli.cwd / "run/predictions.png").read_bytes().startswith(b"\x89PNG")
    action, _ = fastwam.load_policy(cli.cwd / "run").predict({"observation.state": [50, -20]})
    np.testing.assert_allclose(action, [53, -17], atol=0.3)

    cli.ok("eval", "checkpoint=run/checkpoints/last", "run_dir=out")
    assert cli.json("out/result.json")["metrics"] == metrics


def test_a_policy_learns_from_frames_alone(cli):
    columns = np.random.default_rng(0).integers(4, 24, (5, 40))
    with h5py.File(cli.cwd / "dots.hdf5", "w") as file:
        for index, episode in enumerate(columns):
            frames = np.zeros((40, 32, 32, 3), np.uint8)
            for frame, column in zip(frames, episode, strict=True):
                frame[14:18, column : column + 4] = 255
            file[f"data/demo_{index}/obs/front_image"] = frames
            file[f"data/demo_{index}/actions"] = episode[:, None].astype(np.float32)
    overrides = ["data.horizon=1", "algo.execute=1", "algo.frames=true", "algo.image_size=32"]
    cli.ok("train", *NO_ENV, *TINY_BC, *overrides, "data.path=dots.hdf5", "steps=150", "run_dir=a")
    metrics = cli.json("a/result.json")["metrics"]
    assert metrics["action_error"]["mean"] < 0.25 * metrics["repeat_error"]["mean"]


def test_sac_learns_from_demonstrations_where_its_own_rewards_mislead(cli):
    write_demonstrations(cli.cwd / "noisy.hdf5", noise=3.0)  # which show what a mistake costs
    job = [*POINT, *TINY_SAC, "data.path=noisy.hdf5", "+env.kwargs.scale=-0.05", "algo.n_steps=1"]
    job += ["steps=1500", "eval.episodes=20"]
    for share in (0, 1):
        done = cli.ok("train", *job, f"algo.demonstration_share={share}", f"run_dir={share}")
        assert "Mixing in 20" in done.stdout
    without, mixed = (cli.json(f"{share}/result.json")["success_final"] for share in (0, 1))
    assert without < 0.5 < 0.8 < mixed


@pytest.fixture(scope="module")
def reach(module_cli):
    module_cli.ok("collect", "env.task=reach-v3", "episodes=2", "out=reach.hdf5")
    return module_cli


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("wrapper.action_repeat.repeat=1", "action repeat 2, but env.wrappers has 1"),
        ("algo=bc env=metaworld_official", "action repeat 2, but env.wrappers has 1"),
        (
            "algo=bc env.wrappers=[action_repeat,frame_stack]",
            "39} and action {'action': 4}, but reach",
        ),
        ("algo=td3", "TD3 takes no demonstrations"),
        ("algo=bc algo.execute=99", "execute=99 exceeds data.horizon"),
        ("algo=bc algo.state_dims=40", "the data's state has 39"),
        ("algo=bc algo.frames=true", "frames"),
        ("algo=bc data.path=null", "data.path= is required"),
    ],
)
def test_data_that_does_not_suit_the_run_is_refused(reach, overrides, cause):
    assert cause in reach.refused(
        "train", "env.task=reach-v3", "data.path=reach.hdf5", *overrides.split()
    )


@pytest.mark.parametrize("algo", ["bc", "bc_tokens"])
def test_a_checkpoint_of_format_1_still_acts(algo):
    recorded = json.loads((FIXTURES / "actions_v1.json").read_text())
    actions, _ = fastwam.load_policy(FIXTURES / f"{algo}_v1").predict(recorded["observations"])
    np.testing.assert_allclose(actions, recorded[algo], atol=1e-5)


def test_a_rare_gripper_command_is_learned_at_its_full_size(cli):
    time, grip = np.linspace(0, 1, 200), np.append(np.zeros(199), 100.0)
    columns = {"action": np.stack([time, grip], 1), "state": np.stack([time, grip > 0], 1)}
    write_lerobot(cli.cwd / "arm", [columns, {key: 0.999 * x for key, x in columns.items()}])
    job = ["train", *NO_ENV, *TINY_BC, "data.path=arm", "data.horizon=1", "algo.execute=1"]
    assert "Warning" not in cli.ok(*job, "steps=1500", "run_dir=run").stdout
    assert fastwam.load_policy(cli.cwd / "run").predict([1, 1])[0][1] == pytest.approx(100, abs=15)


def test_actions_beyond_the_envs_bounds_are_refused_and_episodes_beyond_its_time_named(cli):
    columns = {"action": np.linspace(-90, 90, 30)[:, None], "state": np.zeros((30, 2))}
    write_lerobot(cli.cwd / "arm", [columns])
    limit = ["env.wrappers=[time_limit]", "wrapper.time_limit.max_path_length=10"]
    job = ["train", *POINT, *limit, "algo=bc", "data.path=arm", "steps=1"]
    assert "runs from -90 to 90, and its bounds from -1 to 1" in cli.refused(*job)
    said = cli.ok(*job, "data.allow=[bounds]").stdout
    assert "up to 30 steps. wrapper.time_limit.max_path_length is 10" in said

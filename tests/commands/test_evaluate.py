import json
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest

import fastwam
from fastwam.runs.checkpoint import Checkpoint, save_checkpoint
from tests.toy import POINT, TINY_SAC, Point

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = ["episodes=2", "video.episodes=0"]


@pytest.mark.parametrize("mode", ["none", "running", "minmax", "quantile", "zscore", "const"])
def test_a_copied_checkpoint_repeats_its_logged_score(cli, mode):
    overrides = [f"normalizer={mode}", "steps=120", "eval.every=40", "seed=3", "run_dir=run"]
    cli.ok("train", *POINT, *TINY_SAC, *overrides)
    evaluations = cli.jsonl("run/evaluations.jsonl")
    best = max(evaluations, key=lambda line: (line["success_final"], line["return_mean"]))
    for name in ("best", "last"):
        shutil.move(cli.cwd / "run/checkpoints" / name, cli.cwd / f"é {name}")
    shutil.rmtree(cli.cwd / ".cache", ignore_errors=True)

    overrides = ["seed=3", "episodes=3", "video.episodes=0", "run_dir=out"]
    cli.ok("eval", "checkpoint=['é best','é last']", *overrides)
    results = cli.json("out/result.json")["results"]
    for replayed, logged in zip(results, [best, evaluations[-1]], strict=True):
        for name in ("step", "return_mean", "success_any", "success_final"):
            assert replayed[name] == logged[name]

    policy, env, episode = (
        fastwam.load_policy(cli.cwd / "é last"),
        Point(),
        results[1]["episodes"][0],
    )
    obs, total = env.reset(seed=episode["seed"])[0], 0.0
    for _ in range(20):
        obs, reward, *_ = env.step(policy.predict(obs)[0])
        total += reward
    assert total == pytest.approx(episode["return"], rel=1e-5)


@pytest.fixture(scope="module")
def trained(module_cli):
    """Two short runs on Meta-World whose observations differ in size."""
    short = [*TINY_SAC, "steps=40", "eval.every=0", "video.episodes=0", "normalizer=none"]
    short.append("wrapper.time_limit.max_path_length=10")
    module_cli.ok("train", *short, "env.task=reach-v3", "run_dir=plain")
    module_cli.ok("train", *short, "env.wrappers=[time_limit,frame_stack]", "run_dir=stacked")
    return module_cli


def test_eval_prints_intervals_lists_episodes_and_films(trained, opengl):
    overrides = ["episodes=3", "video.episodes=2", "video.resolution=[64,48]", "run_dir=ré 1"]
    done = trained.ok("eval", "checkpoint=plain", *overrides)
    result = trained.json("ré 1/result.json")
    assert done.stdout.count("95% interval") == 4
    assert result["return_mean"] == pytest.approx(
        np.mean([e["return"] for e in result["episodes"]])
    )
    low, high = result["intervals"]["return_mean"]
    assert low < result["return_mean"] < high
    videos = sorted((trained.cwd / "ré 1/videos").iterdir())
    assert [imageio_ffmpeg.count_frames_and_secs(str(path))[0] for path in videos] == [6, 6]


def test_several_checkpoints_are_filmed_side_by_side(trained, opengl):
    trained.ok(
        "eval",
        "checkpoint=[plain,stacked]",
        "episodes=1",
        "video.resolution=[64,48]",
        "run_dir=two",
    )
    (video,) = (trained.cwd / "two/videos").iterdir()
    assert next(imageio_ffmpeg.read_frames(str(video)))["size"] == (128, 48)
    assert imageio_ffmpeg.count_frames_and_secs(str(video))[0] == 11


@pytest.mark.parametrize(
    ("override", "task", "length"),
    [
        ("env.task=push-v3", "push-v3", 5),
        ("wrapper.action_repeat.repeat=5", "reach-v3", 2),
        ("env.wrappers=[time_limit]", "reach-v3", 10),
        ("env=metaworld", "reach-v3", 100),
    ],
)
def test_env_overrides_apply_to_the_stored_config(trained, tmp_path, override, task, length):
    trained.ok("eval", "checkpoint=plain", override, *QUICK, f"run_dir={tmp_path}")
    result = trained.json(tmp_path / "result.json")
    assert (result["task"], result["episodes"][0]["length"]) == (task, length)


def test_a_wrapper_that_the_run_never_knew_can_be_added(trained, tmp_path):
    short = ["+wrapper.short._target_=gymnasium.wrappers.TimeLimit"]
    short += ["+wrapper.short.max_episode_steps=3", "env.wrappers=[short]"]
    trained.ok("eval", "checkpoint=plain", *short, *QUICK, f"run_dir={tmp_path}")
    assert trained.json(tmp_path / "result.json")["episodes"][0]["length"] == 3


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("", "checkpoint= is required"),
        ("checkpoint=nowhere", "nowhere does not exist"),
        ("checkpoint=plain/tensorboard", "neither a checkpoint nor a run"),
        ("checkpoint=plain env.tsak=push-v3", "Did you mean env.task?"),
        ("checkpoint=plain env=gym", "Box(39,) to Box(4,), but Pendulum-v1 needs Box(3,)"),
        ("checkpoint=plain run_dir=stacked", "stacked is not empty"),
    ],
)
def test_a_mistake_gives_one_message(trained, overrides, cause):
    assert cause in trained.refused("eval", *overrides.split())


def test_a_policy_refuses_an_observation_of_another_size(trained):
    policy = fastwam.load_policy(trained.cwd / "plain")
    assert policy.predict(np.zeros((5, 39)))[0].shape == (5, 4)
    with pytest.raises(ValueError, match=r"\(39,\), but got \(1,\)"):
        policy.predict(np.zeros(1))


def rewrite_config(source, target, group, settings):
    checkpoint = Checkpoint.open(source)
    files = {name: checkpoint.read(name) for name in checkpoint.manifest["files"]}
    files["config.yaml"][group] |= settings
    save_checkpoint(target, files, {"step": 0})


@pytest.mark.parametrize(
    ("group", "settings"),
    [
        ("env", {"task": {"_target_": "pathlib.Path.touch"}}),
        ("env", {"_target_": "fastwam.envs.GymEnv", "id": "this:Env-v0"}),
        ("env", {"task": "${oc.create:{a:1}}"}),
        ("algo", {"_target_": "this.Agent"}),
    ],
)
def test_a_stored_config_imports_nothing_without_trust(trained, tmp_path, group, settings):
    rewrite_config(trained.cwd / "plain", tmp_path / "foreign", group, settings)
    command = ["eval", f"checkpoint={tmp_path / 'foreign'}", *QUICK, f"--config-dir={tmp_path}"]
    assert "trust=true" in trained.refused(*command)


def test_trust_or_the_users_own_config_admits_a_class(trained, tmp_path):
    target = "fastwam.envs.metaworld.MetaWorldEnv"
    rewrite_config(trained.cwd / "plain", tmp_path / "mine", "env", {"_target_": target})
    (tmp_path / "conf/env").mkdir(parents=True)
    (tmp_path / "conf/env/mine.yaml").write_text(f"_target_: {target}")
    for permit in ("trust=true", f"--config-dir={tmp_path / 'conf'}"):
        assert (
            "Return" in trained.ok("eval", f"checkpoint={tmp_path / 'mine'}", *QUICK, permit).stdout
        )


def test_a_run_of_format_1_still_acts_and_resumes(cli):
    recorded = json.loads((FIXTURES / "actions_v1.json").read_text())
    actions, _ = fastwam.load_policy(FIXTURES / "run_v1").predict(recorded["observations"])
    np.testing.assert_allclose(actions, recorded["sac"], atol=1e-5)
    shutil.copytree(FIXTURES / "run_v1", cli.cwd / "run")
    cli.ok("train", "resume=run", "steps=50")
    assert "hold_rate: 0.0" in (cli.cwd / "run/config.yaml").read_text()  # as it began
    assert [line["step"] for line in cli.jsonl("run/evaluations.jsonl")] == [40, 50]


def test_a_run_from_frames_keeps_its_wrappers_under_another_env(cli):
    shutil.copytree(FIXTURES / "pixel_run_v1", cli.cwd / "run")
    for name, more in {"stored": [], "chosen": ["env=gym"]}.items():
        cli.ok("eval", "checkpoint=run", *more, *QUICK, f"run_dir={name}")
    assert cli.json("chosen/result.json")["episodes"] == cli.json("stored/result.json")["episodes"]


def test_a_users_own_run_needs_no_trust_but_a_strangers_copy_of_it_does(cli):
    own = ["env.id=tests.toy:Point-v0", *TINY_SAC, "steps=20"]
    assert "trust=true" not in cli.ok("train", *POINT, *own, "run_dir=run").stdout
    cli.ok("train", "resume=run", "steps=40")
    cli.ok("eval", "checkpoint=run", *QUICK)
    rewrite_config(cli.cwd / "run", cli.cwd / "edited", "env", {"kwargs": {"scale": 2}})
    assert "trust=true" in cli.refused("eval", "checkpoint=edited", *QUICK)

    cli.environ["FASTWAM_CACHE"] += "_of_somebody_else"
    assert "trust=true" in cli.ok("train", "resume=run", "steps=60", "trust=true").stdout
    assert "trust=true" in cli.refused("eval", "checkpoint=run/checkpoints/last", *QUICK)

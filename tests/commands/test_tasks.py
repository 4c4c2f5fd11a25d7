"""One policy for several tasks. `Left` and `Right` look alike, and differ in where to stop."""

import csv

import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest
from torch.testing import assert_close

from fastwam import load_policy
from fastwam.agents import FastSAC
from fastwam.agents.state import restore
from fastwam.config.tasks import task_names
from fastwam.data import load_episodes
from fastwam.envs import EpisodeMonitor
from fastwam.envs.mixture import TaskMixture
from fastwam.errors import InputError
from fastwam.runs.checkpoint import Checkpoint
from tests.toy import POINT, TINY_BC, TINY_SAC, Aimed, write_demonstrations

BOTH = [*POINT, "env.id=[Left-v0,Right-v0]"]
SMALL = [*TINY_SAC, "algo.critic_arch=[32,32]", "algo.train_freq=1"]
CENTRE = np.float32([0, 7])


def assert_resumes_exactly(cli, job, middle, end):
    cli.ok("train", *job, f"steps={end}", "run_dir=whole")
    cli.ok("train", *job, f"steps={middle}", "run_dir=broken")
    assert "Warning" not in cli.ok("train", "resume=broken", f"steps={end}").stdout
    whole, broken = (Checkpoint.open(cli.cwd / x / "checkpoints/last") for x in ("whole", "broken"))
    assert_close(broken.read("weights.pt"), whole.read("weights.pt"), rtol=0, atol=0)


@pytest.fixture(scope="module")
def trained(module_cli):
    job = ["steps=6000", "eval.every=1000", "eval.stop_at=1", "eval.confirm_episodes=10"]
    job += ["algo.learning_rate=3e-3", "algo.gamma=0.8", "video.episodes=1", "run_dir=run"]
    module_cli.said = module_cli.ok("train", *BOTH, *SMALL, *job).stdout
    return module_cli


def test_sac_learns_tasks_with_unlike_rewards_and_stops_when_each_is_solved(trained):
    result = trained.json("run/result.json")
    assert result["solved"] and result["steps"] < 6000
    tasks = result["tasks"]
    assert [own["success_final"] for own in tasks.values()] == [1, 1]
    assert result["return_mean"] == pytest.approx(
        np.mean([x["return_mean"] for x in tasks.values()])
    )
    assert "Right-v0  success 100%" in trained.said
    head = load_policy(trained.cwd / "run").actor.network.head
    assert 30 < head.low[1] / head.low[0] < 300


def test_swapping_the_name_swaps_the_behaviour_and_none_is_guessed(trained):
    run = trained.cwd / "run"
    left, right = (load_policy(run, task=x).predict(CENTRE)[0] for x in ("left-V0", " Right-v0"))
    assert left < -0.5 < 0.5 < right
    with pytest.raises(InputError, match="needs a task"):
        load_policy(run).predict(CENTRE)
    with pytest.raises(InputError, match="The nearest are 'Right-v0'"):
        load_policy(run, task="Rihgt")

    job = ["eval", "checkpoint=run", "episodes=4", "video.episodes=0"]
    trained.ok(*job, "task=Left-v0", "run_dir=swapped")
    scores = trained.json("swapped/result.json")
    assert [own["success_final"] for own in scores["tasks"].values()] == [1, 0]
    assert scores["success_final"] == 0.5 and len(scores["episodes"]) == 8
    trained.ok(*job, "env.id=Right-v0", "run_dir=one")
    assert trained.json("one/result.json")["success_final"] == 1
    assert "no task 'Point-v0'" in trained.refused(*job, "env.id=Point-v0")


def test_the_video_is_one_grid_and_the_report_has_each_task(trained):
    (video,) = (trained.cwd / "run/videos").iterdir()
    assert next(imageio_ffmpeg.read_frames(str(video)))["size"] == (64, 32)
    trained.ok("report", "run", "run_dir=report")
    tables = [list(csv.DictReader(x.open())) for x in (trained.cwd / "report").rglob("*.csv")]
    assert {"Left-v0", "Right-v0", "all 2 tasks"} <= {
        x.get("task") for rows in tables for x in rows
    }


def test_the_export_takes_the_task(trained):
    trained.ok("export", "checkpoint=run", "out=policy.onnx")
    inputs = {"observation": np.stack([CENTRE] * 2), "task_index": np.array([1, 0])}
    (actions,) = onnxruntime.InferenceSession(trained.cwd / "policy.onnx").run(None, inputs)
    expected = [
        load_policy(trained.cwd / "run", task=x).predict(CENTRE)[0] for x in ("Right-v0", "Left-v0")
    ]
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_a_new_run_keeps_its_parents_tasks_and_takes_no_others(trained):
    job = ["train", *POINT, "init=run", "steps=1", "reward.signal=success"]
    trained.ok(*job, "env.id=Right-v0", "run_dir=child")
    assert trained.jsonl("child/evaluations.jsonl")[0]["success_final"] == 1
    assert load_policy(trained.cwd / "child").spec.tasks == ("Left-v0", "Right-v0")
    assert "has the tasks Left-v0, Right-v0, but this run has Point-v0" in trained.refused(*job)


@pytest.fixture
def pooled(cli):
    write_demonstrations(cli.cwd / "Left-v0.hdf5", aim=-0.5)
    write_demonstrations(cli.cwd / "Right-v0.hdf5", aim=0.5)
    return "data.path=[Right-v0.hdf5,Left-v0.hdf5]"


def test_a_run_with_several_tasks_and_demonstrations_resumes_exactly(cli, pooled):
    assert_resumes_exactly(cli, [*BOTH, *SMALL, pooled, "n_envs=2"], 130, 300)


def test_imitation_learns_each_task_from_its_own_file(cli, pooled):
    cli.ok("train", *BOTH, "algo=bc", *TINY_BC, pooled, "steps=400", "run_dir=run")
    tasks = cli.json("run/result.json")["tasks"]
    assert [own["success_final"] for own in tasks.values()] == [1, 1]
    other = "env.id=[Left-v0,Point-v0]"
    assert "has no demonstrations" in cli.refused("train", *POINT, other, "algo=bc", pooled)


def test_pooled_data_names_its_tasks_after_its_files_only_if_that_is_asked_for(cli, pooled):
    job = ["train", "env=none", "algo=bc", *TINY_BC, pooled, "steps=2"]
    cli.ok(*job, "run_dir=plain")
    assert not load_policy(cli.cwd / "plain").spec.tasks
    said = cli.ok(*job, "data.by_task=true", "data.episodes=2", "run_dir=told").stdout
    assert "Fitting 2 of 4" in said  # one of each task
    assert load_policy(cli.cwd / "told").spec.tasks == ("Right-v0", "Left-v0")


def test_collect_records_each_task_with_its_own_expert(cli):
    cli.ok("collect", "env.task=[reach-v3,window-open-v3]", "episodes=2", "out=demos.hdf5")
    episodes = load_episodes(cli.cwd / "demos.hdf5")
    assert [episode.task for episode in episodes] == ["reach-v3"] * 2 + ["window-open-v3"] * 2
    assert all(episode.successes.any() and not episode.successes[0] for episode in episodes)


@pytest.mark.parametrize(("name", "count"), [("MT10", 10), ("mt50", 50)])
def test_a_suite_stands_for_its_tasks(name, count):
    tasks = task_names({"_target_": "fastwam.envs.MetaWorldEnv", "task": name})
    assert len(set(tasks)) == count and "window-open-v3" in tasks


def test_episodes_and_batches_each_follow_their_own_weights():
    env = TaskMixture({2: EpisodeMonitor(Aimed(0)), 0: EpisodeMonitor(Aimed(1))}, 3)
    env.weights = [9, 1]
    starts = [env.reset(seed=seed)[0] for seed in range(600)]
    rare = [obs["state"][0] for obs in starts if obs["task_code"][0]]
    assert len(rare) == pytest.approx(60, abs=20)
    assert min(rare) < -0.8 < 0.8 < max(rare)  # the draw of the task is not that of the start

    model = FastSAC("MultiInputPolicy", env, learning_starts=9999, seed=0).learn(2000)
    for weights, expected in (([1, 1, 1], [0.5, 0, 0.5]), ([3, 1, 1], [0.75, 0, 0.25])):
        model.task_weights = weights
        shares = model._draw(1, 2000).observations[0, :, -3:].mean(0)
        np.testing.assert_allclose(shares, expected, atol=0.05)


def test_an_unsolved_task_gets_most_of_the_steps_and_of_the_batches(trained):
    job = [*BOTH, "init=run", "steps=4000", "algo.learning_rate=0", "algo.learning_starts=9999"]
    trained.ok("train", *job, "+env.kwargs.aim=0.5", "run_dir=uneven")  # which `Left` never reaches
    state = Checkpoint.open(trained.cwd / "uneven/checkpoints/last").read("resume.pt")
    left, right = state["task_shares"]
    assert left < 0.05 and right > 0.8
    (codes,) = (x for (_, k), (_, x) in state["agent"]["buffer"][1]["parts"][1] if k == "task_code")
    assert codes[2000:, 0, 0, 0].mean() > 0.7
    left, right = restore(None, state["agent"]["model"][1]["task_weights"], "the weights")
    assert left > 2 * right


def test_emphasis_scales_only_the_actors_weights_for_the_task():
    env = TaskMixture({0: Aimed(0), 1: Aimed(1)}, 2)
    plain, emphatic = (
        FastSAC("MultiInputPolicy", env, buffer_size=10, task_emphasis=x, seed=0).policy
        for x in (1, 10)
    )
    expected = plain.state_dict()
    for name in ("actor.weight0", "actor_average.weight0"):
        expected[name][:, -2:] *= 10
    assert_close(emphatic.state_dict(), expected)

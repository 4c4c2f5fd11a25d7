"""Files that each version of each format wrote. Others are tested beside their code."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fastwam import load_policy
from fastwam.agents import FastSAC
from fastwam.agents.state import restore
from fastwam.data import load_stats
from fastwam.data.stats_file import stats_to_json
from fastwam.policies.description import describe_policy
from fastwam.reports.runs import read_runs
from fastwam.rewards.fitted import FittedReward
from fastwam.rewards.models import score_frames
from fastwam.runs.checkpoint import Checkpoint
from fastwam.training.migration import read_state
from tests.toy import SEEN_POINT, TINY_SAC, Point, draw_point, write_demonstrations

FIXTURES = Path(__file__).parent / "fixtures"


def test_statistics_of_format_1_open_whole():
    path = FIXTURES / "bc_v1/stats.json"
    stats = load_stats(path)
    np.testing.assert_allclose(stats["state"]["state"]["global_max"], [0.8861122, 7.0])
    assert stats_to_json(stats) == json.loads(path.read_text())


def test_a_result_of_format_1_is_still_reported():
    (run,) = read_runs([FIXTURES / "run_v1"])
    assert run.status == "finished"
    assert run.evaluations[-1]["return_mean"] == -8.430790367536247


@pytest.mark.parametrize(
    ("name", "given"), [("reward_v1", [0.490171, 0.599715]), ("reward_v2", [0.414639, 0.768066])]
)
def test_a_stored_reward_model_gives_the_rewards_that_it_gave(name, given):
    reward = FittedReward.load(FIXTURES / name)
    assert (reward.spec.method, reward.spec.camera) == ("progress", "front")
    assert [clip.shape for clip in reward.clips] == [(12, 16, 16, 3)] * 3
    rewards = score_frames(reward.model, reward.clips[0][[0, -1]])
    np.testing.assert_allclose(rewards, given, atol=1e-5)


def test_a_stored_reward_model_of_two_cameras_gives_the_rewards_that_it_gave():
    reward = FittedReward.load(FIXTURES / "reward_v3")
    assert (reward.spec.camera, reward.spec.further_cameras) == ("front", ["wrist"])
    rewards = score_frames(reward.model, reward.clips[0][[0, -1]])
    np.testing.assert_allclose(rewards, [0.273883, 0.761919], atol=1e-5)


def test_a_classifier_that_holds_only_first_frames_trains_without_refits(cli):
    stored = FittedReward.load(FIXTURES / "reward_v1")
    spec = replace(stored.spec, method="classifier")
    FittedReward(spec, stored.model, [clip[:1] for clip in stored.clips]).save(cli.cwd / "old")
    job = [*SEEN_POINT, *TINY_SAC, "reward.path=old", "reward.refit.every=4", "steps=12"]
    assert "holds no videos to refit on" in cli.refused("train", *job)
    cli.ok("train", *job, "reward.refit.every=0")


def test_a_spec_of_format_2_only_adds_to_format_1():
    first, second = (json.loads((FIXTURES / f"spec_v{n}.json").read_text()) for n in (1, 2))
    assert describe_policy(load_policy(FIXTURES / "bc_v1", limits={"speed": 0.5}).spec) == second
    assert second == first | {"format_version": 2, "action": first["action"] | {"speed": [0.5]}}


def test_a_run_of_format_1_from_frames_and_a_learned_reward_still_acts_and_resumes(cli):
    stacks = [np.tile(draw_point(x)[::2, ::2], 2) for x in (-0.8, 0.05, 0.6)]
    actions, _ = load_policy(FIXTURES / "pixel_run_v1").predict({"image": stacks})
    np.testing.assert_allclose(actions[:, 0], [0.365375, 0.314831, 0.293045], atol=1e-5)
    for name in ("pixel_run_v1", "reward_v1"):
        shutil.copytree(FIXTURES / name, cli.cwd / name)
    cli.ok("train", "resume=pixel_run_v1", "steps=50")
    assert [line["step"] for line in cli.jsonl("pixel_run_v1/evaluations.jsonl")] == [30, 50]


def stored_state(run):
    """Return a run's weights, its optimiser's steps, and the actions in its buffer."""
    last = Checkpoint.open(run / "checkpoints/last")
    state = last.read("resume.pt")["agent"]
    (_, optimizer), *_ = sorted(x for x in state["optimizers"].items() if "optimizer" in x[0])
    steps = optimizer["steps"] if "steps" in optimizer else optimizer["state"][0]["step"]
    if last.version == 1:
        actions = state["buffer"] and state["buffer"]["rows"]["actions/"]
    else:
        actions = state["buffer"][1] and state["buffer"][1]["actions"][1]
    return last.read("weights.pt"), int(steps), actions


@pytest.mark.parametrize(
    "name", ["bc_run_v1", "td3_run_v1", "run_v2", "bc_run_v2", "her_run_v2", "run_v3", "bc_run_v3"]
)
def test_a_stored_run_acts_alike_and_learns_on_from_all_its_state(cli, name):
    recorded = json.loads((FIXTURES / name / "actions.json").read_text())
    actions, _ = load_policy(FIXTURES / name).predict(recorded["observations"])
    np.testing.assert_allclose(actions, recorded["actions"], atol=1e-5)

    write_demonstrations(cli.cwd / "demos.hdf5", episodes=5)
    shutil.copytree(FIXTURES / name, cli.cwd / "run")
    assert "Warning" not in cli.ok("train", "resume=run", "steps=60").stdout
    assert [line["step"] for line in cli.jsonl("run/evaluations.jsonl")] == [40, 60]
    old, old_steps, old_actions = stored_state(FIXTURES / name)
    new, steps, actions = stored_state(cli.cwd / "run")
    assert 0 < old_steps < steps <= old_steps + 32
    changes = [(new[key] - old[key]).abs().max() for key in old if "weight" in key]
    assert 0 < max(changes) < 0.1
    if not name.startswith("bc"):
        is_kept = (actions[: len(old_actions)] == old_actions).all((1, 2))
        new_rows = 20 // actions.shape[1]
        assert is_kept.sum() == min(len(actions) - new_rows, 2 * new_rows)  # a small one goes round


def test_a_buffer_of_format_2_keeps_its_observations():
    last = Checkpoint.open(FIXTURES / "run_v2/checkpoints/last")
    agent, old = FastSAC("MlpPolicy", Point()), last.read("resume.pt")["agent"]["buffer"][1]
    buffer = restore(agent.replay_buffer, read_state(last, agent)["agent"]["buffer"], "buffer")
    for name in ("observations", "next_observations", "rewards"):
        np.testing.assert_array_equal(getattr(buffer, name)[: buffer.size()], old[name][1])


def test_an_agent_that_sb3_saved_under_the_first_release_acts_alike_and_learns_on():
    model = FastSAC.load(FIXTURES / "sb3_model_v1.zip", env=Point(), device="cpu")
    action, _ = model.predict(np.array([0.5, 7.0], np.float32), deterministic=True)
    np.testing.assert_allclose(action, [-0.47685707], atol=1e-5)
    assert model.learn(32, reset_num_timesteps=False)._n_updates > 16


@pytest.mark.parametrize(("version", "covers"), [(1, False), (2, True)])
def test_chunks_are_normalised_as_a_stored_tokenizers_own_were(cli, version, covers):
    stored = [f"tokenizer.path={FIXTURES}/tokenizer_folder_v{version}", "data.horizon=2"]
    job = ["env=none", "algo=bc_tokens", "algo.execute=1", "steps=2", "run_dir=run"]
    write_demonstrations(cli.cwd / "demos.hdf5", episodes=5)
    cli.ok("train", *job, *stored, "data.path=demos.hdf5")
    assert cli.json("run/checkpoints/last/layout.json")["cover_actions"] is covers


def test_trials_of_format_1_go_on_after_their_answers(cli):
    for name in ("trials_v1", "run_v2", "bc_run_v2"):
        shutil.copytree(FIXTURES / name, cli.cwd / name)
    cli.ok("trials", "resume=trials_v1", "trust=true", "max_trials=1")
    assert cli.json("trials_v1/result.json")["successes"] == [1, 0]

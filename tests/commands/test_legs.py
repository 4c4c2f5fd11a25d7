"""DeepMind Control, batched simulators, and the recipes that follow from an env."""

import numpy as np
import pytest
import yaml

from fastwam import load_policy
from fastwam.envs import DMControlEnv
from fastwam.envs.dmc import _import_suite
from fastwam.training.envs import EnvFactory
from fastwam.training.problem import Problem
from tests.commands.test_train import events
from tests.toy import POINT, TINY_SAC

BRIEF = ["video.episodes=0", "eval.episodes=2", "run_dir=run"]
QUICK = [*TINY_SAC, *BRIEF]
WRAPPERS = {
    "repeat": {"_target_": "fastwam.envs.ActionRepeat", "repeat": 2},
    "limit": {"_target_": "fastwam.envs.EnforceMaxPathLength", "max_path_length": 200},
}


@pytest.mark.parametrize("task", ["quadruped-run", "finger-turn-hard", "cup-catch"])
def test_a_task_plays_as_dm_control_does(task):
    env = DMControlEnv(task)
    domain, name = task.replace("cup", "ball_in_cup").split("-", 1)
    theirs = _import_suite().load(domain, name.replace("-", "_"), {"random": 3})
    env.reset(seed=1)
    ours, _ = env.reset(seed=3), theirs.reset()
    for action in np.random.default_rng(0).uniform(-1, 1, (20, *env.action_space.shape)):
        ours, step = env.step(action), theirs.step(action)
    assert ours[0] == pytest.approx(np.hstack([np.ravel(x) for x in step.observation.values()]))
    assert ours[1:4] == (step.reward, False, False)


@pytest.mark.parametrize(
    ("env", "wrappers", "facts"),
    [
        ({"_target_": "DMControlEnv", "task": "cartpole-balance"}, ["repeat"], (500, False, 0.98)),
        ({"_target_": "GymEnv", "id": "Hopper-v5"}, [], (1000, False, 0.99)),
        ({"_target_": "GymEnv", "id": "Pendulum-v1"}, [], (200, False, 0.95)),
        ({"_target_": "EnvPoolEnv", "id": "Pendulum-v1"}, [], (200, False, 0.95)),
        ({"_target_": "MetaWorldEnv", "task": "push-v3"}, ["limit", "repeat"], (100, True, 0.95)),
        ({"_target_": "GymEnv", "id": "Point-v0"}, [], (None, True, 0.95)),
    ],
)
def test_the_discount_follows_from_the_episodes_length(env, wrappers, facts, tmp_path):
    env = env | {"_target_": f"fastwam.envs.{env['_target_']}"}
    stacks = {"wrappers": wrappers, "eval_wrappers": wrappers}
    problem = Problem.of(EnvFactory(env | stacks, WRAPPERS, tmp_path))
    assert (problem.episode_steps, problem.has_success, problem.discount) == facts


@pytest.mark.parametrize(
    ("problem", "special"),
    [
        (Problem(1000, False, 3), []),
        (Problem(1000, False, 8), ["long_horizon"]),
        (Problem(500, False, 21), ["many_joints"]),
    ],
)
def test_ant_and_the_humanoid_get_recipes_that_hopper_does_not(problem, special):
    assert problem.recipes == ["no_success", "long_episodes", *special]


@pytest.mark.parametrize(
    ("envs", "n_steps", "batch_size"), [(1, 2048, 64), (3, 640, 64), (50, 64, 100)]
)
def test_ppos_envs_share_one_rollout(cli, envs, n_steps, batch_size):
    job = ["algo=ppo", "env=envpool", "env.id=CartPole-v1", f"n_envs={envs}", "algo.n_epochs=1"]
    cli.ok("train", *job, *BRIEF, "steps=1")
    algo = yaml.safe_load((cli.cwd / "run/config.yaml").read_text())["algo"]
    assert (algo["n_steps"], algo["batch_size"]) == (n_steps, batch_size)
    assert cli.json("run/result.json")["steps"] == envs * n_steps


@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_a_deterministic_baseline_first_explores_a_walker_at_random(cli, algo):
    cli.ok("train", f"algo={algo}", "env=gym", "env.id=Hopper-v5", *BRIEF, "steps=10")
    config = yaml.safe_load((cli.cwd / "run/config.yaml").read_text())
    assert config["algo"]["learning_starts"] == 10_000


def test_dmc_trains_under_its_recipe_and_the_users_own_settings(cli, opengl):
    film = ["video.episodes=1", "video.max_steps=3", "video.resolution=[32,32]"]
    cli.ok(
        "train", "env=dmc", "env.task=cartpole-balance", *QUICK, *film, "steps=50", "algo.n_steps=2"
    )
    config = yaml.safe_load((cli.cwd / "run/config.yaml").read_text())
    assert [config["algo"][key] for key in ("gamma", "hold_rate", "n_steps")] == [0.98, 0, 2]
    assert cli.json("run/result.json")["sim_steps"] == 100
    assert (cli.cwd / "run/videos/episode_000.mp4").stat().st_size


@pytest.mark.parametrize("kind", ["SameStep", "tensors"])
def test_any_vector_env_learns_resumes_and_replays(cli, kind):
    (cli.cwd / "conf/env").mkdir(parents=True)
    (cli.cwd / "conf/env/walk.yaml").write_text(f"_target_: tests.batches.make\nkind: {kind}\n")
    own = "--config-dir=conf"
    job = [own, "env=walk", "n_envs=4", *QUICK, "eval.stop_at=null"]
    cli.ok("train", *job, "steps=1000", "algo.learning_rate=0.01")
    assert "goes on with a new episode" in cli.ok("train", own, "resume=run", "steps=1200").stdout
    assert events(cli.cwd / "run").Scalars("reward_terms/place")
    cli.ok("eval", own, "checkpoint=run/checkpoints/last", "video.episodes=0", "run_dir=scored")
    assert cli.json("scored/result.json")["return_mean"] > 2  # standing still earns 0


def test_envpool_repeats_its_evaluation_and_hides_keys_from_the_actor(cli, opengl):
    job = ["env=envpool", "env.id=CartpoleSwingup-v1", "+env.kwargs.max_episode_steps=20"]
    cli.ok("train", *job, *QUICK, "n_envs=4", "steps=100", "algo.critic_only=[velocity]")
    film = ["video.max_steps=2", "video.resolution=[32,32]"]
    cli.ok("eval", "checkpoint=run", "seed=0", "episodes=2", *film, "run_dir=scored")
    scored = cli.json("scored/result.json")
    assert scored["return_mean"] == cli.json("run/result.json")["return_mean"]
    assert len({episode["return"] for episode in scored["episodes"]}) == 2
    assert (cli.cwd / "scored/videos/episode_000.mp4").stat().st_size
    assert list(load_policy(cli.cwd / "run").spec.inputs) == ["position"]


@pytest.mark.parametrize("algo", [TINY_SAC, ["algo=ppo", "algo.n_steps=250", "algo.batch_size=50"]])
def test_an_actor_learns_from_its_own_keys_while_the_critics_see_more(cli, algo):
    job = [*POINT, "env.id=SplitPoint-v0", *algo, *BRIEF, "steps=1000", "algo.learning_rate=0.01"]
    assert "lists fra" in cli.refused("train", *job, "algo.critic_only=[fra]")
    cli.ok("train", *job, "algo.critic_only=[x]")
    left, right = (load_policy(cli.cwd / "run").predict({"far": [x]})[0] for x in (80.0, 120.0))
    assert right < -0.5 < 0.5 < left
    cli.ok("train", "resume=run", "steps=1250")
    assert "no critic_only" in cli.refused("export", "checkpoint=run", "format=sb3", "out=a.zip")

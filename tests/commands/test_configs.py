import sys
from contextlib import ExitStack

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from fastwam.commands.train import build_run
from fastwam.config.nodes import flatten
from fastwam.config.settings import TrainSettings, parse
from fastwam.runs.files import read_yaml
from fastwam.runs.folder import RunFolder
from fastwam.runs.installation import CONF
from fastwam.training.request import read_request
from fastwam.training.setup import Setup
from tests.toy import POINT, SEEN_POINT, write_demonstrations

# What an option needs beside it, where the quick default of `Point` will not do.
COMPANY = {
    "env=metaworld": [],
    "env=metaworld_official": [],
    "env=pusht": [],
    "env=dmc": [],
    "env=envpool": [],
    "wrapper=randomize": [],
    "env=none": ["algo=bc", "data.path=demos.hdf5"],
    "algo=bc": [*POINT, "data.path=demos.hdf5"],
    **dict.fromkeys(
        ["algo=flow", "head=flow", "head=regression", "head=tokens"],
        (*POINT, "algo=flow", "data.path=demos.hdf5"),
    ),
    "encoder=keypoints": ["env=none", "algo=flow", "algo.frames=true", "data.path=frames.hdf5"],
    "algo=bc_tokens": [*POINT, "data.path=demos.hdf5"],
    "data=demonstrations": [*POINT, "data.path=demos.hdf5"],
    "tokenizer=alpert": [*POINT, "algo=bc_tokens", "data.path=demos.hdf5"],
    "tokenizer=classic": [*POINT, "algo=bc_tokens", "data.path=demos.hdf5"],
    "experiment=bc_frames": ["env=none", "data.path=frames.hdf5", "algo.state_dims=1"],
    "algo=dqn": [*POINT, "+env.kwargs.discrete=true"],
    "algo=sac_her": [*POINT, "env.id=GoalPoint-v0"],
    "algo=pixel_sac": SEEN_POINT,
    "wrapper=info_metric": [],
    "wrapper=live_view": [*POINT, "env.real=null"],  # which takes no step to find its flag
    "wrapper=arm_state": [*POINT, "env.id=TwoKeys-v0", "algo=ppo"],
    "wrapper=camera": [*SEEN_POINT, "algo=ppo", "algo.n_steps=64"],
    "wrapper=render": [*POINT, "env.id=TwoKeys-v0", "wrapper.render.camera_key=view", "algo=ppo"],
}
# These have tests of their own.
APART = ("reward=", "env=robosuite", "encoder=resnet18", "encoder=small", "algo=distill")
OPTIONS = [f"{path.parent.name}={path.stem}" for path in sorted(CONF.glob("*/*.yaml"))]
OPTIONS = [option for option in OPTIONS if not option.startswith(APART)]


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_builds(option, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTWAM_CACHE", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")  # for live_view, which opens no window until it is reset
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.chdir(tmp_path)
    write_demonstrations("demos.hdf5", episodes=5)
    write_demonstrations("frames.hdf5", episodes=5, frames=True)
    group, name = option.split("=")
    spelling = {
        "wrapper": f"env.wrappers=[{name}]",
        "schedule": f"schedule@algo.learning_rate={name}",
    }
    company = COMPANY.get(option, [] if group == "experiment" else POINT)
    overrides = [*company, spelling.get(group, option), "normalizer.probe_steps=10"]

    with initialize_config_dir(str(CONF), version_base="1.3"), ExitStack() as cleanup:
        HydraConfig.instance().set_config(compose("train", overrides, return_hydra_config=True))
        config = read_request(compose("train", overrides)).config
        settings = parse(TrainSettings, config)
        model = build_run(Setup(config, settings, RunFolder(tmp_path), None, cleanup)).agent
        assert model.predict(model.observation_space.sample())[0] in model.action_space


@pytest.mark.parametrize(
    "recipe", sorted(CONF.glob("recipes/*/*.yaml")), ids=lambda x: f"{x.parent.name}/{x.stem}"
)
def test_each_key_of_a_recipe_can_be_overridden(recipe):
    """Hydra reads the command line before a recipe is chosen, and refuses a key that it lacks."""
    with initialize_config_dir(str(CONF), version_base="1.3"):
        plain = OmegaConf.to_container(
            compose("train", [f"algo={recipe.parent.name}".replace("any", "ppo")])
        )
    assert dict(flatten(read_yaml(recipe))).keys() <= dict(flatten(plain)).keys()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (
            "env.task=dor-open-v3",
            "env.task=dor-open-v3 is not a Meta-World task. Did you mean door-",
        ),
        ("env=gym env.id=Pendulun-v1", "Pendulun"),
        ("env.wrappers=[time_limt]", "time_limt, which is not a wrapper. Did you mean time_limit?"),
        ("env.wrappers=time_limit", "must be a list"),
        ("stpes=5", "stpes is not a setting. Did you mean steps?"),
        ("algo.gama=0.9", "algo.gama is not a setting. Did you mean gamma?"),
        ("+stpes=5", "stpes is not a setting"),
        ("env=gym +algo.gama=0.9", "gama"),
        ("algo=sax", "algo=sax is unknown"),
        ("env=gym algo=ppo noise=ou", "PPO takes no noise"),
        ("env=gym algo=dqn", "DQN needs discrete actions"),
        ("env=gym env.id=CartPole-v1", "needs continuous actions"),
        ("steps=-5", "steps must be a whole number, 1 or more, but is -5"),
        ("steps=many", "steps: Value 'many'"),
        ("env=gym algo.learning_rate=-1", "algo.learning_rate must be 0 or more"),
        ("env=gym algo.buffer_size=100_000_000_000", "needs 4,000.0 GB"),
        ("env=gym env.wrappers=[frame_stack] wrapper.frame_stack.k=0", "wrapper.frame_stack: k"),
        ("env=gym env.eval_wrappers=[frame_stack]", "but env.eval_wrappers gives Box(9,)"),
        ("video.camera=side", "no camera side"),
        ("device=cuda:99", "device=cuda:99 is not available"),
        ("env=gym schedule@noise.std=linear", "noise.std has no number to schedule"),
        ("schedule@algo.learning_rate=linear algo.learning_rate=0.1", "algo.learning_rate.start"),
        ("experiment=adaptive_noise noise.std.metric=speed", "watches speed"),
        ("experiment=adaptive_noise eval.every=0", "eval.every=0"),
        ("env=gym normalizer=zscore normalizer.stats=missing.json", "missing.json"),
        ("reward=tcc", "reward is for `fastwam reward`"),
        ("reward.path=nowhere", "nowhere has no reward.json"),
        ("checkpoint=X", "checkpoint is a section: set checkpoint.NAME, not checkpoint=X. To go"),
        ("eval=5", "eval is a section"),
        ("run_dir=[a]", "run_dir takes one value, not ['a']"),
        ("steps={a:1}", "steps takes one value"),
        ("video.resolution=64", "video.resolution takes a list"),
        ("env.task=[]", "env.task is an empty list"),
        ("env.task=[reach-v3,reach-v3]", "lists a task twice"),
        ("env.task=[reach-v3,dor-open-v3]", "Did you mean door-open-v3?"),
        ("env=gym env.id=[Pendulum-v1,Point-v0]", "The tasks' spaces must agree"),
        ("env=gym algo=sac_her", "needs a goal env's observations"),
        ("env=gym algo=sb3_sac +algo.replay_buffer_class=os.system", "os.system is unknown"),
        ("env=gym reward.signal=success", "Pendulum-v1 has no success signal"),
        ("reward.signal=sucess", "Did you mean success?"),
        ("reward.signal=none", "nothing to learn from"),
        ("residual.scale=0.1", "through init="),
        ("init=nowhere", "nowhere does not exist"),
        ("resume=nowhere", "resume=nowhere is not a training run"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_no_run(cli, overrides, cause):
    assert cause in cli.refused("train", *overrides.split())
    assert not list(cli.cwd.glob("outputs/*"))


def test_a_folder_in_use_is_never_written_over(cli):
    (cli.cwd / "mine").mkdir()
    (cli.cwd / "mine/config.yaml").write_text("mine")
    assert "mine is not empty" in cli.refused("train", *POINT, "run_dir=mine")
    assert (cli.cwd / "mine/config.yaml").read_text() == "mine"

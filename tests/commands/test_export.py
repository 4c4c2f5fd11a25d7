import json
import pickle
import zipfile

import numpy as np
import onnxruntime
import pytest
import stable_baselines3
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from fastwam import load_policy
from tests.data.layouts import random_columns, write_robomimic
from tests.test_stored_formats import FIXTURES
from tests.toy import POINT, TINY_BC, TINY_PIXELS, TINY_SAC, TINY_STOCK, write_demonstrations

SHORT = [*POINT, "steps=64", "eval.every=0", "normalizer.probe_steps=40"]
PPO = ["algo=ppo", *TINY_STOCK, "algo.n_steps=32"]
CLASSIC = ["algo=sac_classic", *TINY_SAC]
BC = ["algo=bc", *TINY_BC, "data.path=demos.hdf5", "steps=20"]
POSES = (
    "[{type:relative_pose,rotation:euler,state_rotation:axis_angle},"
    "{type:rotation_format,source:euler,target:6d,start:3}]"
)
# Between them, these have every normalizer, and each kind of observation and of action.
RUNS = {
    "sac": [*TINY_SAC, "env.id=Pendulum-v1", "normalizer=zscore"],
    "sac_dict": [
        *TINY_SAC,
        "env.id=SplitPoint-v0",
        "normalizer=quantile",
        "+normalizer.exception_mode.far=min/max",
    ],
    "classic": [*CLASSIC, "env.id=Pendulum-v1", "normalizer=running"],
    "pixels": [*TINY_PIXELS, "env.id=SeenPoint-v0", "wrapper.arm_state.dims=1"],
    "encoder": [*TINY_PIXELS, "env.id=SeenPoint-v0", "algo.state_estimator=false"],
    "td3": ["algo=td3", *TINY_STOCK, "algo.learning_starts=30", "normalizer=none"],
    "ppo_dict": [*PPO, "env.id=TwoKeys-v0", "normalizer=const"],
    "dqn": ["algo=dqn", *TINY_STOCK, "+env.kwargs.discrete=true", "normalizer=minmax"],
    "bc": [*BC, "normalizer.stepwise=true", "data.transforms=[{type:relative_joints,dims:[0]}]"],
    "bc_frames": [*BC, "env=none", "algo.frames=true", "algo.image_size=24"],
    "flow": [*BC, "algo=flow", "data.previous_action=true", "data.angles=[0]"],
    "flow_pose": [*BC, "algo=flow", "env=none", "data.path=poses.hdf5", f"data.transforms={POSES}"],
}


@pytest.fixture(scope="module")
def trained(module_cli):
    write_demonstrations(module_cli.cwd / "demos.hdf5", episodes=5, frames=True)
    poses = random_columns(sizes={"action": 6, "observation.state": 6})
    write_robomimic(module_cli.cwd / "poses.hdf5", poses)

    def train(name):
        if not (module_cli.cwd / name).exists():
            common = SHORT[3:] if "env=none" in RUNS[name] else SHORT
            module_cli.ok("train", *common, *RUNS[name], f"run_dir={name}")
        return load_policy(module_cli.cwd / name, trust=True)

    return train


def observations(policy, count):
    space = batch_space(policy.observation_space, count)
    space.seed(count)
    return space.sample()


@pytest.mark.parametrize("name", [name for name in RUNS if not name.startswith("flow")])
def test_onnx_gives_load_policys_actions_at_any_batch_size(module_cli, trained, name):
    policy = trained(name)
    module_cli.ok("export", f"checkpoint={name}", "format=onnx", f"out=mes modèles/{name}.onnx")
    session = onnxruntime.InferenceSession(module_cli.cwd / f"mes modèles/{name}.onnx")
    for count in (1, 2, 33):
        obs = observations(policy, count)
        is_dict = isinstance(policy.observation_space, spaces.Dict)
        feed = {key: obs[key] for key in policy.spec.inputs} if is_dict else {"observation": obs}
        outputs = session.run(None, feed)
        expected, state = policy.predict(obs)
        assert outputs[0].shape == expected.shape
        np.testing.assert_allclose(outputs[0], expected, atol=1e-5, rtol=0)
    if name.startswith("bc"):
        np.testing.assert_allclose(outputs[1][:, 1], policy.predict(obs, state)[0], atol=1e-5)
    if name != "dqn":
        assert np.ptp(expected) > 1e-4


@pytest.mark.parametrize("name", ["flow", "flow_pose"])
def test_onnx_takes_a_history_as_an_axis(module_cli, trained, name):
    policy, rng = trained(name), np.random.default_rng(0)
    module_cli.ok("export", f"checkpoint={name}", "execute=3", f"out={name}.onnx")
    session = onnxruntime.InferenceSession(module_cli.cwd / f"{name}.onnx")
    spec = json.loads(session.get_modelmeta().custom_metadata_map["fastwam_spec"])
    for count in (1, 33):
        shapes = {key: (count, *facts["shape"]) for key, facts in spec["inputs"].items()}
        inputs = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
        (chunks,) = session.run(["chunk"], inputs)
        expected = policy.chunks({"state": inputs["observation"], **inputs})[:, :3]
        np.testing.assert_allclose(chunks, expected, atol=1e-4)
    assert shapes["observation"][1] == spec["history"] == 2


@pytest.mark.parametrize(
    ("name", "stock"), [("classic", "SAC"), ("td3", "TD3"), ("ppo_dict", "PPO")]
)
def test_stock_sb3_loads_the_same_policy(module_cli, trained, name, stock):
    policy, out = trained(name), module_cli.cwd / f"{name}.zip"
    module_cli.ok("export", f"checkpoint={name}", "format=sb3", f"out={out}")
    raw = obs = observations(policy, 20)
    files = [zipfile.ZipFile(out).read("data")]
    if name != "td3":
        files.append((module_cli.cwd / f"{name}_vecnormalize.pkl").read_bytes())
        obs = pickle.loads(files[-1]).normalize_obs(raw)
    assert not any(b"fastwam." in content for content in files)
    model = getattr(stable_baselines3, stock).load(out, device="cpu")
    actions = model.predict(obs, deterministic=True)[0]
    np.testing.assert_allclose(actions, policy.predict(raw)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("sac", "format=sb3", "only algo=sac_classic"),
        ("bc", "format=sb3", "no imitation policies"),
        ("sac", "format=onx", "Did you mean onnx?"),
        ("sac", "out=demos.hdf5", "demos.hdf5 exists"),
    ],
)
def test_an_export_that_cannot_be_made_is_refused(module_cli, trained, name, overrides, cause):
    trained(name)
    assert cause in module_cli.refused("export", f"checkpoint={name}", overrides)


def test_token_policies_are_refused(cli):
    assert "in a loop" in cli.refused("export", f"checkpoint={FIXTURES / 'bc_tokens_v1'}")

"""Limits, warnings and tasks of a policy without a simulator, and the example control loop."""

import json
import runpy
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import fastwam
from fastwam.control import Planner
from fastwam.data import load_episodes
from fastwam.errors import InputError
from fastwam.policies.description import describe_policy
from fastwam.policies.layout import Layout
from fastwam.policies.limits import Limits
from fastwam.policies.policy import Policy
from fastwam.policies.speed import SpeedLimit, unmeasured_limits
from fastwam.serving.messages import pack, unpack
from fastwam.serving.service import Service
from tests.conftest import ROOT
from tests.data.layouts import write_robomimic
from tests.serving.robots import JOINTS, TASKS, serving, write_arm
from tests.test_stored_formats import FIXTURES

STATE = "observation.state"
LOOP = ROOT / "examples/control_loop.py"
JOB = ["train", "env=none", "algo=bc", "data.path=arm", "data.horizon=1", "algo.execute=1"]


@pytest.fixture(scope="module")
def run(module_cli):
    write_arm(module_cli.cwd / "arm")
    more = ["data.by_task=true", "data.transforms=[{type:relative_joints}]", "algo.net_arch=[16]"]
    module_cli.ok(*JOB, *more, "steps=150", "run_dir=run")
    return module_cli.cwd / "run"


@pytest.fixture(scope="module")
def exported(module_cli, run):
    module_cli.ok("export", "checkpoint=run", "limits.low={elbow:-0.5}", "out=arm.onnx")
    return module_cli.cwd / "arm.onnx"


def test_the_tasks_name_decides_what_the_policy_does(run):
    for name, move in (("LIFT THE  ARM", 0.1), ("lower the arm", -0.1)):
        action, _ = fastwam.load_policy(run, task=name).predict([0.2, -0.3])
        np.testing.assert_allclose(action, np.add([0.2, -0.3], move), atol=0.01)
    with pytest.raises(InputError, match=r"needs a task\. Choose from: Lift the arm, Lower"):
        fastwam.load_policy(run).predict([0, 0])


def test_data_with_several_tasks_gives_a_policy_that_is_told_them_unless_asked(module_cli, run):
    assert "told which of 2 tasks" in module_cli.ok(*JOB, "steps=1").stdout
    module_cli.ok(*JOB, "steps=1", "data.by_task=false", "run_dir=pooled")
    assert fastwam.load_policy(module_cli.cwd / "pooled").predict([0, 0])[0].shape == (2,)
    assert "of 5 episodes" in module_cli.ok(*JOB, "steps=1", "data.tasks=[lift the arm]").stdout
    assert "nearest are 'Lift the arm'" in module_cli.refused(*JOB, "data.tasks=lift")


def test_actions_stay_near_the_datas_range_and_strange_joints_are_named_once(run, caplog):
    fitted = list(load_episodes(run.parent / "arm"))[:8]  # the fifth of each task is held out
    elbow = np.concatenate([episode.action["action"][:, 1] for episode in fitted])
    policy = fastwam.load_policy(run, task=TASKS[0])
    policy.predict([0.1, 0.5])
    assert not caplog.records
    for _ in range(3):
        action, _ = policy.predict([0.1, 3])
    assert action[1] == pytest.approx(elbow.max() + 0.05 * np.ptp(elbow))
    assert policy.watch.report() == {"elbow": 0.75}
    far, clipped = caplog.messages
    assert "elbow is 3" in far
    assert "shoulder" not in far
    assert "for elbow was beyond its limit" in clipped


def test_a_users_limits_replace_the_stored_ones(module_cli, run):
    policy = fastwam.load_policy(run, task=TASKS[0], limits={"high": [0.0, 50]})
    np.testing.assert_allclose(policy.predict([0.5, 3])[0], [0, 3], atol=0.5)
    module_cli.ok(*JOB, "steps=1", "limits.low=0.25", "limits.high=0.25", "run_dir=tight")
    assert (
        fastwam.load_policy(module_cli.cwd / "tight", task=TASKS[0]).predict([0, 0])[0] == 0.25
    ).all()


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"low": {"elbo": 0}}, "Did you mean elbow"),
        ({"low": [0, 0, 0]}, "has 3 values, but an action has 2"),
        ({"low": 5}, "low limit of shoulder, 5, is above"),
        ({"high": np.nan}, "finite number"),
        ({"speed": {"elbow": 0}}, "limits.speed for elbow must be above 0"),
        ({"speed": "0.1"}, "finite number"),
        ({"sped": 1}, "Did you mean speed"),
    ],
)
def test_limits_that_make_no_sense_are_refused(run, limits, cause):
    with pytest.raises(InputError, match=cause):
        fastwam.load_policy(run, limits=limits)


def test_the_onnx_file_describes_itself_and_keeps_to_that(exported):
    session = onnxruntime.InferenceSession(exported)
    spec = json.loads(session.get_modelmeta().custom_metadata_map["fastwam_spec"])
    assert (spec["tasks"], spec["action"]["names"], spec["rate"]) == (TASKS, JOINTS, 30)
    assert spec["action"]["low"][1] == -0.5
    inputs = {"observation": np.float32([[0, -0.9]] * 2), "task_index": np.array([0, 1])}
    actions = session.run(["action"], inputs)[0]
    np.testing.assert_allclose(actions, [[0.1, -0.5], [-0.1, -0.5]], atol=0.01)
    assert str(ROOT).encode() not in exported.read_bytes()


@pytest.mark.parametrize(
    ("joints", "task", "cause"),
    [([0, np.nan], 0, "holds a NaN"), ([30, -45], 0, "other units"), ([0, 0], 2, "")],
)
def test_the_onnx_file_gives_no_action_for_a_bad_observation(exported, joints, task, cause):
    inputs = {"observation": np.float32([[0, 0], joints]), "task_index": np.array([0, task])}
    with pytest.raises((Fail, InvalidArgument), match=cause):
        onnxruntime.InferenceSession(exported).run(["chunk"], inputs)


def test_predict_the_server_and_onnx_bring_a_parked_arm_back_alike(module_cli):
    paths = np.linspace([[-35, -25]] * 5, [[5, -5]] * 5, 41, axis=1, dtype=np.float32)
    write_robomimic(module_cli.cwd / "a.hdf5", [{"action": x[1:], STATE: x[:-1]} for x in paths])
    module_cli.ok("train", "env=none", "algo=bc", "data.path=a.hdf5", "steps=1", "run_dir=slow")
    module_cli.ok("export", "checkpoint=slow", "out=slow.onnx")
    policy, parked = fastwam.load_policy(module_cli.cwd / "slow"), np.float32([-100, 20])
    session = onnxruntime.InferenceSession(module_cli.cwd / "slow.onnx")
    expected = parked + np.outer([1, 2, 3, 4], [1.5, -0.75])
    served = unpack(Service(policy).session()(pack({"observation": parked})))["actions"]
    for chunk in (served[:4], session.run(["chunk"], {"observation": parked[None]})[0][0]):
        np.testing.assert_allclose(chunk, expected, atol=1e-3)
    np.testing.assert_allclose(policy.predict(parked)[0], expected[0], atol=1e-3)


def test_a_new_episode_does_not_go_back_to_the_last_ones_pose(run):
    policy = fastwam.load_policy(run, task=TASKS[0])
    unread = tuple(SpeedLimit(1e-3) for _ in policy.spec.joints)
    policy = Policy.of(replace(policy.spec, speed_limits=unread), policy.actor).for_task(TASKS[0])
    respond = Service(policy).session()

    def first_command(joints):
        planner = Planner(
            describe_policy(policy.spec), lambda x: unpack(respond(pack(x)))["actions"], 30, 0
        )
        return planner.step({"observation": joints}, patience=9)

    here, there = np.float32([0.1, 0.2]), np.float32([-0.3, -0.4])
    commands = [first_command(here), first_command(there)]
    assert np.abs(commands[0] - commands[1]).max() > 0.05
    np.testing.assert_allclose(commands[1], policy.chunk(there)[0])


def test_an_old_checkpoint_refuses_a_parked_arm_until_it_has_a_speed_limit():
    layout = json.loads((FIXTURES / "bc_v1/layout.json").read_text())
    layout["transforms"] = [{"type": "relative_joints", "dims": [0]}]
    limits = unmeasured_limits(Layout(**layout), None, has_env=False)
    old = fastwam.load_policy(FIXTURES / "bc_v1")
    spec = replace(old.spec, speed_limits=limits)
    with pytest.raises(InputError, match=r"set limits\.speed"):
        replace(Policy.of(spec, old.actor), check_inputs=True).predict([3, 7])
    limited = replace(Policy.of(Limits(speed=0.1).apply(spec), old.actor), check_inputs=True)
    assert limited.predict([3, 7])[0] == pytest.approx(2.9)


def test_the_server_matches_joints_by_name(run):
    answer = Service(fastwam.load_policy(run, task=TASKS[0])).session()
    named = {"elbow": -0.3, "shoulder": 0.2}
    for message in ({STATE: named}, {"observation": named}, named):
        np.testing.assert_allclose(
            unpack(answer(pack(message)))["actions"], [[0.3, -0.2]], atol=0.01
        )


def test_the_example_runs_on_both_without_torch(module_cli, exported):
    barred = "import runpy, sys; sys.modules.update(torch=None, gymnasium=None); "
    program = [sys.executable, "-c", f"{barred}runpy.run_path({str(LOOP)!r}, run_name='__main__')"]
    with serving(module_cli, "checkpoint=run", "run_dir=served") as server:
        for policy in (server.address, exported):
            options = [policy, "--task", TASKS[0], "--seconds", "0.2"]
            assert b"6 steps at 30 a second" in subprocess.check_output([*program, *options])
    assert module_cli.json("served/result.json")["answered"] > 0


def test_the_loop_asks_ahead_drops_what_is_past_and_holds_still_when_an_answer_is_late():
    taken, asked, may_answer = [], [], threading.Event()

    class Robot:
        def observe(self):
            if len(taken) == 9:
                may_answer.set()
            return {"step": np.array([len(taken)])}

        def hold(self):
            taken.append(None)

        act = taken.append

    def ask(seen):
        asked.append(seen["step"].ravel().tolist())
        if len(asked) == 2:
            may_answer.wait()
        return seen["step"][-1] + np.arange(8)

    control = runpy.run_path(str(LOOP))["control"]
    held = control(Robot(), {"history": 2, "execute": 8}, ask, rate=10, steps=11, lead=2)
    assert asked == [[0, 0], [5, 6]]
    assert taken == [*range(8), None, 9, 10, None]
    assert held == 1

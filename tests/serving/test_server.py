import pickle
from collections import deque
from urllib.request import urlopen

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.msgpack_numpy import packb, unpackb
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import fastwam
from fastwam.envs import PushTEnv
from fastwam.errors import InputError
from fastwam.serving.messages import pack, unpack
from tests.data.layouts import CAMERA, write_robomimic
from tests.serving.robots import JOINTS, TASKS, serving, write_arm
from tests.test_stored_formats import FIXTURES
from tests.toy import POINT, TINY_SAC

STATE = "observation.state"
GOOD = {STATE: np.zeros((2, 2)), CAMERA: np.zeros((2, 48, 64, 3), np.uint8), "prompt": TASKS[0]}
RAW = {b"__ndarray__": True, b"data": bytes(32), b"dtype": "<f8", b"shape": (2, 2)}


@pytest.fixture(scope="module")
def server(module_cli):
    write_arm(module_cli.cwd / "arm", codec="libx264")
    job = ["env=none", "algo=flow", "data.path=arm", "data.by_task=true", "algo.frames=true"]
    module_cli.ok(
        "train", *job, "algo.image_size=[32,24]", "data.history=2", "steps=3", "run_dir=run"
    )
    with serving(module_cli, "checkpoint=run", "max_message_megabytes=1") as command:
        yield command


def test_the_first_message_is_the_spec_and_the_health_check_answers(server):
    spec = WebsocketClientPolicy(server.address).get_server_metadata()
    assert spec["inputs"][CAMERA]["shape"] == [2, 24, 32, 3]
    assert spec["inputs"][STATE]["names"] == spec["action"]["names"] == JOINTS
    assert [spec[key] for key in ("history", "tasks", "rate")] == [2, TASKS, 30]
    assert urlopen(server.address.replace("ws", "http") + "/healthz").status == 200


def test_answers_are_load_policys_for_the_prompted_task_from_frames_of_any_size(module_cli, server):
    client, answers = WebsocketClientPolicy(server.address), []
    for task in TASKS:
        answers.append(client.infer(GOOD | {"prompt": f" {task.upper()}"})["actions"])
        policy = fastwam.load_policy(module_cli.cwd / "run", task=task)
        np.testing.assert_array_equal(answers[-1], policy.chunks(GOOD))
    assert answers[0].shape == (16, 2)
    assert not np.array_equal(*answers)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "must be binary"),
        (b"\xc1", "not valid msgpack"),
        (pickle.dumps(GOOD), "not valid msgpack"),
        (packb([1, 2]), "must be a map"),
        (packb({"a": [[0] * 1000] * 200}), "over 100,000 items"),
        (packb(GOOD | {STATE: RAW | {b"dtype": "|O"}}), "must hold numbers"),
        (packb(GOOD | {STATE: RAW | {b"shape": (10**9, 2)}}), "data and shape do not fit"),
        (packb(GOOD | {STATE: np.full((2, 2), np.nan)}), "holds a NaN"),
        (packb(GOOD | {STATE: np.full((2, 2), 1e300)}), "or an infinity"),
        (packb(GOOD | {STATE: [[0, 0], [0]]}), "is not an array"),
        (packb(GOOD | {STATE: np.zeros(2)}), "history of 2, the newest last"),
        (packb(GOOD | {CAMERA: np.full((2, 8, 8, 3), 0.5)}), "from 0 to 255"),
        (packb(GOOD | {CAMERA: np.zeros((2, 0, 8, 3), np.uint8)}), "but got (2, 0, 8, 3)"),
        (packb(GOOD | {key: np.stack([GOOD[key]] * 3) for key in (STATE, CAMERA)}), "axis of 3"),
        (packb({STATE: GOOD[STATE], "prompt": TASKS[0]}), f"lacks {CAMERA}"),
        (packb(GOOD | {"prompt": None}), "prompt must be text"),
        (packb(GOOD | {"prompt": "lower the leg"}), "nearest are 'Lower the arm', 'Lift"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_message_gets_its_cause_and_the_others_go_on(server, message, cause):
    bystander = WebsocketClientPolicy(server.address)
    with connect(server.address) as client:
        client.recv()
        client.send(message)
        assert cause in client.recv()
        with pytest.raises(ConnectionClosed, match="1011"):
            client.recv()
    assert bystander.infer(GOOD)["actions"].shape == (16, 2)
    bystander._ws.close()


def test_an_oversized_message_is_told_the_limit(server):
    with pytest.raises(ConnectionClosed, match="limit of 1000000 bytes"):
        WebsocketClientPolicy(server.address).infer(GOOD | {"more": np.zeros(10**6)})


def test_a_web_page_cannot_connect(server):
    with pytest.raises(InvalidStatus, match="403"):
        connect(server.address, origin="http://127.0.0.1")


def test_a_key_and_a_limit_on_connections_keep_others_out(cli):
    checkpoint = f"checkpoint={FIXTURES / 'bc_tokens_v1'}"
    cli.environ["FASTWAM_API_KEY"] = ""
    assert "FASTWAM_API_KEY" in cli.refused("serve", checkpoint, "host=0.0.0.0")
    cli.environ["FASTWAM_API_KEY"] = "sesame"
    with serving(cli, checkpoint, "max_connections=1", "limits.high=-0.9", "run_dir=a") as server:
        for key in (None, "wheat"):
            with pytest.raises(InvalidStatus, match="401"):
                WebsocketClientPolicy(server.address, api_key=key)
        client = WebsocketClientPolicy(server.address, api_key="sesame")
        with pytest.raises(InvalidStatus, match="503"):
            WebsocketClientPolicy(server.address, api_key="sesame")
        answer = client.infer({"observation": [-1, 7], "prompt": "any"})
        assert (answer["actions"] == np.float32(-0.9)).all()
        assert answer["clipped"] == len(answer["actions"])
    assert cli.json("a/result.json")["clipped"] == {"action[0]": 1}
    assert not any("sesame" in file.read_text() for file in (cli.cwd / "a").glob("[!.]*.*"))


def test_a_simulator_that_openpis_client_drives_gives_evals_episodes(cli):
    steps = np.random.default_rng(0).uniform(100, 400, (4, 20, 7)).astype(np.float32)
    write_robomimic(cli.cwd / "a.hdf5", [{"action": x[:, :2], STATE: x[:, 2:]} for x in steps])
    job = ["env=pusht", "algo=flow", "data.path=a.hdf5", "steps=5", "eval.every=0"]
    cli.ok("train", *job, "video.episodes=0", "run_dir=run")
    cli.ok("eval", "checkpoint=run", "episodes=3", "video.episodes=0", "run_dir=out")
    episodes, env = cli.json("out/result.json")["episodes"], PushTEnv()
    assert any(episode["return"] for episode in episodes)

    with serving(cli, "checkpoint=run") as server:
        client = WebsocketClientPolicy(server.address)
        spec = client.get_server_metadata()
        broker = ActionChunkBroker(client, spec["execute"])
        for episode in episodes:
            broker.reset()
            history = deque([env.reset(seed=episode["seed"])[0]] * spec["history"], spec["history"])
            total = 0
            for _ in range(episode["length"]):
                obs, reward, *_ = env.step(
                    broker.infer({"observation": np.stack(history)})["actions"]
                )
                history.append(obs)
                total += reward
            assert total == pytest.approx(episode["return"], abs=1e-4)
    assert spec["rate"] == 10


def test_a_policy_from_rl_gives_chunks_of_one(cli):
    cli.ok("train", *POINT, "env.id=SplitPoint-v0", *TINY_SAC, "steps=40", "run_dir=run")
    obs = {"x": np.float32(0.5), "far": [115]}
    with serving(cli, "checkpoint=run") as server:
        actions = WebsocketClientPolicy(server.address).infer(obs)["actions"]
    np.testing.assert_array_equal(actions, [fastwam.load_policy(cli.cwd / "run").predict(obs)[0]])


@given(arrays.arrays(arrays.integer_dtypes() | arrays.floating_dtypes(), arrays.array_shapes()))
def test_arrays_pass_between_our_messages_and_openpis(array):
    for passed in (unpack(packb({"x": array})), unpackb(pack({"x": array}))):
        np.testing.assert_array_equal(passed["x"], array, strict=True)


@given(st.sampled_from(sorted(RAW)), st.none() | st.integers(-9, 2**63) | st.text() | st.binary())
def test_a_damaged_array_is_an_array_or_our_own_error(key, value):
    try:
        assert isinstance(unpack(msgpack.packb({"x": RAW | {key: value}}))["x"], np.ndarray)
    except InputError as error:
        assert "array" in str(error)

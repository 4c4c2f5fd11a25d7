"""Reaches a policy through its server or its ONNX file."""

import json
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

Spec = dict[str, Any]  # as `docs/formats.md` describes it
Observation = dict[str, np.ndarray]
Ask = Callable[[Observation], np.ndarray]  # gives a chunk, (steps, action size)

EPISODE_START = "episode_start"  # marks the first request of an episode


def connect(policy: str, task: str | None = None) -> tuple[Spec, Ask]:
    """Return the spec of the policy at `ws://HOST:PORT` or in an ONNX file, and a way to ask it."""
    if policy.startswith(("ws://", "wss://")):
        client = Client(policy, task)
        return client.spec, client.ask
    return _from_onnx(policy, task)


class Client:
    """A connection to `fastwam serve`, with the key in `FASTWAM_API_KEY` if that is set.

    Attributes:
        task: What each request names as its prompt.
    """

    def __init__(self, address: str, task: str | None = None) -> None:
        from websockets.sync.client import connect

        key = os.environ.get("FASTWAM_API_KEY", "").strip()
        headers = {"Authorization": f"Api-Key {key}"} if key else {}
        options: dict[str, Any] = {"compression": None, "max_size": None, "proxy": None}
        self._socket = connect(address, additional_headers=headers, **options).__enter__()
        self.spec: Spec = self._receive()
        self.task, self._turn = task, threading.Lock()

    def ask(self, seen: Observation) -> np.ndarray:
        import msgpack

        prompt = {"prompt": self.task} if self.task else {}
        with self._turn:  # an episode that has failed may still be waiting for its answer
            self._socket.send(msgpack.packb({**seen, **prompt}, default=pack_array))
            actions = self._receive()["actions"]
        return np.frombuffer(actions[b"data"], actions[b"dtype"]).reshape(actions[b"shape"])

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> Any:
        import msgpack

        if isinstance(message := self._socket.recv(), str):
            raise ValueError(f"The server refuses: {message}")
        return msgpack.unpackb(message)


def pack_array(array: np.ndarray) -> dict[bytes, Any]:
    """Return an array as openpi's protocol has it."""
    facts = {b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, b"data": array.tobytes(), **facts}


def _from_onnx(path: str, task: str | None) -> tuple[Spec, Ask]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path)
    spec = json.loads(session.get_modelmeta().custom_metadata_map["fastwam_spec"])
    if spec["tasks"] and task not in spec["tasks"]:
        raise ValueError(f"The task must be one of {spec['tasks']}.")
    told = {"task_index": np.array([spec["tasks"].index(task)])} if spec["tasks"] else {}

    def ask(seen: Observation) -> np.ndarray:
        batch = {}
        for name, facts in spec["inputs"].items():
            # Frames are not cast, so that onnxruntime refuses any that are not bytes.
            dtype = None if facts["dtype"] == "uint8" else facts["dtype"]
            batch[name] = np.asarray(seen[name], dtype)[None]
        return np.reshape(session.run(None, batch | told)[-1], (-1, spec["action"]["size"]))

    return spec, ask

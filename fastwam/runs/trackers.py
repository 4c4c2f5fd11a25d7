"""Sends a run's config, scalars and video to Weights & Biases or MLflow.

Each takes its server, account and project from its own environment variables.
"""

import logging
import math
import os
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from filelock import FileLock
from stable_baselines3.common.logger import KVWriter

from fastwam.errors import InputError, require_extra, suggest
from fastwam.runs.files import read_json, write_json
from fastwam.runs.secrets import redact

log = logging.getLogger(__name__)

_PROJECT = "fastwam"
_IDS = "trackers.json"  # in the run's folder: its id at each tracker
_MOST_WAITING = 100_000  # records; after that, the oldest are dropped
_RETRY_SECONDS = 30.0
_CLOSING_SECONDS = 30.0
_LONGEST_MLFLOW_NAME = 250
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class _Service(Protocol):
    """A run's record at a tracker. Making one connects, and goes on with the record `known`."""

    id: str

    def __init__(self, known: str | None, folder: Path) -> None: ...

    @staticmethod
    def check() -> None:
        """Refuse a set-up in which nothing could ever be sent. This asks no server."""

    def ping(self) -> None:
        """Raise during an outage."""

    def add_config(self, config: Mapping[str, Any]) -> None: ...

    def add_scalars(self, scalars: dict[str, float], step: int) -> None: ...

    def add_video(self, tag: str, path: Path, step: int) -> None: ...

    def finish(self, failed: bool) -> None: ...


class _Wandb:
    def __init__(self, known: str | None, folder: Path) -> None:
        import wandb

        self.id, self._video = known or uuid.uuid4().hex[:16], wandb.Video
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            id=self.id,
            name=folder.name,
            dir=folder,
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True),
        )
        # Its own steps may only rise, but a resumed run repeats those since its last save.
        self._run.define_metric("*", step_metric="step")

    @staticmethod
    def check() -> None:
        """The client asks for a login itself."""

    def ping(self) -> None:
        """The client keeps its own queue through an outage."""

    def add_config(self, config: Mapping[str, Any]) -> None:
        self._run.config.update(dict(config), allow_val_change=True)

    def add_scalars(self, scalars: dict[str, float], step: int) -> None:
        self._run.log({**scalars, "step": step})

    def add_video(self, tag: str, path: Path, step: int) -> None:
        self._run.log({tag: self._video(str(path), format="mp4"), "step": step})

    def finish(self, failed: bool) -> None:
        self._run.finish(int(failed))


class _Mlflow:
    def __init__(self, known: str | None, folder: Path) -> None:
        from mlflow import MlflowClient, entities

        self._client, self._entities = (client := MlflowClient()), entities
        if known is None:
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
            found = client.get_experiment_by_name(name)
            experiment = client.create_experiment(name) if found is None else found.experiment_id
            known = client.create_run(experiment, run_name=folder.name).info.run_id
        self.id: str = known
        client.update_run(self.id, "RUNNING")

    @staticmethod
    def check() -> None:
        from mlflow import MlflowClient, get_tracking_uri

        lock: AbstractContextManager[object] = nullcontext()
        if (uri := get_tracking_uri()).startswith("sqlite:///"):
            require_extra("mlflow", "sqlalchemy", "alembic")
            lock = FileLock(f"{unquote(uri.removeprefix('sqlite:///'))}.lock")
        try:
            with lock:  # the first client makes the tables, and parallel jobs would race for that
                MlflowClient()
        except Exception as error:  # each kind of store raises its own
            reason = " ".join(str(error).split())
            raise InputError(f"MLFLOW_TRACKING_URI={uri} cannot be used: {reason}") from error

    def ping(self) -> None:
        self._client.get_run(self.id)

    def add_config(self, config: Mapping[str, Any]) -> None:
        stored = self._client.get_run(self.id).data.params  # which cannot change
        named = {_mlflow_name(key): str(value) for key, value in config.items()}
        new = [self._entities.Param(*item) for item in named.items() if item[0] not in stored]
        self._client.log_batch(self.id, params=new)

    def add_scalars(self, scalars: dict[str, float], step: int) -> None:
        now, metric = round(1000 * time.time()), self._entities.Metric
        self._client.log_batch(
            self.id, [metric(_mlflow_name(key), x, now, step) for key, x in scalars.items()]
        )

    def add_video(self, tag: str, path: Path, step: int) -> None:
        self._client.log_artifact(self.id, str(path), tag)

    def finish(self, failed: bool) -> None:
        self._client.set_terminated(self.id, "FAILED" if failed else "FINISHED")


def _mlflow_name(name: str) -> str:
    """Return the nearest name that MLflow takes: a short relative path of plain letters."""
    plain = re.sub(r"[^\w./ -]", "_", name)[:_LONGEST_MLFLOW_NAME]
    return "/".join(part.strip(".") or "_" for part in plain.split("/"))


_SERVICES: dict[str, type[_Service]] = {"wandb": _Wandb, "mlflow": _Mlflow}


def require_tracker(name: str) -> None:
    if name not in _SERVICES:
        raise InputError(f"tracker={name} is unknown. {suggest(name, _SERVICES)}")
    require_extra(name, name)


def check_tracker(name: str) -> None:
    """Call this before a `Tracker` is made: the clients read their switches when imported."""
    for variable, value in _NO_TELEMETRY.items():
        os.environ.setdefault(variable, value)
    _SERVICES[name].check()


class Tracker(KVWriter):
    """Talks to a tracker on a thread of its own, so that an outage never holds training up.

    During an outage, records wait. One that the tracker rejects is left out.
    """

    def __init__(self, name: str, folder: Path, config: Mapping[str, Any]) -> None:
        self._name, self._folder = name, folder.absolute()
        self._waiting: deque[Callable[[_Service], None]] = deque(maxlen=_MOST_WAITING)
        self._waiting.append(lambda service: service.add_config(config))
        self._service: _Service | None = None
        self._closing = threading.Event()
        self._warned: set[str] = set()
        self._thread = threading.Thread(target=self._send_until_closed, daemon=True)
        self._thread.start()

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        numbers = {key: float(x) for key, x in key_values.items() if isinstance(x, Real)}
        if scalars := {key: x for key, x in numbers.items() if math.isfinite(x)}:
            self._waiting.append(lambda service: service.add_scalars(scalars, step))

    def add_video(self, tag: str, path: Path, step: int) -> None:
        self._waiting.append(lambda service: service.add_video(tag, path, step))

    def close(self) -> None:
        result = self._folder / "result.json"
        failed = not result.exists() or read_json(result)["status"] == "failed"
        self._waiting.append(lambda service: service.finish(failed))
        self._closing.set()
        self._thread.join(_CLOSING_SECONDS)
        if self._waiting:
            lost = f"{len(self._waiting):,} records did not reach {self._name}"
            log.warning("%s. The run's folder has all of them.", lost)

    def _send_until_closed(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            pause = 1.0 if self._send() else _RETRY_SECONDS
        self._send()

    def _send(self) -> bool:
        try:
            self._service = self._service or self._connect()
            while self._waiting:
                self._deliver(self._service, self._waiting[0])
                self._waiting.popleft()
        except Exception as error:  # a client can raise anything, and none of it may end the run
            self._warn_once("%s failed, and training goes on: %.300s", error)
            return False
        return True

    def _deliver(self, service: _Service, record: Callable[[_Service], None]) -> None:
        """A record is rejected if it fails twice while the tracker answers."""
        for is_last_try in (False, True):
            try:
                record(service)
                return
            except Exception as error:
                service.ping()
                if is_last_try:
                    self._warn_once("%s rejected a record, and gets the later ones: %.300s", error)

    def _warn_once(self, message: str, error: Exception) -> None:
        level = logging.DEBUG if message in self._warned else logging.WARNING
        log.log(level, message, self._name, redact(str(error)))
        self._warned.add(message)

    def _connect(self) -> _Service:
        file = self._folder / _IDS
        ids = read_json(file) if file.exists() else {}
        service = _SERVICES[self._name](ids.get(self._name), self._folder)
        write_json(file, ids | {self._name: service.id})
        return service

"""A run's folder: claiming it, and the names of what it holds."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fastwam.errors import InputError
from fastwam.runs.files import read_json, write_json
from fastwam.runs.secrets import redact

FORMAT_VERSION = 1
OUTPUTS = Path("outputs")


class RunInUseError(InputError):
    """Another process owns the run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    @contextmanager
    def claim(cls, requested: "RunFolder | None", label: str) -> Iterator["RunFolder"]:
        """Own `requested`, or else a new folder under `outputs/`, for the length of a block.

        A folder that is made here, and stays empty, is removed again.
        """
        is_new = requested is None or not requested.path.exists()
        try:
            run = requested or cls(_new_folder(label))
            run.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The run's folder cannot be made: {error}") from error
        with run.lock():
            try:
                yield run
            finally:
                if is_new and run.is_unused():
                    shutil.rmtree(run.path)

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def policies(self) -> Path:
        """Where each policy that `eval.py` has scored came from."""
        return self.path / "policies.json"

    @property
    def provenance(self) -> Path:
        return self.path / "provenance.json"

    @property
    def log(self) -> Path:
        return self.path / "train.log"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations.jsonl"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.png"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last"

    @property
    def saved_marker(self) -> Path:
        """Exists once `last` has, so that a lost checkpoint is not taken for a fresh start."""
        return self.path / ".saved"

    def has_saved(self) -> bool:
        """Say whether `last` has ever been saved. Without the marker, the result may say so."""
        result = self.read_result()
        has_ended = result.get("status") in ("finished", "interrupted") and result.get("steps")
        return self.saved_marker.exists() or bool(has_ended)

    def holds_only_a_refusal(self) -> bool:
        """Say whether this is what a sweep leaves of a job whose settings were refused."""
        names = {path.name for path in self.path.glob("[!.]*")}
        is_bare = names == {self.config.name, self.result.name}
        return is_bare and self.read_result().get("status") == "failed"

    def is_unused(self) -> bool:
        """Say whether it holds nothing but hidden files, and a log that is still empty."""
        return all(path == self.log and not path.stat().st_size for path in self.path.glob("[!.]*"))

    def require_unused(self) -> None:
        """Refuse a folder that holds anything but hidden files."""
        if not self.is_unused():
            advice = f", or continue that run with resume={self.path}" if self.log.exists() else ""
            raise InputError(f"{self.path} is not empty. Choose another run_dir{advice}.")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Own the run for a block. The system frees the lock when its process dies."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise RunInUseError(f"Another process is using the run {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def write_result(self, status: str, **fields: Any) -> None:
        if "error" in fields:
            fields["error"] = redact(fields["error"])
        write_json(self.result, {"format_version": FORMAT_VERSION, "status": status, **fields})

    def read_result(self) -> dict[str, Any]:
        """The result, which is empty while the run is under way and after it was killed."""
        return read_json(self.result) if self.result.exists() else {}

    def add_resumption(self, record: dict[str, Any]) -> None:
        """Add a later command's provenance to the first one's."""
        first = read_json(self.provenance)
        write_json(self.provenance, {**first, "resumed": [*first.get("resumed", ()), record]})

    def add_evaluation(self, record: Mapping[str, Any]) -> None:
        with self.evaluations.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record, allow_nan=False) + "\n")

    def log_sizes(self) -> dict[str, int]:
        """Return the size of each file that training adds to, for `rewind_logs`."""
        return {
            path.relative_to(self.path).as_posix(): path.stat().st_size for path in self._logs()
        }

    def rewind_logs(self, sizes: Mapping[str, int]) -> None:
        """Drop what was logged after `sizes` was taken, because a resumed run logs it again."""
        for path in self._logs():
            size = sizes.get(path.relative_to(self.path).as_posix())
            if size is None:
                path.unlink()
            elif size < path.stat().st_size:
                os.truncate(path, size)

    def _logs(self) -> list[Path]:
        return [
            *self.path.glob(self.evaluations.name),
            *self.tensorboard.glob("events.out.tfevents.*"),
            *self.metrics.glob("*.npy"),
        ]


def _new_folder(label: str) -> Path:
    """Make a folder that no other run has, even when many start in the same second."""
    OUTPUTS.mkdir(exist_ok=True)
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{re.sub(r'[^A-Za-z0-9.-]', '-', label)}"
    attempt = 1
    while True:
        path = OUTPUTS / (name if attempt == 1 else f"{name}_{attempt}")
        try:
            path.mkdir()
        except FileExistsError:
            attempt += 1
        else:
            return path

"""The folder, log and provenance of any command but `train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from fastwam.config.nodes import Config
from fastwam.config.request import Request
from fastwam.errors import InputError
from fastwam.runs.files import to_yaml, write_json, write_text
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog
from fastwam.runs.provenance import provenance
from fastwam.runs.secrets import without_credentials
from fastwam.runs.signals import handling_stops, interrupt


@dataclass(frozen=True)
class Job:
    name: str
    request: Request
    run: RunFolder
    run_log: RunLog

    @classmethod
    @contextmanager
    def claim(cls, name: str, request: Request) -> Iterator["Job"]:
        """Own a folder. It stays empty until `begin`, so a refused command leaves nothing."""
        with (
            handling_stops(interrupt),
            RunLog() as run_log,
            RunFolder.claim(request.folder, name) as run,
        ):
            run.require_unused()
            yield cls(name, request, run, run_log)

    def output(self, requested: str | None, default_name: str) -> Path:
        return self.run.path / default_name if requested is None else Path(requested).expanduser()

    def begin(self, config: Config) -> None:
        write_text(self.run.config, to_yaml(without_credentials(config)))
        write_json(self.run.provenance, provenance(self.request.command, self.request.search_path))
        header = f"fastwam {self.name}, {datetime.now():%Y-%m-%d %H:%M:%S}"
        self.run_log.open(self.run.path / f"{self.name}.log", header)


def require_free_folder(out: Path, overwrite: bool) -> None:
    if out.is_file():
        raise InputError(f"out={out} is a file, but must name a folder.")
    if not overwrite and any(out.glob("[!.]*")):
        raise InputError(f"out={out} is not empty. Choose another, or set overwrite=true.")

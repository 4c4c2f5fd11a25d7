"""A checkpoint: one folder, complete in itself, that appears atomically and runs no code."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastwam.errors import FastwamError, InputError
from fastwam.runs.files import read_json, read_yaml, sync, to_yaml, write_json, write_text
from fastwam.runs.tensors import read_tensors, write_tensors

FORMAT_VERSION = 3
MANIFEST = "checkpoint.json"
RESUME = "resume.pt"  # large, and needed only for resuming, so it is checked only when it is read


def save_checkpoint(path: Path, files: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    """Write or replace the checkpoint at `path`. Whatever happens, the old one stays whole.

    Args:
        path: The folder.
        files: Content by file name. The suffix, .json, .yaml or .pt, picks the encoding.
        facts: For the manifest, such as the step and the score.
    """
    partial, previous = path.with_name(f".{path.name}.partial"), _previous(path)
    recover(path)
    partial.mkdir(parents=True)
    try:
        for name, content in files.items():
            _WRITERS[Path(name).suffix](partial / name, content)
        digests = {name: _digest(partial / name) for name in files}
        write_json(
            partial / MANIFEST, {"format_version": FORMAT_VERSION, **facts, "files": digests}
        )
        sync(partial)
    except OSError as error:
        shutil.rmtree(partial)
        raise FastwamError(
            f"{path} could not be saved ({error}). The previous checkpoint is intact."
        ) from error

    # No portable call swaps two folders. Between these renames, readers find `previous`.
    if path.exists():
        path.rename(previous)
    partial.rename(path)
    sync(path.parent)
    recover(path)


def recover(path: Path) -> None:
    """Clear up after a save that was cut short. Only the run's owner may call this."""
    previous = _previous(path)
    if previous.exists() and not path.exists():
        previous.rename(path)
    for leftover in (previous, path.with_name(f".{path.name}.partial")):
        if leftover.exists():
            shutil.rmtree(leftover)


def locate(path: Path) -> Path | None:
    """Return where the checkpoint saved as `path` lies, if anywhere."""
    candidates = (path, _previous(path)) if path.name else (path,)
    return next((candidate for candidate in candidates if candidate.is_dir()), None)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files have been checked against its manifest."""

    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Open a checkpoint folder, or a run folder's `best`, or failing that its `last`."""
        found = locate(path)
        if found is None:
            problem = "is a file, not a checkpoint folder" if path.exists() else "does not exist"
            raise InputError(f"The checkpoint {path} {problem}.")
        if not (found / MANIFEST).exists():
            if (found / "weights.pt").exists():
                raise InputError(f"The checkpoint {found} is damaged: {MANIFEST} is missing.")
            found = locate(path / "checkpoints/best") or locate(path / "checkpoints/last")
            if found is None:
                raise InputError(f"{path} is neither a checkpoint nor a run that has one.")
        return cls(found, _verified_manifest(found))

    @property
    def version(self) -> int:
        return int(self.manifest["format_version"])

    def __contains__(self, name: str) -> bool:
        return name in self.manifest["files"]

    def read(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"The checkpoint {self.path} has no {name}.")
        if name == RESUME:
            _verify(self.path, name, self.manifest["files"][name])
        content = _READERS[Path(name).suffix](self.path / name)
        if read_json(self.path / MANIFEST)["files"].get(name) != self.manifest["files"][name]:
            raise InputError(
                f"The checkpoint {self.path} was replaced while it was being read, because its run "
                "is still training. Try again, or use a copy of it."
            )
        return content


def _verified_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = read_json(path / MANIFEST)
        version = int(manifest["format_version"])
        if version <= FORMAT_VERSION:
            digests = dict(manifest["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged: {MANIFEST} is unreadable.") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"The checkpoint {path} has format {version}, and this fastwam reads up to "
            f"{FORMAT_VERSION}. Upgrade fastwam."
        )
    for name, digest in digests.items():
        if name != RESUME:
            _verify(path, name, digest)
    return manifest


def _verify(path: Path, name: str, digest: str) -> None:
    if not (path / name).is_file():
        raise InputError(f"The checkpoint {path} is damaged: {name} is missing.")
    if _digest(path / name) != digest:
        raise InputError(f"The checkpoint {path} is damaged: {name} is not as it was saved.")


def _previous(path: Path) -> Path:
    return path.with_name(f".{path.name}.previous")


def _digest(path: Path) -> str:
    if path.suffix != ".pt":  # git and editors on Windows change line ends
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_WRITERS: dict[str, Callable[[Path, Any], None]] = {
    ".json": write_json,
    ".yaml": lambda path, content: write_text(path, to_yaml(content)),
    ".pt": write_tensors,
}
_READERS: dict[str, Callable[[Path], Any]] = {
    ".json": read_json,
    ".yaml": read_yaml,
    ".pt": read_tensors,
}

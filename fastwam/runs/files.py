"""Files that are whole or absent, never half written."""

import errno
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from fastwam.errors import FastwamError, InputError
from fastwam.runs.signals import stopping_afterwards

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def explaining_disk_errors() -> Iterator[None]:
    """Report a disk that takes no more as one message, wherever the write was."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise
        raise FastwamError(
            f"{error.filename or 'A file'} cannot be written: {error.strerror}. "
            "Make room on that disk, or make it writable, and run the command again."
        ) from error


def require_free_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=true.")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` atomically. Several processes may race for it."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        sync(partial)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` once all of them have been written.

    Moving takes no room on the disk, and a signal waits for it. Other files in `folder` stay.
    """
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            ".partial", ".", folder if folder.is_dir() else folder.parent
        ) as own:
            (stage := Path(own, "files")).mkdir()
            yield stage
            for file in (files := list(stage.iterdir())):
                sync(file)
            with stopping_afterwards():
                if not folder.exists():
                    stage.rename(folder)
                for file in files if stage.exists() else ():
                    if file.is_dir() and (folder / file.name).is_dir():
                        (folder / file.name).rename(Path(own, f"old_{file.name}"))
                    file.replace(folder / file.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be written, and is as it was: {error}") from error


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if sys.platform == "win32" and path.is_dir():  # which cannot be opened there
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any, allow_nan: bool = False) -> None:
    """Pass `allow_nan` where the content holds a config, as a limit in that may be infinite."""
    write_text(path, json.dumps(content, indent=2, allow_nan=allow_nan) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error


def to_yaml(content: Any) -> str:
    return yaml.safe_dump(
        content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )


def read_yaml(path: Path) -> Any:
    """Read YAML, leaving any `${...}` in it as text."""
    try:
        return yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read as YAML: {error}") from error

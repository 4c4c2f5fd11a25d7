"""Keeps the frame cache within its bound, and never removes what a running job uses.

A job lists its entries in `frames_in_use/`, and holds one lock there for as long as its process
lives. The system frees that lock however the process ends, which voids the lists.
"""

import math
import os
import shutil
import uuid
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fastwam.errors import InputError

ENTRY_SUFFIX = ".rgb"
_BOUND, _DEFAULT_GB = "FASTWAM_FRAME_CACHE_GB", 50


class Claim:
    """Keeps some entries in the cache for as long as this object lives."""

    def __init__(self, listing: Path, names: Collection[str]) -> None:
        listing.write_text("\n".join(names))
        weakref.finalize(self, _withdraw, listing, os.getpid())


class CacheSpace:
    """One process's use of a folder of entries. It takes one file descriptor in all."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._claims = folder, folder.with_name(f"{folder.name}_in_use")
        for each in (folder, self._claims):
            each.mkdir(parents=True, exist_ok=True)
        self._name = uuid.uuid4().hex
        self._alive = FileLock(self._claims / f"{self._name}.job", thread_local=False)
        with self._exclusive():
            self._alive.acquire()

    def claim(self, names: Collection[str]) -> Claim:
        """Claim the entries with these stems, whether or not they exist yet."""
        with self._exclusive():
            return Claim(self._claims / f"{self._name}.{uuid.uuid4().hex}.txt", names)

    def make_room(self, needed: int) -> None:
        """Remove unused entries, least recently used first, until `needed` more bytes fit.

        They must fit both the bound and the disk. What jobs use may by itself exceed the bound.
        """
        bound = _bound()
        with self._exclusive():
            claimed, taken, unused = self._claimed(), 0, []
            for file in self.folder.iterdir():
                # Other jobs rename their files meanwhile, and other users' may not be removable.
                with suppress(FileNotFoundError, PermissionError):
                    if file.suffix == ENTRY_SUFFIX:
                        taken += (facts := file.stat()).st_size
                        unused += [(facts.st_mtime, facts.st_size, file)] * (
                            file.stem not in claimed
                        )
                    elif file.suffix in (".lock", ".partial") and file.stem not in claimed:
                        file.unlink()
            shortage = needed - shutil.disk_usage(self.folder).free
            if shortage > sum(size for _, size, _ in unused):
                return  # the job will be refused, so it should cost no other job its entries
            excess = max(taken + needed - bound, shortage)
            for _, size, file in sorted(unused):
                if excess <= 0:
                    break
                with suppress(PermissionError):
                    file.unlink(missing_ok=True)
                    excess -= size

    def _claimed(self) -> set[str]:
        """Return the entries of running jobs, and clear the lists of those that have ended."""
        running = {self._name}
        for job in self._claims.glob("*.job"):
            if job.stem != self._name:
                try:
                    FileLock(job, timeout=0).acquire().lock.release()
                    job.unlink(missing_ok=True)
                except (PermissionError, Timeout):
                    running.add(job.stem)
        names: set[str] = set()
        for listing in self._claims.glob("*.txt"):
            if listing.name.partition(".")[0] not in running:
                listing.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                names.update(listing.read_text().split())
        return names

    def _exclusive(self) -> FileLock:
        return FileLock(self._claims / "folder.lock")


def _withdraw(listing: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        listing.unlink(missing_ok=True)


def _bound() -> float:
    text = os.environ.get(_BOUND) or str(_DEFAULT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise InputError(f"{_BOUND}={text} must be a number of gigabytes, such as {_DEFAULT_GB}.")
    return gigabytes * 1e9

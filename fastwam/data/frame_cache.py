"""Frames that are decoded and scaled once, into files that every run maps into memory.

An entry is one camera of one episode: its frames as bytes, and then their SHA-256. It gets its name
only when it is whole, so a kill or a full disk costs the entries that were being written.
"""

import atexit
import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

import numpy as np
from filelock import FileLock

from fastwam.data.cache_space import ENTRY_SUFFIX, CacheSpace, Claim
from fastwam.data.episodes import Episode, LazyFrames
from fastwam.data.video_source import Resolution, VideoSource, forget_blocks, resize_frames
from fastwam.errors import InputError
from fastwam.runs.installation import cache_folder
from fastwam.runs.log import AT_ONCE
from fastwam.runs.machine import usable_cores
from fastwam.runs.progress import ProgressDisplay

log = logging.getLogger(__name__)

_VERSION = 1  # of an entry's layout and of the way that frames are scaled
_DIGEST_SIZE = hashlib.sha256().digest_size
_MOST_WORKERS = 8
_ADVICE = "FASTWAM_CACHE chooses another folder, and smaller frames or fewer episodes need less."


@dataclass(frozen=True)
class _Entry:
    path: Path
    video_source: VideoSource
    resolution: Resolution
    claim: Claim  # which lasts as long as some episode holds one of its entries

    @property
    def size(self) -> int:
        return self.video_source.length * 3 * self.resolution[0] * self.resolution[1] + _DIGEST_SIZE

    def is_whole(self) -> bool:
        return self.path.exists() and self.path.stat().st_size == self.size

    def __call__(self) -> np.ndarray:
        """Map the frames. The map holds a file descriptor, and their memory, while it is kept."""
        shape = (self.video_source.length, *reversed(self.resolution), 3)
        return np.memmap(self.path, np.uint8, "r", shape=shape)

    def digest(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(-_DIGEST_SIZE, os.SEEK_END)
            return file.read()

    def write(self, cancelled: threading.Event) -> None:
        unfinished, digest = self.path.with_suffix(".partial"), hashlib.sha256()
        with FileLock(self.path.with_suffix(".lock")):
            if self.is_whole():  # another run got there first
                return
            try:
                frames = self.video_source.stream(self.resolution)
                with unfinished.open("wb") as file, closing(frames):
                    for pixels in (frame.tobytes() for frame in frames):
                        if cancelled.is_set():
                            return
                        digest.update(pixels)
                        file.write(pixels)
                    file.write(digest.digest())
                    file.flush()
                    os.fsync(file.fileno())
                unfinished.replace(self.path)
            finally:
                unfinished.unlink(missing_ok=True)


def with_scaled_frames(
    episodes: Sequence[Episode], cameras: Sequence[str], resolution: Resolution
) -> list[Episode]:
    """Return `episodes` with just those cameras, whose frames are then quick to look up."""
    sources: list[dict[str, Callable[[], np.ndarray]]] = [{} for _ in episodes]
    uncached: list[tuple[int, str, VideoSource]] = []
    # Episodes that lie side by side in a file are decoded in turn, so each block is read once.
    in_turn = sorted(enumerate(episodes), key=lambda x: (x[1].about.source, x[1].number or 0))
    for camera, (index, episode) in product(cameras, in_turn):
        found = _source(episode, camera)
        if isinstance(found, VideoSource):
            uncached.append((index, camera, found))
        elif isinstance(found, _Entry) and found.resolution == resolution:
            sources[index][camera] = found
        else:  # frames that a program holds in memory
            frames = resize_frames(episode.frames[camera], resolution)
            is_mapped = isinstance(frames, np.memmap)  # which would keep its file open
            sources[index][camera] = partial(np.asarray, np.array(frames) if is_mapped else frames)
    entries = (
        _cached([video_source for *_, video_source in uncached], resolution) if uncached else []
    )
    for (index, camera, _), entry in zip(uncached, entries, strict=True):
        sources[index][camera] = entry
    return [
        replace(episode, frames=LazyFrames({camera: own[camera] for camera in cameras}))
        for episode, own in zip(episodes, sources, strict=True)
    ]


def frames_digest(episode: Episode, camera: str) -> bytes:
    """Return the SHA-256 of a camera's frames, without reading those that are cached."""
    if isinstance(found := _source(episode, camera), _Entry):
        return found.digest()
    return hashlib.sha256(episode.frames[camera].tobytes()).digest()


def stored_resolution(episode: Episode, camera: str) -> Resolution:
    """Return that of a camera's frames, for the cost of the first."""
    if not isinstance(found := _source(episode, camera), VideoSource):
        height, width = episode.frames[camera].shape[1:3]
    else:
        with closing(found.stream()) as frames:
            height, width = next(frames).shape[:2]
    return width, height


def _cached(video_source: Sequence[VideoSource], resolution: Resolution) -> list[_Entry]:
    """Return an entry for each, after downloading and decoding what the cache lacks."""
    for download in {each.download for each in video_source if each.download}:
        download(file for each in video_source for file in each.files)
    space, stamp = _space(cache_folder() / "frames"), cache(_stamp)
    facts = ((_VERSION, [*map(stamp, x.files)], x.part, x.length, resolution) for x in video_source)
    names = [hashlib.sha256(repr(each).encode()).hexdigest() for each in facts]
    try:
        claim = space.claim(names)
        entries = [
            _Entry(space.folder / f"{name}{ENTRY_SUFFIX}", each, resolution, claim)
            for name, each in zip(names, video_source, strict=True)
        ]
        missing = list({entry.path: entry for entry in entries if not entry.is_whole()}.values())
        space.make_room(sum(entry.size for entry in missing))
        if missing:
            _fill(space.folder, missing)
        with suppress(PermissionError):  # another user's entries keep their place in the queue
            for entry in entries:
                os.utime(entry.path)
    except OSError as error:
        raise InputError(
            f"Frames cannot be cached in {space.folder}: {error}. {_ADVICE}"
        ) from error
    return entries


@cache
def _space(folder: Path) -> CacheSpace:
    """Use `folder`, or one for this process alone: compute nodes often have a read-only home."""
    try:
        space = CacheSpace(folder)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        log.warning("Frames are decoded for this run alone, as the cache is unusable: %s", error)
        own = Path(mkdtemp(prefix="fastwam_frames_"))
        atexit.register(shutil.rmtree, own)
        return CacheSpace(own / folder.name)
    return space


def _source(episode: Episode, camera: str) -> object:
    if camera not in episode.frames:
        raise InputError(f"{episode.source} has no frames from {camera}.")
    return episode.frames.sources[camera] if isinstance(episode.frames, LazyFrames) else None


def _stamp(path: Path) -> str:
    """Name the present content of a file, or of all the files in a folder."""
    digest = hashlib.sha256(os.fsencode(path.resolve()))
    for file in sorted(path.rglob("*")) if path.is_dir() else filter(Path.exists, [path]):
        facts = file.stat()
        digest.update(repr((file.name, facts.st_size, facts.st_mtime_ns)).encode())
    return digest.hexdigest()


def _fill(folder: Path, entries: Sequence[_Entry]) -> None:
    needed, free = sum(entry.size for entry in entries), shutil.disk_usage(folder).free
    total = sum(entry.video_source.length for entry in entries)
    plan = f"{total:,} frames, which take {needed / 1e9:,.3g} GB in {folder}"
    if needed > free:
        raise InputError(f"The cache needs {plan}, but {free / 1e9:,.3g} GB is free. {_ADVICE}")
    log.info("Decoding %s. Later runs share them.", plan, extra=AT_ONCE)

    cancelled, done = threading.Event(), 0
    pool = ThreadPoolExecutor(min(usable_cores(), _MOST_WORKERS))
    try:
        with ProgressDisplay(total, 0, str, plain=False, unit="frames") as display:
            jobs = [pool.submit(entry.write, cancelled) for entry in entries]
            for entry, job in zip(entries, jobs, strict=True):
                job.result()
                display.update(done := done + entry.video_source.length)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        forget_blocks()

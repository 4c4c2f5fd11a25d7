"""A LeRobot folder's cameras: videos, or stills that lie in the tables or that those name."""

from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastwam.data.episodes import Episode, LazyFrames
from fastwam.data.readers.checks import reading
from fastwam.data.readers.images import decode_image, is_deep
from fastwam.data.readers.lerobot_meta import Entry, Meta
from fastwam.data.readers.parquet import first_value
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.video import EpisodeVideo
from fastwam.data.video_source import Resolution, Stream, VideoSource, shared_block


class Cameras:
    def __init__(self, meta: Meta, selection: Selection, entries: list[Entry]) -> None:
        self._meta, self._selection, self._is_strict = meta, selection, selection.version > 2
        self._footer = lru_cache(16)(pq.read_metadata)
        # Data sets are often shared without their videos. A camera with no file at all is left out.
        videos = [(key, file) for entry in entries for key, (file, _) in entry.videos.items()]
        self._filmed = {key for key, file in videos if meta.hub.exists(file)}

    def kinds(self, file: pq.ParquetFile, unread: list[str]) -> dict[str, str]:
        """Return `Description.cameras`, given a table and its images that are arrays of numbers."""
        meta, kinds = self._meta, dict.fromkeys(unread, "unread")
        for key in (key for key in meta.cameras("image") if key not in unread):
            is_there = key in file.schema_arrow.names
            still = self._still(first_value(file, key).item()) if is_there else None
            is_depth = meta.is_depth(key) or (still is not None and is_deep(still))
            kinds[key] = "missing" if still is None else "depth" if is_depth else "colour"
        for key in meta.cameras("video"):
            kind = "depth" if meta.is_depth(key) else "colour"
            kinds[key] = kind if key in self._filmed else "missing"
        if self._selection.version == 1:
            return {key: kind.replace("depth", "colour") for key, kind in kinds.items()}
        return kinds

    def frames(self, episode: Episode, entry: Entry, file: Path, rows: np.ndarray) -> LazyFrames:
        """Return the colour cameras of an episode whose steps are these `rows` of `file`."""
        meta, number, length = self._meta, entry.number, episode.length
        video_source, blame = {}, partial(self._selection.blaming, number)
        times, fps = episode.timestamps, meta.fps
        if self._is_strict and times is None and fps:
            times = np.arange(length) / fps
        for key in [*entry.videos, *meta.cameras("image")]:
            if episode.about.cameras[key] != "colour":
                continue
            if key in entry.videos:
                path, clip = entry.videos[key]
                video = EpisodeVideo(path, number, length, clip, times, fps, self._is_strict)
                video_source[key] = video.video_source(blame, meta.hub)
            else:
                decode = partial(self._decode_stills, file, number, key, rows)
                part = f"{number} {key}" + " strict" * self._is_strict
                video_source[key] = VideoSource(
                    length, (file, meta.root / "images"), part, decode, blame
                )
        return LazyFrames(video_source)

    def _decode_stills(
        self,
        file: Path,
        number: int,
        key: str,
        rows: np.ndarray,
        resolution: Resolution | None,
        steps: np.ndarray,
    ) -> Stream:
        """Parquet is read a row group at a time, and one group may hold many episodes."""
        with reading(file, number):
            footer = self._footer(file)
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            ends = np.cumsum(sizes)
            for group, own in groupby(rows[steps], partial(ends.searchsorted, side="right")):
                cells = shared_block(self._read_group, file, key, int(group))
                for row in own:
                    cell = cells[row - ends[group] + sizes[group]].as_py()
                    yield decode_image(self._still(cell) or b"", self._is_strict)

    def _read_group(self, path: Path, key: str, group: int) -> pa.ChunkedArray:
        footer, is_strict = self._footer(path), self._is_strict
        with pq.ParquetFile(path, metadata=footer, page_checksum_verification=is_strict) as file:
            return file.read_row_group(group, [key])[key]

    def _still(self, cell: Any) -> bytes | None:
        """Return an image's file from a cell that holds it, or its path, or both."""
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, str):
            path = self._meta.root / cell
            return path.read_bytes() if path.is_file() else None
        return cell or None

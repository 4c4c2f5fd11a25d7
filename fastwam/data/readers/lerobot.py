"""LeRobot folders: v2.0 and v2.1 with a file per episode, v3.0 with many episodes in each."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastwam.data.columns import side_of
from fastwam.data.episodes import Arrays, Demonstrations, Episode, LazyFrames
from fastwam.data.readers.checks import is_vector, locate, reading, require_length
from fastwam.data.readers.images import Clip, decode_images, decode_video
from fastwam.data.readers.parquet import column_rows, is_numeric
from fastwam.errors import InputError

_VERSIONS = ("v2.0", "v2.1", "v3.0")
_REWARD, _DONE = "next.reward", "next.done"
_EPISODE, _FRAME = "episode_index", "frame_index"


@dataclass(frozen=True)
class _Entry:
    """What `meta/` says of one episode."""

    index: int
    length: int
    file: Path
    videos: dict[str, tuple[Path, Clip | None]]


def read_lerobot(root: Path) -> Demonstrations:
    info_file = root / "meta" / "info.json"
    with reading(info_file):
        info = json.loads(info_file.read_bytes())
        version, features = info["codebase_version"], info["features"]
        if version not in _VERSIONS:
            raise InputError(f"{root} is LeRobot {version}. fastwam reads {', '.join(_VERSIONS)}.")
        is_packed = version == "v3.0"
        entries = list(_packed_entries(root, info) if is_packed else _entries(root, info))
        if len(entries) < info.get("total_episodes", 0):
            raise InputError(
                f"{info_file} counts {info['total_episodes']} episodes, "
                f"but the list of episodes beside it has {len(entries)}."
            )
        stills = _cameras(info, "image")
        skipped = {key for key, feature in features.items() if not is_vector(feature["shape"])}

    # Data sets are often shared without their videos. A camera with no file at all is left out.
    filmed = {key for entry in entries for key, (file, _) in entry.videos.items() if file.exists()}
    by_file: dict[Path, list[_Entry]] = {}
    for entry in entries:
        by_file.setdefault(entry.file, []).append(entry)

    episodes = {}
    for file, held in by_file.items():
        with reading(file, held[0].index):
            table = _read_numbers(file, skipped)
            parts = _split(table) if is_packed else {held[0].index: table}
        for entry in held:
            decoders: dict[str, Callable[[], np.ndarray]] = {
                key: partial(decode_video, video, entry.index, entry.length, clip)
                for key, (video, clip) in entry.videos.items()
                if key in filmed
            }
            decoders |= {key: partial(_read_stills, entry, key, is_packed) for key in stills}
            rows = parts.get(entry.index, table.slice(0, 0))
            episodes[entry.index] = _episode(entry, rows, LazyFrames(decoders))
    return Demonstrations([episodes[index] for index in sorted(episodes)])


def _cameras(info: dict[str, Any], dtype: str) -> list[str]:
    return [key for key, feature in info["features"].items() if feature["dtype"] == dtype]


def _entries(root: Path, info: dict[str, Any]) -> Iterator[_Entry]:
    listing = root / "meta" / "episodes.jsonl"
    with reading(listing):
        rows = [json.loads(line) for line in listing.read_bytes().splitlines() if line.strip()]
        lengths = {int(row[_EPISODE]): int(row["length"]) for row in rows}
    cameras = _cameras(info, "video") if info.get("video_path") else []
    for index, length in lengths.items():
        place = {"episode_index": index, "episode_chunk": index // info["chunks_size"]}
        videos: dict[str, tuple[Path, Clip | None]] = {
            key: (root / info["video_path"].format(video_key=key, **place), None) for key in cameras
        }
        yield _Entry(index, length, root / info["data_path"].format(**place), videos)


def _packed_entries(root: Path, info: dict[str, Any]) -> Iterator[_Entry]:
    listings = sorted((root / "meta" / "episodes").rglob("*.parquet"))
    if not listings:
        raise InputError(f"{root / 'meta' / 'episodes'} is missing, or has no Parquet file.")
    data_path, video_path, fps = info["data_path"], info.get("video_path"), info["fps"]
    cameras = _cameras(info, "video")

    def place(row: dict[str, Any], prefix: str) -> dict[str, int]:
        return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}

    for listing in listings:
        with reading(listing), pq.ParquetFile(listing) as file:
            columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            for row in file.read(columns).to_pylist():
                videos: dict[str, tuple[Path, Clip | None]] = {}
                for key in cameras:
                    if video_path and f"videos/{key}/file_index" in row:
                        video = video_path.format(video_key=key, **place(row, f"videos/{key}"))
                        times = (row[f"videos/{key}/{end}_timestamp"] for end in ("from", "to"))
                        videos[key] = (root / video, Clip(next(times), next(times), fps))
                first_file = {"data/chunk_index": 0, "data/file_index": 0}
                data = root / data_path.format(**place(first_file | row, "data"))
                yield _Entry(int(row[_EPISODE]), int(row["length"]), data, videos)


def _read_numbers(path: Path, skipped: set[str]) -> pa.Table:
    """Read the columns that an episode needs, which leaves images on the disk."""
    with pq.ParquetFile(path) as file:
        columns = [
            column.name
            for column in file.schema_arrow
            if side_of(column.name) or column.name in (_REWARD, _DONE, _EPISODE, _FRAME)
            if is_numeric(column.type) and column.name not in skipped
        ]
        return file.read(columns)


def _split(table: pa.Table) -> dict[int, pa.Table]:
    table = table.sort_by(_EPISODE)  # stable, so steps keep their order
    found = np.unique(table[_EPISODE].to_numpy(), return_index=True, return_counts=True)
    return {int(index): table.slice(start, size) for index, start, size in zip(*found, strict=True)}


def _in_time_order(table: pa.Table) -> pa.Table:
    return table.sort_by(_FRAME) if _FRAME in table.column_names else table


def _episode(entry: _Entry, table: pa.Table, frames: LazyFrames) -> Episode:
    where = locate(entry.file, entry.index)
    require_length(where, "the table", len(table), entry.length)
    table = _in_time_order(table)
    names = table.column_names
    sides: dict[str, Arrays] = {
        side: {name: column_rows(where, table, name) for name in names if side_of(name) == side}
        for side in ("action", "state")
    }
    if not sides["action"]:
        raise InputError(f"{where} has no numeric column named action, actions or action.*.")
    return Episode(
        action=sides["action"],
        state=sides["state"],
        frames=frames,
        reward=column_rows(where, table, _REWARD)[:, 0] if _REWARD in names else None,
        terminated=_DONE in names and bool(column_rows(where, table, _DONE)[-1, 0]),
        source=where,
    )


def _read_stills(entry: _Entry, key: str, is_packed: bool) -> np.ndarray:
    """Decode a camera whose images lie in the table itself."""
    with reading(entry.file, entry.index):
        columns = [name for name in pq.read_schema(entry.file).names if name in (key, _FRAME)]
        only = [(_EPISODE, "=", entry.index)] if is_packed else None
        table = _in_time_order(pq.read_table(entry.file, columns=columns, filters=only))
        return decode_images(image["bytes"] for image in table[key].to_pylist())

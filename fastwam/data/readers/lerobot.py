"""LeRobot folders, whose rows are in Parquet files and whose frames are videos or stills."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastwam.data.columns import commands, rival_commands, side_of
from fastwam.data.episodes import Arrays, Demonstrations, Description, Episode, LazyFrames
from fastwam.data.footage import Footage, Resolution, Stream
from fastwam.data.readers.checks import is_picture, is_vector, locate, reading
from fastwam.data.readers.images import decode_image, decode_video, is_deep
from fastwam.data.readers.lerobot_meta import EPISODE, FRAME, TASK, Entry, Meta
from fastwam.data.readers.parquet import column_rows, column_values, first_value, is_numeric
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import SERIES_NAMES, Series, with_frame_rate
from fastwam.errors import InputError

_REWARD, _DONE = "next.reward", "next.done"
_BOOKKEEPING = (EPISODE, FRAME, "index", TASK, "timestamp", _REWARD, _DONE)


def read_lerobot(root: Path, selection: Selection) -> Demonstrations:
    meta = Meta(root)
    entries = meta.entries()
    reader, episodes = _Reader(meta, selection, list(entries.values())), []
    splits = meta.splits(entries) if selection.version > 2 else None
    for number, is_validation in selection.choose(root, list(entries), splits).items():
        episodes.append(replace(reader.episode(entries[number]), is_validation=is_validation))
    return Demonstrations(with_frame_rate(episodes))


class _Reader:
    def __init__(self, meta: Meta, selection: Selection, entries: list[Entry]) -> None:
        self._meta, self._selection = meta, selection
        self._read = lru_cache(2)(self._read_file)  # a packed file serves many episodes in turn
        self._about: Description | None = None
        self._places: dict[str, int] = {}  # of the columns, in the first file that has them
        # Data sets are often shared without their videos. A camera with no file at all is left out.
        videos = [(key, file) for entry in entries for key, (file, _) in entry.videos.items()]
        self._filmed = {key for key, file in videos if file.exists()}

    def episode(self, entry: Entry) -> Episode:
        blame = partial(self._selection.blaming, entry.number)
        with blame():
            file, table = self._rows(entry)
            where = locate(file, entry.number)
            table = self._in_time_order(where, entry, table)
            keys = self._sides(table.column_names)
            action, state = ({k: column_rows(where, table, k) for k in side} for side in keys)
            about = self._about = self._about or self._describe(file, action | state)
            episode = Episode(
                action, state, source=where, number=entry.number, task=entry.task, about=about
            )
            episode = self._with_series(episode, entry, table)
        self._require_action(episode)
        return replace(episode, frames=self._frames(about, entry, file, len(table)))

    def _sides(self, columns: list[str]) -> tuple[list[str], list[str]]:
        """Return the action's columns and the state's."""
        selection = self._selection
        usual = [name for name in columns if side_of(name) == "action"]
        if selection.version > 2:  # files of a merged set may order their columns differently
            places = {name: self._places.setdefault(name, len(self._places)) for name in columns}
            columns, usual = sorted(columns, key=places.__getitem__), commands(usual)
        acted = selection.acted([k for k in usual if k not in selection.state_keys], columns)
        seen = selection.observed([name for name in columns if side_of(name) == "state"])
        return acted, [k for k in columns if k in (*seen, *selection.state_keys) and k not in acted]

    def _require_action(self, episode: Episode) -> None:
        if not episode.action:
            others = ", ".join(episode.about.other_columns) or "none"
            raise InputError(
                f"{episode.source} has no numeric column named action, actions or action.*. "
                f"data.action_keys can name one of: {others}."
            )
        is_open = self._selection.version > 2 and not self._selection.action_keys
        if is_open and (rivals := rival_commands(episode.action)):
            raise InputError(
                f"{self._meta.root} has no column named action, and {' and '.join(rivals)} look "
                "like two forms of one command. List those that the robot takes in "
                f"data.action_keys, from: {', '.join(episode.action)}."
            )

    def _with_series(self, episode: Episode, entry: Entry, table: pa.Table) -> Episode:
        """Add the rewards, the ending and, from version 3 on, the clock and each step's task."""
        where, names = episode.source, table.column_names
        if self._selection.version < 3:
            reward = column_rows(where, table, _REWARD)[:, 0] if _REWARD in names else None
            is_done = _DONE in names and bool(column_rows(where, table, _DONE)[-1, 0])
            # A stored run saw the flags only if it had named them as a key.
            flags = (episode.state | episode.action).get("next.success")
            successes = None if flags is None else flags[:, 0] > 0
            return replace(episode, reward=reward, terminated=is_done, successes=successes)
        if entry.has_rival:
            raise InputError(f"{where} is listed twice, with different parts of its videos.")

        series = Series(
            where, len(table), lambda k: column_values(where, table, k) if k in names else None
        )
        fps, tasks = self._meta.fps, self._tasks(where, table)
        times = series.timestamps(fps)
        if times is None and fps and FRAME in names and np.ptp(table[FRAME].to_numpy()):
            times = table[FRAME].to_numpy() / fps  # which is how LeRobot makes them
        terminated, may_be_truncated = series.ending()
        return replace(
            episode,
            reward=series.reward(),
            successes=series.successes(),
            terminated=terminated,
            may_be_truncated=may_be_truncated,
            timestamps=times,
            task=tasks[0] if tasks else entry.task,
            step_tasks=tasks if len(set(tasks)) > 1 else None,
        )

    def _tasks(self, where: str, table: pa.Table) -> list[str]:
        """Return each row's task, or none where only the listing can tell the episode's."""
        if TASK not in table.column_names:
            return []
        indices, known = column_values(where, table, TASK)[:, 0].tolist(), self._meta.tasks
        if not (unknown := set(indices) - known.keys()):
            return [known[index] for index in indices]
        if np.unique(indices).size > 1:
            raise InputError(
                f"{where}: its {TASK} changes, and neither meta/tasks.jsonl nor meta/tasks.parquet "
                f"has the text of {min(unknown)}."
            )
        return []

    def _rows(self, entry: Entry) -> tuple[Path, pa.Table]:
        """Find the episode's rows where the listing says, or else in the one file with them."""
        meta, number, file = self._meta, entry.number, entry.file
        if file is not None and file.is_file() and (rows := self._part(file, number)) is not None:
            return file, rows
        holders = meta.tables.get(number, [])
        if len(holders) > 1:
            both = " and ".join(map(str, holders[:2]))
            raise InputError(f"Episode {number} is not where data_path says, but in both {both}.")
        if not holders:
            where = locate(file or meta.root, number)
            raise InputError(f"{where} is missing: no file of the data set has its rows.")
        meta.warn("data_path", f"episode {number} is not where it is listed, but in {holders[0]}.")
        return holders[0], self._part(holders[0], number)

    def _part(self, file: Path, number: int) -> pa.Table | None:
        with reading(file, number):
            return self._read(file).get(number if self._meta.is_packed else None)

    def _read_file(self, path: Path) -> dict[int | None, pa.Table]:
        """Read the columns that episodes need, which leaves images on the disk."""
        selection = self._selection
        named = {*selection.action_keys, *selection.state_keys, *_BOOKKEEPING, *SERIES_NAMES}
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            wanted = [c for c in file.schema_arrow if side_of(c.name) or c.name in named]
            table = file.read([c.name for c in wanted if self._holds_values(file, c)])
        if not self._meta.is_packed:
            return {None: table}
        table = table.sort_by(EPISODE)  # stable, so steps keep their order
        found = np.unique(table[EPISODE].to_numpy(), return_index=True, return_counts=True)
        return {int(n): table.slice(start, size) for n, start, size in zip(*found, strict=True)}

    def _holds_values(self, file: pq.ParquetFile, column: pa.Field) -> bool:
        """Say whether a column has numbers that are no image, whatever info.json says of it."""
        if not is_numeric(column.type) or not is_vector(self._meta.shape(column.name)):
            return False
        if self._selection.version == 1 or column.name in _BOOKKEEPING:
            return True
        value = first_value(file, column.name)
        shapes = (value.shape, self._meta.shape(column.name))
        is_camera = column.name in self._meta.cameras("image")
        return (
            is_vector(value.shape)
            and not is_camera
            and not any(is_picture(column.name, shape, value) for shape in shapes)
        )

    def _in_time_order(self, where: str, entry: Entry, table: pa.Table) -> pa.Table:
        is_whole = False
        if FRAME in table.column_names:
            table = table.sort_by(FRAME)
            steps = np.diff(table[FRAME].to_numpy())
            if self._selection.version > 1 and steps.any() and not steps.all():
                raise InputError(f"{where}: {FRAME} repeats, as if it held two takes.")
            is_whole = len(table) > entry.length and bool(np.all(steps == 1))
        if is_whole:
            found = f"episode {entry.number} has {len(table)} rows, but the length {entry.length}"
            self._meta.warn("length", f"{found}. The rows count.")
        elif len(table) != entry.length:
            found = f"the table has {len(table)} steps, but by its length it should have"
            raise InputError(f"{where}: {found} {entry.length}.")
        return table

    def _describe(self, path: Path, arrays: Arrays) -> Description:
        meta = self._meta
        with reading(path), pq.ParquetFile(path) as file:
            unread = [c for c in file.schema_arrow if c.name not in (*arrays, *_BOOKKEEPING)]
            others = [column.name for column in unread if self._holds_values(file, column)]
            cameras = {
                c.name: "unread" for c in unread if is_numeric(c.type) and c.name not in others
            }
            for key in (key for key in meta.cameras("image") if key not in cameras):
                is_there = key in file.schema_arrow.names
                still = _still(meta.root, first_value(file, key).item()) if is_there else None
                is_depth = meta.is_depth(key) or (still is not None and is_deep(still))
                cameras[key] = "missing" if still is None else "depth" if is_depth else "colour"
        for key in meta.cameras("video"):
            kind = "depth" if meta.is_depth(key) else "colour"
            cameras[key] = kind if key in self._filmed else "missing"
        if self._selection.version == 1:
            cameras = {key: kind.replace("depth", "colour") for key, kind in cameras.items()}
        names = {k: meta.names(k) for k, x in arrays.items() if len(meta.names(k)) == x.shape[1]}
        return Description(str(meta.root), meta.fps, names, cameras, others)

    def _frames(self, about: Description, entry: Entry, file: Path, length: int) -> LazyFrames:
        footage, blame = {}, partial(self._selection.blaming, entry.number)
        in_order = [*entry.videos, *self._meta.cameras("image")]
        for key in (key for key in in_order if about.cameras[key] == "colour"):
            if key in entry.videos:
                video, clip = entry.videos[key]
                warn = partial(self._meta.warn, "long video")
                decode = partial(decode_video, video, entry.number, length, clip, warn)
                footage[key] = Footage(length, (video,), str(clip), decode, blame)
            else:
                decode = partial(self._read_stills, file, entry.number, key)
                files = (file, self._meta.root / "images")
                footage[key] = Footage(length, files, f"{entry.number} {key}", decode, blame)
        return LazyFrames(footage)

    def _read_stills(
        self, file: Path, number: int, key: str, resolution: Resolution | None
    ) -> Stream:
        """Decode a camera whose images lie in the table itself, or in files that it names."""
        with reading(file, number):
            columns = [name for name in pq.read_schema(file).names if name in (key, FRAME)]
            only = [(EPISODE, "=", number)] if self._meta.is_packed else None
            table = pq.read_table(file, columns=columns, filters=only)
            table = table.sort_by(FRAME) if FRAME in columns else table
            for cell in table[key]:
                yield decode_image(_still(self._meta.root, cell.as_py()) or b"")


def _still(root: Path, cell: Any) -> bytes | None:
    """Return an image's file from a cell that holds it, or its path, or both."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, str):
        return (root / cell).read_bytes() if (root / cell).is_file() else None
    return cell or None

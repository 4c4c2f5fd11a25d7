"""LeRobot folders, whose rows are in Parquet files and whose frames are videos or stills."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastwam.data.columns import commands, rival_commands, side_of
from fastwam.data.episodes import Arrays, Demonstrations, Description, Episode
from fastwam.data.readers.checks import is_picture, is_vector, locate, reading
from fastwam.data.readers.hub import HubVideos
from fastwam.data.readers.lerobot_frames import Cameras
from fastwam.data.readers.lerobot_meta import EPISODE, FRAME, TASK, Entry, Meta
from fastwam.data.readers.parquet import column_rows, column_values, first_value, is_numeric
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import SERIES_NAMES, Series, with_frame_rate
from fastwam.errors import InputError

_REWARD, _DONE = "next.reward", "next.done"
_ROW = "(row in the file)"
_BOOKKEEPING = (EPISODE, FRAME, "index", TASK, "timestamp", _REWARD, _DONE)


def read_lerobot(root: Path, selection: Selection, hub: HubVideos) -> Demonstrations:
    meta = Meta(root, hub)
    if selection.version > 2:
        meta.require_camera_types()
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
        self._cameras = Cameras(meta, selection, entries)

    def episode(self, entry: Entry) -> Episode:
        with self._selection.blaming(entry.number):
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
        return replace(
            episode, frames=self._cameras.frames(episode, entry, file, table[_ROW].to_numpy())
        )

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
            interventions=series.interventions(),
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
        with pq.ParquetFile(path, page_checksum_verification=selection.version > 2) as file:
            wanted = [c for c in file.schema_arrow if side_of(c.name) or c.name in named]
            table = file.read([c.name for c in wanted if self._holds_values(file, c)])
        table = table.append_column(_ROW, pa.array(np.arange(len(table))))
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
            pictures = [c.name for c in unread if is_numeric(c.type) and c.name not in others]
            cameras = self._cameras.kinds(file, pictures)
        names = {k: meta.names(k) for k, x in arrays.items() if len(meta.names(k)) == x.shape[1]}
        return Description(str(meta.root), meta.fps, names, cameras, others)

"""What a LeRobot folder's `meta/` says, checked against the files that are really there."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from fastwam.data.readers.checks import reading
from fastwam.data.readers.hub import HubVideos
from fastwam.data.readers.metadata import Fields, read_objects
from fastwam.data.readers.video import Clip
from fastwam.errors import InputError

log = logging.getLogger(__name__)

EPISODE, FRAME, TASK = "episode_index", "frame_index", "task_index"
_HELD_OUT_SPLITS = ("val", "valid", "validation", "eval", "test")
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_DTYPES = re.compile(r"video|image|depth|bool|string|binary|(u?int|float)\d*")
_DEEP_PIXELS = re.compile(r"gray(1[0-6]|f32)")  # ffmpeg's formats of over 8 bits


@dataclass(frozen=True)
class Entry:
    """One episode's line in the listing. `file` is None where the template gives no path."""

    number: int
    length: int
    task: str | None
    file: Path | None
    videos: dict[str, tuple[Path, Clip | None]]
    has_rival: bool = False  # another line gives the same episode other videos


class Meta:
    """v2.0 and v2.1 have a file for each episode. v3.0 packs many episodes into each."""

    def __init__(self, root: Path, hub: HubVideos) -> None:
        self.root, self.hub, self._warned = root, hub, set[str]()
        file = root / "meta/info.json"
        if len(objects := read_objects(file)) != 1:
            raise InputError(f"{file} must hold one object, and has {len(objects)}.")
        self.info = info = objects[0]
        is_lance = any(root.glob("*.lance")) and not (root / "data").exists()
        storage = info.content.get("storage_format") or ("lance" if is_lance else "lerobot")
        if storage != "lerobot":
            raise InputError(
                f"{root} is a LeRobot data set with the storage_format {storage!r:.40}. fastwam "
                "reads only the default one, of Parquet and MP4 files."
            )
        features = info.section("features")
        self.features = {key: features.section(key) for key in features.content}
        self.fps = info.number("fps") or None if info.has("fps") else None

        stated = str(info.content.get("codebase_version"))
        major = re.fullmatch(r"[vV]?([23])(\.[01])?(\.\d+)?", stated.strip())
        if major is None:
            readable = f"fastwam reads the codebase_version {', '.join(_VERSIONS)}"
            raise InputError(f"{root} is LeRobot {stated}. {readable}.")
        self.is_packed = major[1] == "3"
        listings = {False: root / "meta/episodes.jsonl", True: root / "meta/episodes"}
        if not listings[self.is_packed].exists() and listings[not self.is_packed].exists():
            self.is_packed = not self.is_packed
            self.warn(
                "version", f"codebase_version is {stated}, but its files are not. They count."
            )
        self.listing = listings[self.is_packed]

    def warn(self, kind: str, message: str) -> None:
        """Warn of each kind of flaw once."""
        if kind not in self._warned:
            self._warned.add(kind)
            log.warning("%s: %s", self.root, message)

    def cameras(self, dtype: str) -> list[str]:
        return [key for key in self.features if self._dtype(key) == dtype]

    def require_camera_types(self) -> None:
        """A camera whose dtype is misspelt would be left out of a policy that uses all."""
        for key, feature in self.features.items():
            if key.startswith("observation.image") and not _DTYPES.fullmatch(self._dtype(key)):
                stated = feature.text("dtype")
                raise InputError(
                    f"{feature.where}: dtype must be video or image, not {stated!r:.40}."
                )

    def _dtype(self, key: str) -> str:
        return self.features[key].text("dtype").strip().lower()

    def is_depth(self, key: str) -> bool:
        feature = self.features[key].content
        notes = [feature, feature.get("info"), feature.get("video_info")]
        found = {k.split(".")[-1]: v for n in notes if isinstance(n, dict) for k, v in n.items()}
        is_deep = _DEEP_PIXELS.match(str(found.get("pix_fmt")))
        return str(found.get("is_depth_map")).lower() == "true" or bool(is_deep)

    def shape(self, key: str) -> list[int]:
        shape = self.features[key].content.get("shape") if key in self.features else None
        return shape if isinstance(shape, list) and all(type(n) is int for n in shape) else []

    def names(self, key: str) -> list[str]:
        """LeRobot has written `[a, b]`, `[[a, b]]`, `{motors: [a, b]}` and `{a: 0, b: 1}`."""

        def flat(node: Any) -> list[str]:
            if isinstance(node, dict) and all(type(index) is int for index in node.values()):
                return sorted(node, key=node.__getitem__)
            if isinstance(node, dict | list):
                items = node.values() if isinstance(node, dict) else node
                return [name for item in items for name in flat(item)]
            return [] if node is None else [str(node)]

        return flat(self.features[key].content.get("names")) if key in self.features else []

    def entries(self) -> dict[int, Entry]:
        """Return the listed episodes by number, in order."""
        rows = self._packed_rows() if self.is_packed else read_objects(self.listing)
        entries: dict[int, Entry] = {}
        for entry in map(self._entry, rows):
            if entry.number in entries:
                self.warn("twice", f"{EPISODE} {entry.number} is listed twice. The later counts.")
                earlier = entries[entry.number]
                entry = replace(
                    entry, has_rival=earlier.has_rival or earlier.videos != entry.videos
                )
            entries[entry.number] = entry
        self._check_count(entries)
        ordered = [entries[number] for number in sorted(entries)]
        return {entry.number: entry for entry in self._mend_video_files(ordered)}

    def splits(self, numbers: Collection[int]) -> dict[str, set[int]]:
        """Return the episodes of each split, such as `"val": "80:100"`, as robomimic's masks."""
        listed = self.info.content.get("splits")
        masks: dict[str, set[int]] = {}
        for name, span in listed.items() if isinstance(listed, dict) else ():
            if ends := re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", str(span)):
                masks[name] = {
                    number for number in numbers if int(ends[1]) <= number < int(ends[2])
                }
        held = set[int]().union(*(masks.get(name, ()) for name in _HELD_OUT_SPLITS))
        return masks | {"valid": held} if held else masks

    @cached_property
    def tasks(self) -> dict[int, str]:
        """The text of each `task_index`."""
        rows: list[Fields] = []
        packed, lines = self.root / "meta/tasks.parquet", self.root / "meta/tasks.jsonl"
        if packed.exists() and (self.is_packed or not lines.exists()):
            rows = list(_parquet_rows(packed))
        elif lines.exists():
            rows = read_objects(lines)
        tasks: dict[int, str] = {}
        for place, row in enumerate(rows):
            index = row.whole(TASK) if row.has(TASK) else place
            # pandas gives its unnamed index this name.
            text = row.content.get("task", row.content.get("__index_level_0__"))
            if isinstance(text, str) and tasks.setdefault(index, _spaced(text)) != _spaced(text):
                raise InputError(f"{row.where}: {TASK} {index} is listed with two tasks.")
        return tasks

    @cached_property
    def tables(self) -> dict[int, list[Path]]:
        """The files that really hold each episode's rows, which takes a search."""
        found = defaultdict(list)
        for file in self._shown(self.root.rglob("*.parquet")):
            if self.is_packed:
                with reading(file):
                    numbers = pq.read_table(file, columns=[EPISODE])[EPISODE].unique().to_pylist()
            else:
                numbers = [int(digits) for digits in re.findall(r"(\d+)$", file.stem)]
            for number in numbers:
                found[number].append(file)
        return dict(found)

    def _check_count(self, entries: dict[int, Entry]) -> None:
        count = self.info.whole("total_episodes") if self.info.has("total_episodes") else None
        if count in (None, len(entries)):
            return
        problem = (
            f"total_episodes counts {count} episodes, but the list of episodes has {len(entries)}"
        )
        if count > len(entries) and (unlisted := sorted(self.tables.keys() - entries.keys())):
            raise InputError(
                f"{self.info.where}: {problem}, and episode {unlisted[0]} has rows but no line in "
                f"{self.listing.name}. List it again or, to keep it out, correct the count."
            )
        self.warn("count", f"{problem}. The list counts.")

    def _packed_rows(self) -> Iterator[Fields]:
        if not (listings := sorted(self.listing.rglob("[!.]*.parquet"))):
            raise InputError(f"{self.listing} is missing, or has no Parquet file.")
        for listing in listings:
            yield from _parquet_rows(listing)

    def _entry(self, row: Fields) -> Entry:
        number, tasks = row.whole(EPISODE), row.content.get("tasks")
        task = next(iter(tasks), None) if isinstance(tasks, list) else tasks
        videos: dict[str, tuple[Path, Clip | None]] = {}
        for key in self.cameras("video"):
            clip, prefix = None, f"videos/{key}"
            if self.is_packed:
                if not row.has(f"{prefix}/file_index"):
                    continue
                start, end = (row.number(f"{prefix}/{side}_timestamp") for side in ("from", "to"))
                if self.fps is None:
                    raise InputError(f"{self.info.where} lacks an fps above 0, which videos need.")
                clip = Clip(start, end, self.fps)
            videos[key] = (self._video(key, self._place(row, prefix)), clip)
        file = self._fill("data_path", self._place(row, "data"))
        task = None if task is None else _spaced(str(task))
        return Entry(number, row.whole("length"), task, file, videos)

    def _place(self, row: Fields, prefix: str) -> dict[str, int]:
        if self.is_packed:
            keys = {name: f"{prefix}/{name}" for name in ("chunk_index", "file_index")}
            return {name: row.whole(key) if row.has(key) else 0 for name, key in keys.items()}
        size = self.info.whole("chunks_size") if self.info.has("chunks_size") else 0
        return {EPISODE: row.whole(EPISODE), "episode_chunk": row.whole(EPISODE) // (size or 1000)}

    def _fill(self, key: str, place: dict[str, Any]) -> Path | None:
        """Fill a path's template in. Where that fails, the files are searched for."""
        template = self.info.text(key) if self.info.has(key) else ""
        if not template or re.search(r"\{[^}]*([.\[!]|\d{3})", template):  # more than a number
            return None
        try:
            return self.root / template.format(**place)
        except (IndexError, KeyError, ValueError):
            return None

    def _video(self, key: str, place: dict[str, int]) -> Path:
        listed = self._fill("video_path", {"video_key": key, **place})
        if listed is not None and self.hub.exists(listed):
            return listed
        wanted = [*place.values()] if self.is_packed else [place[EPISODE]]
        if len(found := self._videos.get((key, *wanted), [])) != 1:
            return listed or self.root / "videos" / key / f"{'_'.join(map(str, wanted))}.mp4"
        self.warn("video_path", f"video_path does not lead to the videos, such as {found[0]}.")
        return found[0]

    @cached_property
    def _videos(self) -> dict[tuple[Any, ...], list[Path]]:
        """The videos that are really there, by their camera and their numbers."""
        found = defaultdict(list)
        for file in self._shown(self.hub.under(self.root)):
            parts = file.relative_to(self.root).with_suffix("").parts
            numbers = [int(d) for part in parts for d in re.findall(r"[-_](\d+)$", part)]
            for key in self.cameras("video"):
                if key in parts or key.rpartition(".")[2] in parts or f"{key}_episode" in file.name:
                    found[key, *numbers[-2 if self.is_packed else -1 :]].append(file)
        return dict(found)

    def _shown(self, files: Iterable[Path]) -> list[Path]:
        """Leave out hidden files, and those of `meta/`."""
        found = (file.relative_to(self.root) for file in files)
        shown = (file for file in found if not any(part[0] == "." for part in file.parts))
        return sorted(self.root / file for file in shown if file.parts[0] != "meta")

    def _mend_video_files(self, entries: list[Entry]) -> Iterator[Entry]:
        """A converter has listed a video's first episode under the video before it."""
        yield from entries[:1]
        for (before, entry), after in zip(pairwise(entries), [*entries[2:], None], strict=False):
            videos = dict(entry.videos)
            for key, (file, clip) in entry.videos.items():
                earlier_file, earlier = before.videos.get(key, (None, None))
                if (
                    clip is None
                    or earlier is None
                    or file != earlier_file
                    or not clip.overlaps(earlier)
                ):
                    continue
                later_file, later = after.videos.get(key, (file, None)) if after else (file, None)
                if later_file != file and later and not clip.start and clip.leads_to(later):
                    videos[key] = (later_file, clip)
                    self.warn("stale video", f"episode {entry.number} is really in {later_file}.")
                else:
                    videos[key] = (file, clip._replace(shared_with=before.number))
            yield replace(entry, videos=videos)


def _parquet_rows(path: Path) -> Iterator[Fields]:
    with reading(path), pq.ParquetFile(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        rows = file.read(columns).to_pylist()
    return (Fields(f"{path}, row {number}", row) for number, row in enumerate(rows))


def _spaced(text: str) -> str:
    return " ".join(text.split())

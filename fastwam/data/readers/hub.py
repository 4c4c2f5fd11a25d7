"""Data sets on the Hugging Face Hub, named `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fastwam.errors import InputError, require_extra
from fastwam.runs.log import AT_ONCE

log = logging.getLogger(__name__)

_NAME = re.compile(r"hf:/+datasets/([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+))?")  # a Path keeps one /
_VIDEO = ".mp4"
_DOWNLOADS = 8  # at once


@dataclass(frozen=True, eq=False)
class HubVideos:
    """A data set's videos that are downloaded only when they are used. A local set has none.

    Attributes:
        names: Each video's name in the repository, by the place that it has once it is downloaded.
    """

    repository: str = ""
    commit: str = ""
    names: Mapping[Path, str] = field(default_factory=dict)

    def exists(self, path: Path) -> bool:
        """Say whether a file is on the disk or can be downloaded."""
        return path in self.names or path.is_file()

    def under(self, folder: Path) -> list[Path]:
        """List a folder's videos at any depth, whether or not they are downloaded."""
        remote = (path for path in self.names if path.is_relative_to(folder))
        return sorted({*folder.rglob(f"*{_VIDEO}"), *remote})

    def download(self, paths: Iterable[Path]) -> None:
        absent = {self.names[path] for path in paths if path in self.names and not path.exists()}
        if not absent:
            return
        from huggingface_hub import hf_hub_download

        def download(name: str) -> None:
            with _downloading(f"{name} of hf://datasets/{self.repository}"):
                hf_hub_download(self.repository, name, repo_type="dataset", revision=self.commit)

        log.info("Fetching %d videos of %s.", len(absent), self.repository, extra=AT_ONCE)
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            list(pool.map(download, sorted(absent)))


def is_on_hub(path: Path) -> bool:
    return path.as_posix().startswith("hf:")


def fetch(path: Path) -> tuple[Path, HubVideos]:
    """Download all but the videos into `huggingface_hub`'s cache, and return the data's place."""
    typed = re.sub("^hf:/", "hf://", path.as_posix())
    if (named := _NAME.fullmatch(typed)) is None or ".." in path.parts:
        raise InputError(f"{typed} must be spelt hf://datasets/OWNER/NAME[@REVISION][/PATH].")
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    name, revision, inner = named.groups()
    log.info("Fetching %s.", typed, extra=AT_ONCE)
    with _downloading(typed):
        snapshot = snapshot_download(
            name,
            repo_type="dataset",
            revision=revision,
            allow_patterns=None if inner is None else [inner, f"{inner}/*"],
            ignore_patterns=f"*{_VIDEO}",
        )
    folder = Path(snapshot).absolute()
    log.info("%s is at commit %s.", typed, folder.name)
    try:
        files = get_cached_repo_tree(name, repo_type="dataset", revision=folder.name)
    except CachedRepoTreeNotFoundError:  # offline, with a copy that an older library downloaded
        files = []
    videos = {folder / file.path: file.path for file in files if file.path.endswith(_VIDEO)}
    return folder / (inner or ""), HubVideos(name, folder.name, videos)


@contextmanager
def _downloading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the errors of the library and of its client share no base class
        raise InputError(f"{what} cannot be downloaded: {' '.join(str(error).split())}") from error

"""`fastwam inspect`: a page with each episode's videos, joints and problems."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from omegaconf import DictConfig

from fastwam.commands.job import Job, require_free_folder
from fastwam.config.data import DataSettings
from fastwam.config.request import Request
from fastwam.config.settings import parse
from fastwam.data.curation import exclusion_label
from fastwam.data.episodes import Demonstrations
from fastwam.errors import InputError, require_count, require_number
from fastwam.inspection import motion
from fastwam.inspection.cameras import add_cameras
from fastwam.inspection.findings import Inspected
from fastwam.inspection.page import exclusion, write_page, write_table
from fastwam.reports.text import printable
from fastwam.runs.files import replacing
from fastwam.training.data import curate, read_pooled

log = logging.getLogger(__name__)


@dataclass
class InspectSettings:
    run_dir: str | None
    out: str | None
    overwrite: bool
    width: int
    data: DataSettings

    def __post_init__(self) -> None:
        require_count("width", self.width, least=16)
        require_number("width", self.width, most=1920)


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(InspectSettings, request.config)
    with Job.claim("inspect", request) as job:
        out = job.output(settings.out, "page")
        _require_own_folders(out)
        require_free_folder(out, settings.overwrite)
        inspected = _check_numbers(read_pooled(settings.data, with_validation=True), settings.data)
        job.begin(request.config)
        with replacing(out) as folder:
            add_cameras(inspected, folder / "videos", settings.width)
            exclude = exclusion(inspected, settings.data.exclude or ())
            write_table(inspected, folder / "episodes.csv")
            write_page(inspected, ", ".join(x.name for x in settings.data.paths), exclude, folder)
        flagged = [own for own in inspected if own.problems]
        job.run.write_result(
            "finished", out=str(out), episodes=len(inspected), flagged=len(flagged)
        )
        _describe(flagged, len(inspected), exclude, out)


def _require_own_folders(out: Path) -> None:
    """Only an earlier page's videos may be replaced. A data set has a folder of that name too."""
    is_page = (out / "index.html").exists() and (out / "episodes.csv").exists()
    for folder in () if is_page else (out / "videos", out / "curves"):
        if folder.exists():
            raise InputError(f"The page would replace {folder}. Choose another folder with out=.")


def _check_numbers(recorded: Demonstrations, settings: DataSettings) -> list[Inspected]:
    sources = {episode.about.source for episode in recorded}
    inspected = [Inspected(episode, exclusion_label(episode, sources)) for episode in recorded]
    if not any(episode.successes is None or episode.successes.any() for episode in recorded):
        log.info("Every episode is marked as failed, so training needs 'data.allow=[failures]'.")
        settings = replace(settings, allow=[*(settings.allow or ()), "failures"])
    motion.add_curation(inspected, curate(recorded, settings))
    motion.add_copies(inspected)
    by_task = defaultdict(list)
    for own in inspected:
        by_task[own.episode.task].append(own)
    for group in by_task.values():
        motion.add_outliers(group)
    return inspected


def _describe(flagged: list[Inspected], count: int, exclude: str, out: Path) -> None:
    for own in sorted(flagged, key=lambda own: -own.severity):
        log.info("%s", printable(f"Episode {own.label}: {' '.join(own.problems)}"))
    log.info("\n%d of %d episodes have problems.", len(flagged), count)
    if exclude:
        log.info(
            "To leave out those that training would learn from, add:\n  %s", printable(exclude)
        )
    log.info("Page   %s\nTable  %s", out / "index.html", out / "episodes.csv")

"""`fastwam stats`: compute the statistics of demonstrations, and show what needs attention."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from fastwam.commands.job import Job
from fastwam.config.data import DataSettings
from fastwam.config.request import Request
from fastwam.config.settings import NormalizerSettings, parse
from fastwam.data.stats import Stats
from fastwam.data.stats_file import save_stats
from fastwam.data.stats_table import describe_sets, stats_table
from fastwam.errors import InputError
from fastwam.runs.files import require_free_file
from fastwam.training.data import (
    data_stats,
    load_data,
    read_stats,
    split_embodiments,
)

log = logging.getLogger(__name__)


@dataclass
class StatsSettings:
    run_dir: str | None
    out: str | None
    overwrite: bool
    data: DataSettings
    normalizer: NormalizerSettings

    def __post_init__(self) -> None:
        if self.out is not None and not self.out.lower().endswith(".json"):
            raise InputError(f"out={self.out} must name a .json file.")
        if self.data.embodiments and self.normalizer.stats is not None:
            raise InputError("normalizer.stats is checked against one data.path at a time.")
        for name in self.data.embodiments:
            if not re.fullmatch(r"[\w.-]+", name):
                raise InputError(f"The embodiment {name!r} cannot be part of a file's name.")


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(StatsSettings, request.config)
    normalizer = settings.normalizer

    with Job.claim("stats", request) as job:
        out = job.output(settings.out, "stats.json")
        targets = {
            out.with_stem(f"{out.stem}_{name}"): data
            for name, data in split_embodiments(settings.data).items()
        } or {out: settings.data}
        for path in targets:
            require_free_file(path, settings.overwrite)
        loaded = {path: load_data(data) for path, data in targets.items()}
        if normalizer.stats is not None:
            read_stats(normalizer.stats, loaded[out], settings.data)
            log.info("Checked %s against the data.", normalizer.stats)

        job.begin(request.config)
        for path, data in targets.items():
            stats = data_stats(data, loaded[path], normalizer.cache_dir, normalizer.strict_cache)
            names = {} if data.transforms else loaded[path][0].about.names  # which move values
            log.info("\n%s\n\n%s\n", describe_sets(loaded[path]), stats_table(stats, names))
            _save(stats, path)
        job.run.write_result("finished", out=[str(path) for path in targets])


def _save(stats: Stats, path: Path) -> None:
    verb = "Replaced" if path.exists() else "Wrote"
    try:
        save_stats(stats, path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error}") from error
    counts = f"{stats['num_episodes']:,} episodes, {stats['num_transition']:,} frames"
    log.info("%s %s: %s", verb, path, counts)

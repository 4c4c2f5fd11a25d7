"""`fastwam tokenizer`: fit an action tokenizer, and show what it does to held-out episodes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig

from fastwam.commands.job import Job, require_free_folder
from fastwam.config.data import DataSettings, TokenizerSettings
from fastwam.config.request import Request
from fastwam.config.settings import NormalizerSettings, parse
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.normalizer import LinearNormalizer
from fastwam.data.split import hold_out
from fastwam.data.stats_file import save_stats
from fastwam.data.transforms import undo_transforms
from fastwam.errors import InputError, require_count
from fastwam.runs.files import replacing, write_json
from fastwam.tokenizer import WaveletActionProcessor
from fastwam.tokenizer.report import RoundTrip
from fastwam.training.data import (
    data_stats,
    load_data,
    make_transforms,
    read_stats,
)
from fastwam.training.tokenizer import make_tokenizer, spaced_chunks

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # of normalizer.json


@dataclass
class TokenizerCommandSettings:
    run_dir: str | None
    out: str | None
    overwrite: bool
    hold_out_every: int
    fit_chunks: int
    report_chunks: int
    data: DataSettings
    normalizer: NormalizerSettings
    tokenizer: TokenizerSettings

    def __post_init__(self) -> None:
        require_count("hold_out_every", self.hold_out_every, least=2)
        require_count("fit_chunks", self.fit_chunks)
        require_count("report_chunks", self.report_chunks)
        if self.normalizer.mode in (None, "running"):
            raise InputError(
                "A tokenizer needs a fixed normalizer: choose quantile, minmax, zscore or const."
            )


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(TokenizerCommandSettings, request.config)
    data, scaling = settings.data, settings.normalizer

    with Job.claim("tokenizer", request) as job:
        out = job.output(settings.out, "tokenizer")
        require_free_folder(out, settings.overwrite)
        episodes = load_data(data)
        fitting, held = hold_out(episodes, settings.hold_out_every)
        if scaling.stats is None:
            stats = data_stats(data, episodes, scaling.cache_dir, scaling.strict_cache)
        else:
            stats = read_stats(scaling.stats, episodes, data)
        chunks, _ = spaced_chunks(fitting, data.horizon, make_transforms(data), settings.fit_chunks)
        keys = [{"key": key, "shape": rows.shape[-1]} for key, rows in chunks.items()]
        modes = {"action": scaling.exception_mode}
        normalizer = LinearNormalizer(
            {"action": keys},
            False,
            str(scaling.mode),
            modes,
            stats,
            scaling.min_std,
            scaling.cover_actions,
        )
        processor = make_tokenizer(settings.tokenizer, _normalise(normalizer, chunks))

        job.begin(request.config)
        trip = _round_trip(processor, normalizer, held, settings)
        log.info("\n%s\n", trip.table())
        normalization = {
            "format_version": FORMAT_VERSION,
            "mode": scaling.mode,
            "exception_mode": scaling.exception_mode,
            "min_std": scaling.min_std,
            "cover_actions": scaling.cover_actions,
            "keys": keys,
            "transforms": data.transforms,
        }
        with replacing(out) as stage:
            processor.save_pretrained(stage)
            save_stats(stats, stage / "stats.json")
            write_json(stage / "normalizer.json", normalization)
            write_json(stage / "report.json", trip.summary())
            trip.plot().savefig(stage / "round_trip.png")
        job.run.write_result("finished", out=str(out), **trip.summary())
        log.info("Wrote %s, with a plot in round_trip.png", out)


def _normalise(normalizer: LinearNormalizer, chunks: Arrays) -> np.ndarray:
    """Return (B, T, D), with the keys' dimensions side by side."""
    return torch.cat(list(normalizer.forward({"action": chunks})["action"].values()), -1).numpy()


def _round_trip(
    processor: WaveletActionProcessor,
    normalizer: LinearNormalizer,
    episodes: Sequence[Episode],
    settings: TokenizerCommandSettings,
) -> RoundTrip:
    transforms = make_transforms(settings.data)
    chunks, state = spaced_chunks(
        episodes, settings.data.horizon, transforms, settings.report_chunks
    )
    normalised = _normalise(normalizer, chunks)
    tokens = processor(normalised)
    decoded = processor.decode(tokens)

    parts = torch.from_numpy(decoded).split([rows.shape[-1] for rows in chunks.values()], dim=-1)
    restored = normalizer.backward({"action": dict(zip(chunks, parts, strict=True))})["action"]
    now = {key: torch.tensor(rows) for key, rows in state.items()}

    def in_robot_units(moved: Mapping[str, Any]) -> Arrays:
        tensors = {key: torch.as_tensor(values) for key, values in moved.items()}
        return {key: x.numpy() for key, x in undo_transforms(transforms, tensors, now).items()}

    return RoundTrip(
        original=in_robot_units(chunks),
        decoded=in_robot_units(restored),
        token_counts=np.array([len(sequence) for sequence in tokens]),
        normalised_rmse=float(np.sqrt(np.mean((decoded - normalised) ** 2))),
        episodes=len(episodes),
        vocab_size=processor.vocab_size,
        clipped=processor.clipped,
    )

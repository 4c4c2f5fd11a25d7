"""`fastwam reward`: fit a reward model to videos, and show it on held-out ones."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from stable_baselines3.common.utils import get_device

from fastwam.commands.job import Job, require_free_folder
from fastwam.config.data import DataSettings
from fastwam.config.request import Request
from fastwam.config.settings import ComputeSettings, RewardSettings, parse
from fastwam.data.readers import is_data_set
from fastwam.data.readers.selection import Selection
from fastwam.data.split import held_out_indices
from fastwam.data.videos import SUFFIXES, Videos, read_episode_videos, read_video_files, video_files
from fastwam.envs.pixels import views_by_key
from fastwam.errors import InputError, require_count, suggest
from fastwam.nn.resnet import pretrained_resnet, read_weights
from fastwam.rewards.fitted import FittedReward, RewardSpec
from fastwam.rewards.fitting import fit
from fastwam.rewards.methods import METHODS
from fastwam.rewards.pauses import without_pauses
from fastwam.rewards.report import HeldOutRewards
from fastwam.runs.files import replacing, write_json
from fastwam.runs.seeds import own_randomness
from fastwam.training.data import load_data, recorded_task
from fastwam.training.matching import view

log = logging.getLogger(__name__)

_LEAST_VIDEOS = 3  # two to align with each other, and one to hold out
_RESNET_STAGES = 3  # the fourth leaves a small frame two by two places
_POOR_CORRELATION = 0.5
_SIZE, _SIZE_OF_SEVERAL = 64, 32  # a wrist view shows small objects large


@dataclass
class RewardCommandSettings(ComputeSettings):
    out: str | None
    overwrite: bool
    hold_out_every: int
    data: DataSettings
    reward: RewardSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("hold_out_every", self.hold_out_every, least=2)
        if self.reward.path is not None:
            raise InputError("reward.path is for training. out= names the folder to write.")


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(RewardCommandSettings, request.config)
    own = settings.reward
    torch.set_num_threads(settings.threads)

    with Job.claim("reward", request) as job, own_randomness(settings.seed % 2**32):
        out = job.output(settings.out, "reward")
        require_free_folder(out, settings.overwrite)
        resnet = None
        if own.encoder is not None:
            resnet = pretrained_resnet(read_weights(own.encoder), _RESNET_STAGES)
        videos, origin = _read_videos(settings.data, own)
        clips, count = list(map(without_pauses, videos.clips)), len(videos.clips)
        if count < _LEAST_VIDEOS:
            raise InputError(f"A reward needs {_LEAST_VIDEOS} videos or more, not {count}.")
        blocks = None if resnet is None else [len(stage) for stage in resnet.stages]
        regions = resnet is None and METHODS[own.method].outputs == 1
        shape = (clips[0].shape[1], blocks, list(videos.resolution))
        spec = RewardSpec(own.method, *shape, **origin, regions=regions)
        reward = FittedReward(spec, spec.build(resnet).to(get_device(settings.device)), clips)

        job.begin(request.config)
        held = held_out_indices(count, settings.hold_out_every)
        fitting = [clip for index, clip in enumerate(clips) if index not in held]
        log.info("Fitting %s to %d videos, with %d held out.", own.method, len(fitting), len(held))
        fit(reward.method, reward.model, fitting, own.steps, own.batch_size, own.learning_rate)
        names = [videos.names[index] for index in held]
        report = HeldOutRewards.score(reward.model, names, [clips[index] for index in held])
        summary = report.summary()
        with replacing(out) as stage:
            reward.save(stage)
            write_json(stage / "report.json", summary)
            report.plot().savefig(stage / "progress.png")
        job.run.write_result("finished", out=str(out), **summary)
        _describe(summary, out)


def _read_videos(data: DataSettings, own: RewardSettings) -> tuple[Videos, dict[str, Any]]:
    """Return the videos, and what is known of their camera and their task."""
    if not all(is_data_set(path) and path.suffix.lower() not in SUFFIXES for path in data.paths):
        if own.cameras[1:]:
            raise InputError("reward.camera lists several, but a video file has one camera's view.")
        files = []
        # A folder's videos are numbered from 0, in the order of their names.
        for path in data.paths:
            found, chosen = video_files(path), Selection(data.episodes, data.exclude, data.mask)
            files += [found[number] for number in chosen.choose(path, range(len(found)))]
        return read_video_files(files, own.size or _SIZE), {"camera": next(iter(own.cameras), None)}
    return _read_data_set(data, own)


def _read_data_set(data: DataSettings, own: RewardSettings) -> tuple[Videos, dict[str, Any]]:
    episodes = load_data(data)
    stored, recorded = list(episodes[0].frames), episodes.env
    if not stored:
        raise InputError(
            f"data.path={data.path} has no frames. `collect` stores them if frames=true. "
            f"{episodes[0].about.unread_cameras()}".strip()
        )
    drawn = []  # by `fastwam collect`
    if recorded is not None:
        cameras = recorded["wrapper"].get("camera", {}).get("camera")
        drawn = [key for key in views_by_key(cameras, "image") if key in stored]
    keys = _checked_cameras(own.cameras or drawn, stored)
    first, *further = (key.removesuffix("_image") for key in keys)
    origin: dict[str, Any] = {"camera": first, "further_cameras": further}
    if recorded is not None and keys[:1] == drawn[:1]:
        seen = view(recorded["env"], recorded["wrapper"])
        origin.update(camera=seen["camera"], draft=seen["draft"], task=recorded_task(recorded))

    size = own.size or (_SIZE_OF_SEVERAL if further and own.encoder is None else _SIZE)
    views = [read_episode_videos(episodes, key, size) for key in keys]
    if len({each.resolution for each in views}) > 1:
        raise InputError(f"The frames of {' and '.join(keys)} differ in shape. Choose one camera.")
    clips = [np.concatenate(each, 2) for each in zip(*(x.clips for x in views), strict=True)]
    return replace(views[0], clips=clips), origin


def _checked_cameras(named: list[str], stored: list[str]) -> list[str]:
    if not named and stored[1:]:
        raise InputError(f"reward.camera must name one of the data's: {', '.join(stored)}.")
    for name in named:
        if name not in stored:
            raise InputError(f"reward.camera must name one of the data's. {suggest(name, stored)}")
    if "image" in named[1:]:
        raise InputError("reward.camera must list image first, as no camera has that name.")
    return named or stored


def _describe(summary: dict[str, Any], out: Path) -> None:
    log.info(
        "\nOn %(held_out)d held-out videos:\n"
        "  Rank correlation of reward and time  %(rank_correlation).2f\n"
        "  Mean reward, first and last frame    %(first_reward).2f, %(last_reward).2f\n"
        "  Videos that end above their start    %(rising)d",
        summary,
    )
    if summary["rank_correlation"] < _POOR_CORRELATION or summary["rising"] < summary["held_out"]:
        log.warning("The reward follows progress poorly. Look at the plot before you train on it.")
    log.info("Wrote %s, with a plot in progress.png", out)

"""The types and limits of the settings that commands read themselves. `conf/` has the defaults."""

from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import torch
from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from fastwam.config.data import DataSettings, TokenizerSettings
from fastwam.config.nodes import Config, escaped, require_section
from fastwam.config.request import explain
from fastwam.envs.curriculum import CurriculumSettings
from fastwam.envs.reward_signal import SIGNALS
from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.evaluation.scores import SCORE_FIELDS
from fastwam.policies.limits import Limits
from fastwam.rewards.methods import METHODS
from fastwam.rewards.refit import RefitSettings
from fastwam.runs.trackers import require_tracker

T = TypeVar("T")

_MOST_DELAY = 1000


def parse(schema: type[T], config: Config) -> T:
    """Check `config` against a dataclass, and return it as one."""
    _check_shapes(schema, config)
    try:
        merged = OmegaConf.merge(OmegaConf.structured(schema), escaped(config))
        settings = OmegaConf.to_object(merged)
    except ConfigKeyError as error:
        raise InputError(f"{error.full_key} is not a setting.") from error
    except OmegaConfBaseException as error:
        raise InputError(explain(error)) from error
    assert isinstance(settings, schema)
    return settings


def _check_shapes(schema: Any, config: Config, prefix: str = "") -> None:
    """Refuse a section or a list where one value belongs, and the reverse, in our own words."""
    for name, kind in get_type_hints(schema).items():
        kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
        value, key, wanted = config.get(name), prefix + name, get_origin(kinds[0]) or kinds[0]
        is_section = is_dataclass(wanted) or wanted is dict
        may_be_null = not is_section or type(None) in kinds or name not in config
        if (value is None and may_be_null) or wanted is Any:
            continue
        if is_section:
            require_section(key, value)
            _check_shapes(wanted, config[name], f"{key}.")
        elif isinstance(value, dict) or isinstance(value, list) != (wanted is list):
            shape = "a list, in square brackets" if wanted is list else "one value"
            raise InputError(f"{key} takes {shape}, not {value}.")


@dataclass
class VideoSettings:
    episodes: int
    resolution: list[int] | None
    fps: float
    camera: str | None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        if self.max_steps is not None:
            require_count("video.max_steps", self.max_steps)
        require_count("video.episodes", self.episodes, least=0)
        require_number("video.fps", self.fps, least=0.01)


@dataclass
class ComputeSettings:
    run_dir: str | None
    seed: int
    threads: int
    device: str

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        require_count("threads", self.threads)
        # SB3 would fall back to the CPU without a word.
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        devices = ["auto", "cpu", *(["cuda"] if gpus else []), *gpus]
        devices += ["mps"] if torch.backends.mps.is_available() else []
        if self.device not in devices:
            raise InputError(
                f"device={self.device} is not available. {suggest(self.device, devices)}"
            )


@dataclass
class ReplaySettings(ComputeSettings):
    trust: bool
    video: VideoSettings
    limits: Limits = field(default_factory=Limits, kw_only=True)


@dataclass
class EvalSettings(ReplaySettings):
    checkpoint: Any
    episodes: int
    deterministic: bool
    execute: int | None
    delay: int
    task: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("delay", self.delay, least=0)
        require_number("delay", self.delay, 0, _MOST_DELAY)
        require_count("episodes", self.episodes)


@dataclass
class EvaluationSettings:
    every: int
    episodes: int
    stop_at: float | None
    confirm_episodes: int
    deterministic: bool
    max_steps: int
    check_every: int

    def __post_init__(self) -> None:
        require_count("eval.check_every", self.check_every, least=0)
        require_count("eval.every", self.every, least=0)
        require_count("eval.episodes", self.episodes)
        require_count("eval.confirm_episodes", self.confirm_episodes, least=0)
        require_count("eval.max_steps", self.max_steps)
        if self.stop_at is not None:
            require_number("eval.stop_at", self.stop_at, 0.0, 1.0)


@dataclass
class CheckpointSettings:
    every: int
    seconds: float
    keep_every: int = 0

    def __post_init__(self) -> None:
        require_count("checkpoint.keep_every", self.keep_every, least=0)
        require_number("checkpoint.seconds", self.seconds, least=0.0)
        require_count("checkpoint.every", self.every, least=0)


@dataclass
class NormalizerSettings:
    mode: str | None
    stats: str | None
    min_std: float
    exception_mode: dict[str, str]
    stepwise: bool
    cover_actions: bool
    rewards: bool
    probe_steps: int
    cache_dir: str
    strict_cache: bool

    def __post_init__(self) -> None:
        require_number("normalizer.min_std", self.min_std, least=0.0)
        require_count("normalizer.probe_steps", self.probe_steps, least=2)


@dataclass
class RewardSettings:
    path: Any
    method: str
    camera: Any
    encoder: str | None
    size: int | None
    steps: int
    batch_size: int
    learning_rate: float
    refit: RefitSettings
    signal: str | None = None
    frame_rate: float | None = None
    transfer: bool | None = None

    def __post_init__(self) -> None:
        if self.frame_rate is not None:
            require_number("reward.frame_rate", self.frame_rate, least=0.01)
        if self.signal not in (None, *SIGNALS):
            raise InputError(
                f"reward.signal={self.signal} is unknown. {suggest(self.signal, SIGNALS)}"
            )
        if self.signal == "none" and self.path is None:
            raise InputError("reward.signal=none leaves nothing to learn from without reward.path.")
        if self.method not in METHODS:
            hint = suggest(self.method, METHODS)
            raise InputError(f"reward.method={self.method} is unknown. {hint}")
        names = self.cameras
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(f"reward.camera must be one name or different ones, not {names}.")
        if self.size is not None:
            require_count("reward.size", self.size, least=16)
            require_number("reward.size", self.size, most=256)
        require_count("reward.steps", self.steps)
        require_count("reward.batch_size", self.batch_size, least=8)
        require_number("reward.learning_rate", self.learning_rate, least=0.0)

    @property
    def cameras(self) -> list[str]:
        return self.camera if isinstance(self.camera, list) else [self.camera] * bool(self.camera)

    @property
    def paths(self) -> list[Path]:
        listed = self.path if isinstance(self.path, list) else [self.path]
        return [Path(str(path)).expanduser() for path in listed if path is not None]


@dataclass
class ResidualSettings:
    scale: float | None = None
    base: dict[str, Any] | None = None


@dataclass
class TrainLimits(Limits):
    margin: float | None = None

    def __post_init__(self) -> None:
        if self.margin is not None:
            require_number("limits.margin", self.margin, least=0.0)


@dataclass
class TrainSettings(ReplaySettings):
    resume: str | None
    steps: int
    n_envs: int
    subprocess: bool
    objective: str | None
    eval: EvaluationSettings
    checkpoint: CheckpointSettings
    normalizer: NormalizerSettings
    data: DataSettings
    tokenizer: TokenizerSettings
    env: dict[str, Any] | None
    wrapper: dict[str, Any]
    algo: dict[str, Any]
    noise: dict[str, Any]
    # A stored config may be older than these keys.
    reward: RewardSettings | None = None
    limits: TrainLimits = field(default_factory=TrainLimits, kw_only=True)
    tracker: str | None = None
    init: str | None = None
    teacher: str | None = None
    curriculum: CurriculumSettings = field(default_factory=CurriculumSettings)
    callbacks: dict[str, Any] = field(default_factory=dict)
    residual: ResidualSettings = field(default_factory=ResidualSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("steps", self.steps)
        require_count("n_envs", self.n_envs)
        if self.tracker is not None:
            require_tracker(self.tracker)
        if self.residual.scale is not None and self.residual.base is None:
            raise InputError("residual.scale is for RL from an imitation policy, through init=.")
        if self.objective not in (None, *SCORE_FIELDS):
            hint = suggest(self.objective, SCORE_FIELDS)
            raise InputError(f"objective={self.objective} is not a score. {hint}")

    @property
    def reward_path(self) -> Any:
        return None if self.reward is None else self.reward.path

    @property
    def signal(self) -> str:
        """What the agent gets from the env."""
        chosen = None if self.reward is None else self.reward.signal
        return chosen or ("none" if self.reward_path else "env")

"""The types and limits of the settings for demonstrations and their tokens."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastwam.data.readers.selection import VERSION
from fastwam.data.transforms import build_transforms
from fastwam.errors import InputError, require_count, suggest

MAX_HORIZON = 1000
MAX_HISTORY = 100
CHECKS = (
    *("failures", "tasks", "pauses", "glitches", "jumps", "rates", "joint_names", "units"),
    *("bounds", "robot", "clamping", "corrections", "forgetting"),
)


@dataclass
class DataSettings:
    path: Any
    horizon: int
    history: int = 1
    episodes: Any = None
    exclude: Any = field(default_factory=list)
    mask: str | None = None
    tasks: Any = None
    by_task: bool | None = None
    action_keys: Any = None
    state_keys: Any = None
    terminal: bool | None = None
    angles: Any = field(default_factory=list)
    proprioception: int | None = None
    previous_action: bool = False
    transforms: Any = field(default_factory=list)
    allow: Any = field(default_factory=list)
    version: int = VERSION
    embodiments: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("data.horizon", self.horizon)
        if self.horizon > MAX_HORIZON:
            raise InputError(f"data.horizon={self.horizon} is over the limit of {MAX_HORIZON}.")
        require_count("data.history", self.history)
        if self.history > MAX_HISTORY:
            raise InputError(f"data.history={self.history} is over the limit of {MAX_HISTORY}.")
        if isinstance(self.episodes, list):
            for index in self.episodes:
                require_count("A number in data.episodes", index, least=0)
        elif self.episodes is not None:
            require_count("data.episodes", self.episodes)
        for name in ("action_keys", "state_keys", "transforms", "exclude", "angles", "allow"):
            value = getattr(self, name)
            if not isinstance(value, list | None):
                raise InputError(f"data.{name} must be a list, as in [{value}].")
        for name in ("path", "episodes", "action_keys", "tasks"):
            if getattr(self, name) == []:
                raise InputError(f"data.{name} is an empty list.")
        if self.version not in range(1, VERSION + 1):
            raise InputError(f"data.version={self.version} is unknown. The latest is {VERSION}.")
        for name in self.allow or ():
            if name not in CHECKS:
                raise InputError(f"data.allow lists {name}. {suggest(name, CHECKS)}")
        build_transforms(self.transforms or ())

    def allows(self, check: str) -> bool:
        """A run that began before the checks existed goes on with its data as it was."""
        return self.version < 3 or check in (self.allow or ())

    def refuse(self, check: str, problem: str) -> None:
        if not self.allows(check):
            allowed = ",".join([*(self.allow or ()), check])
            raise InputError(f"{problem} If that is intended, add 'data.allow=[{allowed}]'.")

    @property
    def task_names(self) -> list[str]:
        listed = self.tasks if isinstance(self.tasks, list) else [self.tasks]
        return [str(name) for name in listed if name is not None]

    @property
    def paths(self) -> list[Path]:
        listed = self.path if isinstance(self.path, list) else [self.path]
        return [Path(str(path)).expanduser() for path in listed if path is not None]


@dataclass
class TokenizerSettings:
    path: str | None
    wavelet: str
    level: int | None
    mode: str | None
    scale: float
    vocab_size: int
    token_cost: float | None
    overflow: str

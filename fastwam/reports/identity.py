"""Sorts a run's config into its task, its seed, its protocol and its settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fastwam.reports.text import printable
from fastwam.runs.secrets import without_credentials

Config = dict[str, Any]
Settings = dict[str, str]  # by dotted key; a null counts as absent
GroupKey = tuple[frozenset[tuple[str, str]], frozenset[tuple[str, str]]]

# These belong to one command, and change neither what is learned nor how fast.
_COMMAND_KEYS = {"run_dir", "resume", "trust", "video", "checkpoint", "objective", "tracker"}
_CACHE_KEYS = (".cache_dir", ".strict_cache")
_EVALUATION_RULES = ("eval.deterministic", "eval.max_steps")
_LOOKS = ("camera", "shadows", "resolution")
# These wrappers watch an episode, and leave it as it is.
_SPECTATORS = {
    f"fastwam.envs.{name}"
    for name in (
        "ActionSize",
        "ActionSmoothness",
        "EpisodeMonitor",
        "InfoMetric",
        "LiveView",
        "RenderWrapper",
        "VideoRecorder",
    )
}
_CAMERA = "fastwam.envs.CameraObservation"


@dataclass(frozen=True)
class Identity:
    """What a run is.

    Attributes:
        protocol: Whatever changes the meaning of a score.
        settings: Whatever else can change the score, or the time that it takes.
    """

    task: str = ""
    seed: str = ""
    protocol: Settings = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)

    @property
    def group(self) -> GroupKey:
        """Equal for the runs that may be pooled."""
        return frozenset(self.protocol.items()), frozenset(self.settings.items())


def identify(config: Config) -> Identity:
    """Any value may be ill-typed, because a sweep keeps the configs of the jobs that it refused."""
    config = without_credentials(config)
    rest = {key: value for key, value in config.items() if key not in _COMMAND_KEYS}
    env, catalogue = _section(rest.pop("env", None)), _section(rest.pop("wrapper", None))
    env.pop("real", None)  # says how the env is handled, not which one it is
    seed = rest.pop("seed", "")
    names = [env.pop("task", None), env.pop("id", None), env.get("_target_")]
    task = _spell(next(filter(None, [*names, _section(rest.get("data")).get("path")]), "no task"))

    training = _in_use(env.pop("wrappers", None), catalogue)
    evaluation = _in_use(env.pop("eval_wrappers", None), catalogue)
    looks = {key: env.pop(key) for key in _LOOKS if key in env}
    if (reward := _section(rest.get("reward"))).get("path") is None:
        rest["reward"] = {"signal": reward.get("signal")}
    else:  # the reward looks through the camera
        training.append(("camera", _section(catalogue.get("camera"))))
    if all(wrapper.get("_target_") != _CAMERA for _, wrapper in training):
        looks = {}  # only the videos show them

    protocol = dict(_leaves({"env": env | _stack("eval_wrappers", evaluation)}))
    protocol |= _leaves({"wrapper": dict(evaluation)})
    settings = dict(_leaves({"env": looks | _stack("wrappers", training)}))
    settings |= _leaves({"wrapper": dict(training), **rest})
    protocol |= {key: settings.pop(key) for key in _EVALUATION_RULES if key in settings}
    # Each task has its own demonstrations and reward model, under paths such as demos/<task>.hdf5.
    settings = {
        key: value.replace(task, "<task>") if key.endswith((".path", ".stats", "init")) else value
        for key, value in settings.items()
        if not key.endswith(_CACHE_KEYS)
    }
    return Identity(task if config else "", _spell(seed), protocol, settings)


def _section(value: object) -> Config:
    return dict(value) if isinstance(value, dict) else {}


def _in_use(names: object, catalogue: Config) -> list[tuple[str, Config]]:
    listed = map(str, names) if isinstance(names, list) else ()
    wrappers = [(name, _section(catalogue.get(name))) for name in listed]
    return [(name, w) for name, w in wrappers if str(w.get("_target_")) not in _SPECTATORS]


def _stack(key: str, wrappers: list[tuple[str, Config]]) -> Config:
    return {key: [name for name, _ in wrappers]} if wrappers else {}


def _leaves(node: Config, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for key, value in node.items():
        here = (*path, printable(str(key)))
        if isinstance(value, dict):
            yield from _leaves(value, here)
        elif value is not None:
            yield ".".join(here), _spell(value)


def _spell(value: object) -> str:
    """Spell a value as an override would, and equal numbers alike."""
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return printable(str(value))

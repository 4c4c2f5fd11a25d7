"""HDF5 files: robomimic's `data/demo_N`, Minari's `episode_N`, and ALOHA's one for each episode."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import h5py

from fastwam.data.episodes import Demonstrations, Description, EnvSettings, Episode
from fastwam.data.readers.checks import reading
from fastwam.data.readers.hdf5_episode import Group, Layout
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import with_frame_rate
from fastwam.errors import InputError

log = logging.getLogger(__name__)

# Attributes of `data` in the files that `fastwam collect` writes.
FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "fastwam_format_version"
ENV_ATTRIBUTE = "fastwam_env"

_CONVENTION = "macros_image_convention"  # only LIBERO's files have it
_ROBOMIMIC = Layout(("actions",), "obs", "num_samples", "dones")
_MINARI = Layout(
    ("actions",),
    "observations",
    "total_steps",
    "terminations",
    has_final_row=True,
    mirrors_env=True,
)
# ALOHA hands RGB frames to OpenCV's encoder, which takes them for BGR.
_ALOHA = Layout(("action", "base_action"), "observations", "num_samples", "dones", encodes_bgr=True)


def unsupported(path: Path) -> InputError:
    return InputError(
        f"{path} is not a data set in a supported format. fastwam reads LeRobot (a folder with "
        "meta/info.json), robomimic and LIBERO (an HDF5 file with data/demo_N), Minari (a folder "
        "with data/main_data.hdf5), ALOHA (a folder of episode_N.hdf5) and Diffusion Policy (a "
        "zarr with meta/episode_ends)."
    )


def read_hdf5(path: Path, selection: Selection) -> Demonstrations:
    with reading(path):
        if not h5py.is_hdf5(path) and path.suffix.lower() not in (".hdf5", ".h5"):
            raise unsupported(path)
    with reading(path), h5py.File(path, "r") as file:
        if "action" in file and "observations" in file:
            return read_aloha(path, [path], selection)
        if isinstance(file.get("data"), h5py.Group):
            root, layout = file["data"], _ROBOMIMIC
        elif any(name.startswith("episode_") for name in file):
            root, layout = file, _MINARI
        else:
            found = f"It has: {', '.join(list(file)[:10]) or 'nothing'}."
            raise InputError(f"{unsupported(path)} {found}")
        if _CONVENTION in root.attrs and selection.version > 1:
            upside_down = _text(root.attrs[_CONVENTION]) == "opengl"
            layout = replace(layout, observes_after=True, upside_down=upside_down)

        env = _stored_env(path, root)
        layout = layout if env is None else replace(layout, mirrors_env=True)
        names = _numbered(name for name in root if isinstance(root[name], h5py.Group))
        facts, task = _robomimic_facts(root, selection.version)

        def read(number: int) -> Episode:
            with reading(path, names[number]) as where:
                return Group(path, where, root[names[number]], layout, selection, number).episode()

        chosen = selection.choose(path, list(names), _masks(file, names))
        episodes = _read_each(path, read, chosen, selection, task, **facts)
    if selection.version > 2:
        episodes = _with_sparse_successes(episodes, facts.get("env_args", {}))
    return Demonstrations(episodes, [env])


def read_aloha(source: Path, files: Sequence[Path], selection: Selection) -> Demonstrations:
    by_name = {file.name: file for file in files}
    paths = {number: by_name[name] for number, name in _numbered(by_name).items()}

    def read(number: int) -> Episode:
        with reading(paths[number], number) as where, h5py.File(paths[number], "r") as file:
            return Group(paths[number], where, file, _ALOHA, selection, number).episode()

    return Demonstrations(
        _read_each(source, read, selection.choose(source, list(paths)), selection)
    )


def _read_each(
    source: Path,
    read: Callable[[int], Episode],
    chosen: dict[int, bool],
    selection: Selection,
    task: str | None = None,
    **facts: Any,
) -> list[Episode]:
    episodes: list[Episode] = []
    about: Description | None = None
    for number, is_validation in chosen.items():
        with selection.blaming(number):
            episode = read(number)
        about = about or replace(episode.about, source=str(source), **facts)
        own = episode.task or task
        episodes.append(replace(episode, task=own, is_validation=is_validation, about=about))
    return with_frame_rate(episodes)


def _with_sparse_successes(episodes: list[Episode], arguments: dict[str, Any]) -> list[Episode]:
    """robosuite's sparse reward is 1 while the task is solved. Converters may leave it at 0."""
    kwargs = arguments.get("env_kwargs")
    is_sparse = isinstance(kwargs, dict) and kwargs.get("reward_shaping") is False
    solved = [e.reward == 1 for e in episodes if e.reward is not None and e.successes is None]
    if not is_sparse or len(solved) < len(episodes) or not any(flags.any() for flags in solved):
        return episodes
    return [replace(e, successes=flags) for e, flags in zip(episodes, solved, strict=True)]


def _stored_env(path: Path, root: h5py.Group) -> EnvSettings | None:
    if VERSION_ATTRIBUTE not in root.attrs:
        return None
    if root.attrs[VERSION_ATTRIBUTE] != FORMAT_VERSION:
        raise InputError(f"{path} has format {root.attrs[VERSION_ATTRIBUTE]}. Upgrade fastwam.")
    return dict(json.loads(root.attrs[ENV_ATTRIBUTE]))


def _robomimic_facts(root: h5py.Group, version: int) -> tuple[dict[str, Any], str | None]:
    """Return what `env_args` adds to the description, and the task."""
    arguments, problem = (_json_attribute(root, name) for name in ("env_args", "problem_info"))
    task = problem.get("language_instruction") or arguments.get("env_name")
    kwargs = arguments.get("env_kwargs")
    rate = kwargs.get("control_freq") if isinstance(kwargs, dict) else None
    if version > 2:  # our own files may repeat each action, so `control_freq` is not their rate
        rate = root.attrs.get("fps", None if VERSION_ATTRIBUTE in root.attrs else rate)
    facts: dict[str, Any] = {
        "fps": float(rate) if isinstance(rate, Real) and float(rate) > 0 else None
    }
    facts |= {} if VERSION_ATTRIBUTE in root.attrs else {"env_args": arguments}  # ours say more
    return facts, None if task is None else str(task).strip('"')


def _json_attribute(group: h5py.Group, name: str) -> dict[str, Any]:
    """Converted data sets often have a placeholder here, which says nothing of the rows."""
    try:
        content = json.loads(_text(group.attrs.get(name, "{}")))
    except ValueError:
        content = None
    if not isinstance(content, dict):
        log.warning("%s: %s is not a JSON object, and is passed over.", group.file.filename, name)
    return content if isinstance(content, dict) else {}


def _masks(file: h5py.File, names: dict[int, str]) -> dict[str, set[int]]:
    """A mask may still list episodes that have been deleted."""
    numbers = {name: number for number, name in names.items()}
    masks = file["mask"] if isinstance(file.get("mask"), h5py.Group) else {}
    listed = {key: map(_text, data[()]) for key, data in masks.items()}
    return {key: {numbers[n] for n in found if n in numbers} for key, found in listed.items()}


def _numbered(names: Iterable[str]) -> dict[int, str]:
    """Return the names by their own numbers, or by their places if those do not tell them apart."""
    digits = {name: [int(d) for d in re.findall(r"\d+", Path(name).stem)] for name in names}
    ordered = sorted(digits, key=digits.__getitem__)  # demo_2 before demo_10
    numbers = {digits[name][-1]: name for name in ordered if digits[name]}
    return numbers if len(numbers) == len(ordered) else dict(enumerate(ordered))


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)

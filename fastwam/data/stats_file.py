"""The statistics file: JSON in FastWAM's layout. LeRobot's and openpi's are read too."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fastwam.data.columns import side_of
from fastwam.data.stats import MEASURES, SCOPES, SIDES, Stats
from fastwam.errors import InputError
from fastwam.runs.files import read_json, write_json

FORMAT_VERSION = 1
_COUNTS = ("num_episodes", "num_transition")


def save_stats(stats: Stats, path: str | os.PathLike[str]) -> None:
    """Write `stats` atomically. Loading gives the same float32 values back."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, stats_to_json(stats))


def stats_to_json(stats: Stats) -> dict[str, Any]:
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for side in SIDES:
        content[side] = {
            key: {name: torch.as_tensor(value).tolist() for name, value in entries.items()}
            for key, entries in stats.get(side, {}).items()
        }
    return content | {name: int(stats[name]) for name in _COUNTS if name in stats}


def load_stats(path: str | os.PathLike[str]) -> Stats:
    """Read a statistics file, with each entry as a float32 tensor.

    LeRobot's `stats.json` and openpi's `norm_stats.json` give the global entries that they have.
    """
    content = read_json(Path(path).expanduser())
    if isinstance(content, dict):
        content = _from_columns(content.get("norm_stats", content)) or content
    if not isinstance(content, dict) or not any(side in content for side in SIDES):
        raise InputError(f'{path} is not a statistics file: it has no "state" and no "action".')
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has format {content['format_version']!r}. Upgrade fastwam.")

    stats: Stats = {name: content[name] for name in _COUNTS if name in content}
    for side in SIDES:
        fields = content.get(side, {})
        if not isinstance(fields, dict):
            raise InputError(f'{path}: "{side}" must map each key to its statistics.')
        stats[side] = {key: _field(f"{path}: {side}.{key}", value) for key, value in fields.items()}
    return stats


def _from_columns(columns: Any) -> dict[str, Any]:
    """Rearrange `{column: {"mean": [...]}}` into our layout. Any other shape gives nothing."""
    content: dict[str, Any] = {}
    for column, measures in columns.items() if isinstance(columns, dict) else ():
        side = side_of(column)
        if side and isinstance(measures, dict):
            entries = {
                f"global_{name}": values if isinstance(values, list) else [values]
                for name, values in measures.items()
                if name in MEASURES and not isinstance(values, dict | None)
            }
            if entries and not any(map(_is_per_channel, entries.values())):
                content.setdefault(side, {})[column] = entries
    return content


def _is_per_channel(values: list[Any]) -> bool:
    """A camera's statistics are nested, as (3, 1, 1)."""
    return any(isinstance(value, list) for value in values)


def _field(where: str, entries: Any) -> dict[str, torch.Tensor]:
    field = {}
    for rank, scope in enumerate(SCOPES, start=1):
        for name in (f"{scope}_{measure}" for measure in MEASURES):
            if isinstance(entries, Mapping) and name in entries:
                field[name] = _tensor(f"{where}.{name}", entries[name], rank)
    if not field:
        raise InputError(f"{where} has no entry such as global_mean.")
    sizes = {name: tensor.shape[-1] for name, tensor in field.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"{where} has entries of different sizes: {sizes}.")
    return field


def _tensor(where: str, values: Any, rank: int) -> torch.Tensor:
    try:
        tensor = torch.tensor(values, dtype=torch.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{where} is not an array of numbers: {error}") from error
    if tensor.ndim != rank:
        raise InputError(f"{where} must have {rank} axes, but has shape {tuple(tensor.shape)}.")
    if not tensor.isfinite().all():
        raise InputError(f"{where} holds a NaN or an infinity.")
    return tensor

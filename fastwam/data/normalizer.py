"""Linear maps that bring each dimension of actions and states near [-1, 1]."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fastwam.data.stats import SIDES, Stats
from fastwam.errors import InputError, require_number, suggest

log = logging.getLogger(__name__)

CLAMP = 5.0
_COVERED = 4.99  # just inside the clamp, whatever the rounding
_CONSTANT_BELOW = 1e-4
_NEARLY_CONSTANT_BELOW = 1e-2
_RANGE_MODES = {"min/max": ("min", "max"), "q01/q99": ("q01", "q99")}
_Z_SCORE = "z-score"

Batch = Mapping[str, Any]


class LinearMap:
    """`clamp(x * scale + offset, -limit, limit)`. Every policy normalises through these."""

    def __init__(self, scale: Tensor, offset: Tensor, limit: float = CLAMP) -> None:
        self.scale, self.offset, self.limit = scale, offset, limit

    def forward(self, x: Tensor) -> Tensor:
        x, scale, offset = self._aligned(x)
        return (x * scale + offset).clamp(-self.limit, self.limit)

    __call__ = forward

    def backward(self, x: Tensor) -> Tensor:
        """Invert `forward`, apart from its clamp."""
        x, scale, offset = self._aligned(x)
        return (x - offset) / scale

    def _aligned(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = torch.as_tensor(x)
        shape = self.scale.shape
        if x.shape[x.ndim - len(shape) :] != shape:
            raise InputError(
                f"The input has shape {tuple(x.shape)}, but the statistics have {tuple(shape)}."
            )
        dtype = None if x.is_cpu else torch.float32  # Apple's GPUs have no float64
        return x, self.scale.to(dtype=dtype).to(x.device), self.offset.to(dtype=dtype).to(x.device)


class SingleFieldLinearNormalizer(LinearMap):
    """`clamp(x * scale + offset, -5, 5)` for each dimension of one array.

    A dimension whose range or deviation is under 1e-4 is only shifted, to 0.

    Args:
        stats: What the mode needs of `min`, `max`, `q01`, `q99`, `mean` and `std`. Each is (D,), or
            (H, D) for a row per position in a chunk.
        mode: `min/max`, `q01/q99` or two numbers such as `-0.5/2` send that range to [-1, 1].
            `z-score` subtracts the mean and divides by the deviation.
        min_std: A floor on the deviation, or on half the range that the statistics give.
        cover: Widen any dimension whose `min` or `max` would be clamped, or lost among constants.
    """

    def __init__(
        self,
        stats: Mapping[str, Any],
        mode: str = "min/max",
        min_std: float = 0.0,
        cover: bool = False,
    ) -> None:
        require_number("min_std", min_std, least=0.0)
        self.stats = stats
        self.mode = mode
        if mode == _Z_SCORE:
            centre, spread = self._entries("mean", "std")
            if (spread < 0).any():
                raise InputError(f"std is negative in dimensions {_dimensions(spread < 0)}.")
            floored = spread.clamp(min=min_std)
            radius = floored + 1e-8
        elif mode in _RANGE_MODES:
            names = _RANGE_MODES[mode]
            low, high = self._entries(*names)
            if (low > high).any():
                where = _dimensions(low > high)
                raise InputError(f"{names[0]} exceeds {names[1]} in dimensions {where}.")
            centre, spread = (low + high) / 2, high - low
            floored = spread.clamp(min=2 * min_std)
            radius = floored / 2
        else:
            low, high = torch.tensor(constant_range(mode), dtype=torch.float64)
            centre, radius = (low + high) / 2, (high - low) / 2
            spread = floored = torch.tensor(math.inf)

        scale = torch.where(floored < _CONSTANT_BELOW, 1.0, 1 / radius)
        if cover and needs_stats(mode) and {"min", "max"} <= set(stats):
            least, most = self._entries("min", "max")
            reach = torch.maximum(most - centre, centre - least)
            # A gripper may move so rarely that its quantiles are equal.
            is_rare = (floored < _CONSTANT_BELOW) & (reach >= _CONSTANT_BELOW)
            scale = torch.where(is_rare, 1 / reach, scale.minimum(_COVERED / reach.abs()))
            spread = torch.where(is_rare, reach, spread)
        super().__init__(scale.float(), (-centre * scale).float())
        self.constant = _dimensions(spread < _CONSTANT_BELOW)
        small = (spread >= _CONSTANT_BELOW) & (spread < _NEARLY_CONSTANT_BELOW)
        self.nearly_constant = _dimensions(small)

    def get_stats(self) -> Mapping[str, Any]:
        return self.stats

    def _entries(self, *names: str) -> list[Tensor]:
        for name in names:
            if name not in self.stats:
                have = ", ".join(self.stats) or "nothing"
                raise InputError(
                    f"The mode {self.mode} needs {name}, but the statistics have {have}."
                )
        first, second = (torch.as_tensor(self.stats[name]).cpu().double() for name in names)
        if first.shape != second.shape:
            raise InputError(
                f"{names[0]} has shape {tuple(first.shape)}, but {names[1]} {tuple(second.shape)}."
            )
        return [first, second]


class LinearNormalizer:
    """One `SingleFieldLinearNormalizer` for each key of `action` and of `state`.

    Args:
        shape_meta: For each side, a list of entries with a `key` and, optionally, a `shape`.
        use_stepwise_action_norm: Normalise each position in an action chunk by its own statistics.
        default_mode: The mode of every key that `exception_mode` does not name.
        exception_mode: `{side: {key: mode}}`, or None.
        stats: As `load_stats` returns them.
        min_std: See `SingleFieldLinearNormalizer`.
        cover: Likewise, for the actions alone.
    """

    def __init__(
        self,
        shape_meta: Mapping[str, Sequence[Mapping[str, Any]]],
        use_stepwise_action_norm: bool,
        default_mode: str,
        exception_mode: Mapping[str, Mapping[str, str]] | None,
        stats: Stats,
        min_std: float = 0.0,
        cover: bool = False,
    ) -> None:
        self.normalizers: dict[str, dict[str, SingleFieldLinearNormalizer]] = {}
        exception_mode = exception_mode or {}
        for side in exception_mode:
            _require_key(side, SIDES, "exception_mode", "the sides")
        for side in SIDES:
            entries = {entry["key"]: entry for entry in shape_meta.get(side, ())}
            modes = exception_mode.get(side) or {}
            for key in modes:
                _require_key(key, entries, f"exception_mode.{side}", f"the {side} keys")
            stepwise = side == "action" and use_stepwise_action_norm
            self.normalizers[side] = {
                key: _field(
                    side, entry, stats, stepwise, modes.get(key, default_mode), min_std, cover
                )
                for key, entry in entries.items()
            }

    def forward(self, batch: Batch) -> dict[str, Any]:
        """Normalise `{"action": {key: x}, "state": {key: x}}`. Either side may be absent."""
        return self._apply(batch, SingleFieldLinearNormalizer.forward)

    __call__ = forward

    def backward(self, batch: Batch) -> dict[str, Any]:
        return self._apply(batch, SingleFieldLinearNormalizer.backward)

    def get_stats(self) -> dict[str, dict[str, Mapping[str, Any]]]:
        """Return the statistics in use, by side and key."""
        return {
            side: {key: field.get_stats() for key, field in fields.items()}
            for side, fields in self.normalizers.items()
        }

    def _apply(
        self, batch: Batch, function: Callable[[SingleFieldLinearNormalizer, Tensor], Tensor]
    ) -> dict[str, Any]:
        result = dict(batch)
        for side in (side for side in SIDES if side in batch):
            result[side] = {}
            for key, x in batch[side].items():
                _require_key(key, self.normalizers[side], f"The batch's {side}", "the normalizer's")
                try:
                    result[side][key] = function(self.normalizers[side][key], x)
                except InputError as error:
                    raise InputError(f"{side}.{key}: {error}") from error
        return result


def needs_stats(mode: str) -> bool:
    """Say whether `mode` reads statistics, and refuse a mode that is unknown."""
    if mode == _Z_SCORE or mode in _RANGE_MODES:
        return True
    constant_range(mode)
    return False


def constant_range(mode: str) -> tuple[float, float]:
    try:
        low, high = map(float, str(mode).split("/"))
    except ValueError:
        raise InputError(
            f"The normalizer mode {mode} is unknown. "
            f"Choose from: {', '.join([*_RANGE_MODES, _Z_SCORE])}, or two numbers such as -0.5/2."
        ) from None
    if not -math.inf < low < high < math.inf:
        raise InputError(f"The range {mode} is reversed or empty: {low} is not below {high}.")
    return low, high


def _field(
    side: str,
    entry: Mapping[str, Any],
    stats: Stats,
    stepwise: bool,
    mode: str,
    min_std: float,
    cover: bool,
) -> SingleFieldLinearNormalizer:
    key, prefix = entry["key"], "stepwise_" if stepwise else "global_"
    known = stats.get(side, {})
    if needs_stats(mode):
        _require_key(key, known, f"The {side}", "the statistics' keys")
    own = known.get(key, {}).items()
    chosen = {name.removeprefix(prefix): value for name, value in own if name.startswith(prefix)}
    try:
        field = SingleFieldLinearNormalizer(chosen, mode, min_std, cover and side == "action")
    except InputError as error:
        raise InputError(f"{side}.{key}: {error}") from error

    if entry.get("shape") is not None and field.scale.ndim:
        size, found = int(torch.tensor(entry["shape"]).flatten()[-1]), field.scale.shape[-1]
        if size != found:
            raise InputError(
                f"{side}.{key} has {size} dimensions, but its statistics have {found}."
            )
    for kind, where in (("constant", field.constant), ("nearly constant", field.nearly_constant)):
        if where:
            log.info(
                "%s.%s is %s in dimensions %s, which are not magnified.", side, key, kind, where
            )
    return field


def _require_key(key: str, known: Any, where: str, among: str) -> None:
    if key not in known:
        listed = ", ".join(known) or "none"
        hint = suggest(key, known)
        closest = f" {hint}" if hint.endswith("?") else ""
        raise InputError(f"{where} has {key}, which is not among {among} ({listed}).{closest}")


def _dimensions(mask: Tensor) -> list[int]:
    """List the indices of the last axis at which any of `mask` holds."""
    return [index for index, holds in enumerate(torch.atleast_2d(mask).any(0)) if holds]

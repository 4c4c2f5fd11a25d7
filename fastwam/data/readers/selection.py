"""Which episodes and columns of a data set to read. The rest are never opened."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastwam.data.columns import observations
from fastwam.errors import InputError, suggest

VERSION = 3  # of the way to read. docs/formats.md says how the earlier ones differ.


@dataclass(frozen=True)
class Selection:
    """The `data` config's choices for one data set. Episodes go by their own numbers.

    Attributes:
        episodes: So many from the start, or those with these numbers, or all.
        with_validation: Also read the validation episodes that the rest leaves out.
        state_keys: May name columns that are not read by default, as may `action_keys`.
        label: Stands before a number in `data.exclude`, where several sets are pooled.
    """

    episodes: int | Sequence[int] | None = None
    exclude: Collection[int] = ()
    mask: str | None = None
    with_validation: bool = False
    state_keys: Collection[str] = ()
    action_keys: Collection[str] = ()
    version: int = VERSION
    label: str = ""

    def choose(
        self, path: Path, numbers: Sequence[int], masks: Mapping[str, Collection[int]] | None = None
    ) -> dict[int, bool]:
        """Return the chosen of `numbers`, and whether each is for validation."""
        masks = masks or {}
        if self.mask is not None and self.mask not in masks:
            raise InputError(f"{path} has no mask {self.mask}. {suggest(self.mask, masks)}")
        _require_present(path, "data.exclude", self.exclude, numbers)
        kept = [number for number in numbers if number not in self.exclude]
        chosen = [n for n in kept if self.mask is None or n in masks[self.mask]]
        if isinstance(self.episodes, int):
            if self.episodes > len(chosen):
                found = f"{path} has {len(chosen)} episodes"
                raise InputError(f"data.episodes={self.episodes}, but {found}.")
            chosen = chosen[: self.episodes]
        elif self.episodes is not None:
            known = numbers if self.version > 1 else range(len(numbers))
            _require_present(path, "data.episodes", self.episodes, known)
            listed = self.episodes if self.version > 1 else [numbers[i] for i in self.episodes]
            allowed = set(chosen)
            chosen = [number for number in listed if number in allowed]

        paired = f"{(self.mask or '').removesuffix('train')}valid"  # as in 20_percent_train
        valid = masks.get(paired, masks.get("valid", ())) if self.version > 1 else ()
        if all(number in valid for number in chosen):  # the user asked for just those
            valid = ()
        chosen += [number for number in kept if number in valid and self.with_validation]
        return {number: number in valid for number in chosen}

    def observed(self, usual: Collection[str]) -> list[str]:
        """Return which of a layout's `usual` state keys to read."""
        if self.version < 3:
            return list(usual)
        wanted = self.state_keys or observations(usual)
        return [key for key in usual if key in wanted]

    def acted(self, usual: Collection[str], available: Collection[str]) -> list[str]:
        """Return which keys to read as the action, given the layout's `usual` ones."""
        named = [key for key in available if key in self.action_keys]
        if named and self.version > 2:
            return named
        return [key for key in available if key in usual or key in named]

    @contextmanager
    def blaming(self, *numbers: int) -> Iterator[None]:
        """Say how to leave out the episodes that a block fails to read."""
        try:
            yield
        except InputError as error:
            listed = ",".join(f"{self.label}{number}" for number in numbers)
            which = "episodes" if numbers[1:] else "episode"
            advice = f"To leave the {which} out, add 'data.exclude=[{listed}]'."
            raise InputError(f"{str(error).rstrip('.')}. {advice}") from error


def _require_present(path: Path, key: str, wanted: Collection[int], numbers: Sequence[int]) -> None:
    if absent := sorted(set(wanted) - set(numbers)):
        span = f", numbered from {min(numbers)} to {max(numbers)}" if numbers else ""
        found = f"It has {len(numbers)} episodes{span}."
        raise InputError(f"{key} lists {absent[0]}, which is not in {path}. {found}")

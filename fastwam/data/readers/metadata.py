"""Reads the JSON that describes a data set, as people edit it. A refusal names the key."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastwam.data.readers.checks import reading
from fastwam.errors import InputError

_BETWEEN = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True)
class Fields:
    """A JSON object, and the words that name its place."""

    where: str
    content: Any

    def __post_init__(self) -> None:
        if not isinstance(self.content, dict):
            raise InputError(f"{self.where} must be an object, but is {_brief(self.content)}.")

    def has(self, key: str) -> bool:
        return self.content.get(key) is not None

    def section(self, key: str) -> "Fields":
        return Fields(f"{self.where}: {key}", self._get(key))

    def text(self, key: str) -> str:
        if not isinstance(value := self._get(key), str):
            raise self._refuse(key, "text")
        return value

    def number(self, key: str) -> float:
        """Take 30, 30.0 and "30" alike."""
        try:
            number = math.nan if isinstance(value := self._get(key), bool) else float(value)
        except InputError:
            raise
        except (OverflowError, TypeError, ValueError) as error:
            raise self._refuse(key, "a number") from error
        if not 0 <= number < math.inf:
            raise self._refuse(key, "a number, 0 or more")
        return number

    def whole(self, key: str) -> int:
        if not (number := self.number(key)).is_integer():
            raise self._refuse(key, "a whole number")
        return int(number)

    def _get(self, key: str) -> Any:
        if not self.has(key):
            raise InputError(f"{self.where} lacks {key}.")
        return self.content[key]

    def _refuse(self, key: str, wanted: str) -> InputError:
        return InputError(f"{self.where}: {key} must be {wanted}, not {_brief(self.content[key])}.")


def read_objects(path: Path) -> list[Fields]:
    """Return the objects in a file: one, one on each line, indented ones, or a list of them."""
    with reading(path):
        content = path.read_bytes()
    decoder, objects, line = json.JSONDecoder(object_pairs_hook=_unambiguous), [], 1
    try:
        text, start, end = content.decode(json.detect_encoding(content)), 0, 0
        while (following := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            line, start = line + text.count("\n", start, following), following
            value, end = decoder.raw_decode(text, start)
            listed = value if isinstance(value, list) else [value]
            objects += [(line, item) for item in listed]
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error
    many = path.suffix == ".jsonl"
    return [Fields(f"{path}, line {line}" if many else str(path), item) for line, item in objects]


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    for key, value in pairs if len(content) < len(pairs) else ():
        if content[key] != value:
            raise ValueError(f"{key} is given twice, with different values")
    return content


def _brief(value: Any) -> str:
    return json.dumps(value, default=str)[:40]

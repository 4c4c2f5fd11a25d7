"""Reads other people's curves from a CSV file."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastwam.errors import InputError, suggest
from fastwam.reports.text import printable

_COLUMNS = ("method", "task", "step")
_SCORES = ("success", "return")
_NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class Published:
    """One method's success or return on one task, by simulator step.

    Attributes:
        protocol: What the user's file or options say of it. Empty if they say nothing.
    """

    method: str
    task: str
    protocol: str
    points: dict[int, float]
    score: str = "success"

    @property
    def label(self) -> str:
        return f"{self.method} (published{', ' if self.protocol else ''}{self.protocol})"

    def is_of(self, task: str) -> bool:
        """Papers write `push` for `push-v3`. A version that the file does name has to match."""
        return _fold(self.task) in (_fold(task), re.sub(r"-v\d+$", "", _fold(task)))


def read_published(
    path: Path, methods: Collection[str] = (), other_protocol: Collection[str] = ()
) -> list[Published]:
    """Read the curves of `methods`, or else of all. Those in `other_protocol` are marked so."""
    curves: dict[tuple[str, str, str, str], dict[int, float]] = defaultdict(dict)
    spellings: dict[str, str] = {}
    for line, row in _rows(path):
        try:
            scores = [name for name in _SCORES if row.get(name)]
            needed = [*_COLUMNS, *(scores or (name for name in _SCORES if name in row))]
            if empty := [name for name in needed if not row[name]]:
                raise ValueError(f"{empty[0]} is empty")
            step = _step(row["step"])
            method, task = (spellings.setdefault(_fold(row[k]), row[k]) for k in _COLUMNS[:2])
            for score in scores:
                value = _success(row[score]) if score == "success" else _return(row[score])
                points = curves[method, task, row.get("protocol", ""), score]
                if points.setdefault(step, value) != value:
                    twice = f"{method} on {task} has step {step} twice"
                    raise ValueError(f"{twice}; give the seeds' mean")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from error
    if not curves:
        raise InputError(f"{path} has no rows below its header.")

    known = {method for method, *_ in curves}
    for name in (*methods, *other_protocol):
        if name not in known:
            raise InputError(f"{path} has no method {name}. {suggest(name, known)}")
    published = []
    for (method, task, protocol, score), points in sorted(curves.items()):
        marks = ["other protocol" if method in other_protocol else "", protocol]
        if method in (methods or known):
            note = ": ".join(filter(None, marks))
            published.append(Published(method, task, note, dict(sorted(points.items())), score))
    return published


def _fold(name: str) -> str:
    """Make `Door Open` and `door_open` the same name as `door-open`."""
    return re.sub("[ _]", "-", name.casefold().rstrip("."))


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows below the header, each with its line number."""
    try:
        text = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig"))
        tables = [_cells(text, delimiter) for delimiter in ",;\t"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as UTF-8 CSV: {error}") from error
    for table in tables:
        for start, (_, cells) in enumerate(table, 1):
            header = [cell.lower() for cell in cells]
            if set(header) >= set(_COLUMNS) and set(header) & set(_SCORES):
                return _named(path, header, table[start:])
    raise InputError(
        f"{path} needs a header with the columns {', '.join(_COLUMNS)}, success or return."
    )


def _cells(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _named(
    path: Path, header: list[str], rows: Sequence[tuple[int, list[str]]]
) -> Iterator[tuple[int, dict[str, str]]]:
    if repeated := [name for name in (*_COLUMNS, *_SCORES, "protocol") if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    for line, cells in rows:
        if len(cells) != len(header):  # a stray comma would shift values into the wrong columns
            raise InputError(
                f"{path}, line {line}: the header has {len(header)} columns, but this row has "
                f"{len(cells)}."
            )
        if [cell.lower() for cell in cells] != header:  # files that were joined repeat it
            yield line, dict(zip(header, map(printable, cells), strict=True))


def _step(text: str) -> int:
    has_separator = re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text)  # 25.000
    if has_separator or not re.fullmatch(_NUMBER, text) or not float(text).is_integer():
        raise ValueError(f"step is {text!r}; write a whole number without separators, as in 25000")
    return int(float(text))


def _success(text: str) -> float:
    number = text.removesuffix("%").strip().replace(",", ".")
    whole = 100 if text.endswith("%") else 1
    if not re.fullmatch(_NUMBER, number) or float(number) > whole:
        raise ValueError(f"success is {text!r}; write a fraction from 0 to 1, or add a % sign")
    return float(number) / whole


def _return(text: str) -> float:
    number = text.replace("\N{MINUS SIGN}", "-").replace(",", ".")
    may_be_thousands = re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", text)
    if may_be_thousands or not re.fullmatch(f"[-+]?{_NUMBER}", number) or math.isinf(float(number)):
        raise ValueError(f"return is {text!r}; write a plain number, as in -1234.5")
    return float(number)

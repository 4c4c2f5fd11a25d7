"""A table of tasks by methods for each protocol, as Markdown and as LaTeX."""

import re
from collections.abc import Iterator
from pathlib import Path

from fastwam.reports.report import Report
from fastwam.reports.statistics import Estimate
from fastwam.reports.summary import Summary
from fastwam.reports.text import score_title, show_interval, show_number

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def write_tables(report: Report, folder: Path) -> list[Path]:
    written = []
    for name, spell in {"table.md": _markdown, "table.tex": _latex}.items():
        tables = ("\n".join(spell(section.summary)) + "\n" for section in report.sections)
        (folder / name).write_text("\n".join(tables), "utf-8")
        written.append(folder / name)
    return written


def _cells(summary: Summary) -> list[list[str]]:
    """Return the header, each task's row, and then the rows over several tasks."""
    groups, rows = summary.protocol.groups, summary.rows[summary.score]
    means = {(row.task, row.group): row.mean for row in rows}
    tasks = dict.fromkeys(row.task for row in sorted(rows, key=lambda row: row.pooled))
    body = [[task, *(_show(means.get((task, group))) for group in groups)] for task in tasks]
    return [["Task", *(group.label for group in groups)], *body]


def _show(mean: Estimate | None) -> str:
    return "" if mean is None else f"{show_number(mean.value)} {show_interval(mean)}".strip()


def _caption(summary: Summary) -> str:
    what = f"{score_title(summary.score)} on {summary.protocol.label}"
    return f"{what}: the mean over runs, with its 95% interval where a task has several."


def _markdown(summary: Summary) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", words)

    header, *body = ([text(cell) for cell in row] for row in _cells(summary))
    yield f"{text(_caption(summary))}\n"
    for row in (header, ["---", *["---:"] * len(header[1:])], *body):
        yield f"| {' | '.join(row)} |"


def _latex(summary: Summary) -> Iterator[str]:
    def text(words: str) -> str:
        return words.translate(str.maketrans(_LATEX))

    header, *body = (" & ".join(map(text, row)) + r" \\" for row in _cells(summary))
    yield from (r"\begin{table}", r"\centering", rf"\caption{{{text(_caption(summary))}}}")
    yield rf"\begin{{tabular}}{{l{'r' * len(summary.protocol.groups)}}}"
    yield from (r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}")

"""A report's numbers as CSV files, at full precision."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastwam.reports.report import Report
from fastwam.reports.runs import CLOCKS
from fastwam.reports.statistics import Estimate

Cells = Sequence[object]


def write_sheets(report: Report, folder: Path) -> list[Path]:
    sheets = {"scores.csv": _scores, "comparisons.csv": _comparisons, "runs.csv": _runs}
    for name, rows in sheets.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(as_cell, row) for row in rows(report))
    return [folder / name for name in sheets]


def _scores(report: Report) -> Iterator[Cells]:
    yield [
        *("protocol", "group", "task", "score", "runs", "left_out", "solved"),
        *("mean", "mean_low", "mean_high", "iqm", "iqm_low", "iqm_high"),
        *(f"median_{clock}" for clock in CLOCKS),
    ]
    for summary in (section.summary for section in report.sections):
        for score, rows in summary.rows.items():
            for row in rows:
                yield [
                    *(summary.protocol.label, row.group.label, row.task, score),
                    *(len(row.runs), row.left_out, row.solved),
                    *_spread(row.mean),
                    *_spread(row.iqm),
                    *map(row.median, CLOCKS),
                ]


def _comparisons(report: Report) -> Iterator[Cells]:
    yield ["protocol", "group", "other", "score", "tasks", "probability", "low", "high"]
    for summary in (section.summary for section in report.sections):
        for pair in summary.comparisons:
            names = (summary.protocol.label, pair.group.label, pair.other.label, summary.score)
            yield [*names, pair.tasks, *_spread(pair.probability)]


def _runs(report: Report) -> Iterator[Cells]:
    fields = [*CLOCKS, *dict.fromkeys(name for run in report.runs for name in run.scores)]
    yield ["run", "protocol", "group", "task", "seed", "status", "problem", "solved", *fields]
    for run, labels in report.runs.items():
        facts = (run.identity.task, run.identity.seed, run.status, run.problem, run.solved)
        yield [run.name, *labels, *facts, *map(run.last.get, fields)]


def _spread(estimate: Estimate) -> Cells:
    return [estimate.value, *(estimate.interval or (None, None))]


def as_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return int(value) if isinstance(value, float) and value.is_integer() else value

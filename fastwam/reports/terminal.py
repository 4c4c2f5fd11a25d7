"""A report's main tables, for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from fastwam.reports.report import Report, Section
from fastwam.reports.statistics import Estimate
from fastwam.reports.text import count, score_title, show_interval, show_number

_PIPE_WIDTH = 200  # a file or a pipe has no edge to wrap at


def print_report(report: Report) -> None:
    console = Console(markup=False, emoji=False, highlight=False)  # names stay text
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    for section in report.sections:
        _print_section(section, console)
    if report.left_out:
        table = _table(["Run", "Group", "Task", "Status", "Why"], [])
        for run in report.left_out:
            table.add_row(run.name, report.runs[run][1], run.identity.task, run.status, run.problem)
        console.print(f"Left out: {count(len(report.left_out), 'run')}", style="bold")
        console.print(table, "")


def _print_section(section: Section, console: Console) -> None:
    summary = section.summary
    title = f"{summary.protocol.label}. {score_title(summary.score)}, with 95% intervals"
    table = _table(["Task", "Group"], ["Runs", "Mean", "IQM", "Steps", "Seconds"])
    for row in summary.rows[summary.score]:
        runs = f"{len(row.runs)} of {len(row.runs) + row.left_out}"
        table.add_row(
            row.task,
            row.group.label,
            runs if row.left_out else str(len(row.runs)),
            _show(row.mean),
            _show(row.iqm),
            f"{row.median('step'):,.0f}",
            show_number(row.median("train_seconds")),
            style="bold" if row.pooled else None,
        )
    console.print(title, style="bold")
    console.print(table)

    if summary.comparisons:
        table = _table(["A run of", "beats one of"], ["Tasks", "Probability"])
        place = summary.leaders.index
        for pair in summary.comparisons:  # each pair once, with the likelier winner first
            if (pair.probability.value, place(pair.other)) > (0.5, place(pair.group)):
                names = (pair.group.label, pair.other.label)
                table.add_row(*names, str(pair.tasks), _show(pair.probability))
        console.print()
        console.print(table)
    for caveat in section.caveats:
        console.print(f"Note: {caveat}")
    console.print()


def _show(estimate: Estimate) -> str:
    interval = show_interval(estimate).replace(", ", ";")  # a narrow terminal keeps it whole
    return f"{show_number(estimate.value)} {interval}".strip()


def _table(words: list[str], numbers: list[str]) -> Table:
    columns = [Column(name, overflow="fold") for name in words]
    columns += [Column(name, overflow="fold", justify="right") for name in numbers]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )

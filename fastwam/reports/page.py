"""A report as one HTML file, with its figures and videos inside it."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from fastwam.reports import text
from fastwam.reports.figures import Drawing
from fastwam.reports.groups import Group
from fastwam.reports.labels import differing_keys
from fastwam.reports.report import Report
from fastwam.reports.runs import Run
from fastwam.reports.summary import Summary
from fastwam.runs.files import write_text


def write_page(report: Report, drawings: Sequence[Sequence[Drawing]], path: Path) -> None:
    """`drawings` holds the figures of each section."""
    environment = Environment(
        loader=PackageLoader("fastwam.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.jinja").render(
        report=report,
        drawings=drawings,
        text=text,
        differing_keys=differing_keys,
        videos=_videos,
        encode=lambda file: base64.b64encode(file.read_bytes()).decode(),
    )
    write_text(path, page)


def _videos(summary: Summary) -> Iterator[tuple[Group, Run, Path]]:
    """Yield each group's newest video of a typical run: the median one on its first filmed task."""
    for group in summary.leaders:
        for runs in group.by_task(summary.score).values():
            ranked = sorted(runs, key=lambda run: run.last[summary.score])
            files = {run: sorted(run.folder.videos.glob("*.mp4")) for run in ranked}
            if filmed := [run for run in ranked if files[run]]:
                run = filmed[(len(filmed) - 1) // 2]
                yield group, run, files[run][-1]
                break

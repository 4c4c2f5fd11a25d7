"""Everything that a report says, before it is written in any form."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastwam.errors import InputError, suggest
from fastwam.reports.caveats import caveats
from fastwam.reports.groups import join_recipes, mark_copies, name_groups, sort_runs
from fastwam.reports.published import Published
from fastwam.reports.runs import Run
from fastwam.reports.summary import Options, Summary, summarize


@dataclass(frozen=True)
class Section:
    """One protocol's part of a report, with the published curves of its tasks."""

    summary: Summary
    caveats: list[str]
    published: list[Published]


@dataclass(frozen=True)
class Report:
    """`runs` has every run, scored or not, with the labels of its protocol and its group."""

    runs: dict[Run, tuple[str, str]]
    sections: list[Section]
    options: Options

    @property
    def left_out(self) -> list[Run]:
        return [run for run in self.runs if run.problem]


def analyse(runs: Sequence[Run], options: Options, published: Sequence[Published] = ()) -> Report:
    runs = mark_copies(join_recipes(runs))
    scores = {name for run in runs if not run.problem for name in run.scores}
    if options.score is not None and options.score not in scores:
        hint = suggest(options.score, scores)
        raise InputError(f"score={options.score} is not a score of these runs. {hint}")
    tasks = {run.identity.task for run in runs}
    if unknown := [task for task in options.scale if task not in tasks]:
        raise InputError(
            f"scale names {unknown[0]}, which no run has. {suggest(unknown[0], tasks)}"
        )

    protocols = sort_runs(runs, options.names)
    sections = []
    for summary in (summarize(protocol, options) for protocol in protocols):
        alike = [curve for curve in published if summary.score.startswith(f"{curve.score}_")]
        own = summary.protocol.tasks if alike else []
        overlay = [curve for curve in alike if any(map(curve.is_of, own))]
        notes = list(caveats(summary, options))
        bare = [task for task in own if not any(curve.is_of(task) for curve in overlay)]
        if published and bare:
            notes.append(f"There is no published curve for {', '.join(bare)}.")
        sections.append(Section(summary, notes, overlay))
    if published and not any(section.published for section in sections):
        raise InputError(
            f"No published curve can be drawn: that needs a {published[0].score} score, and one of "
            f"these tasks in the file: {', '.join(sorted(filter(None, tasks)))}."
        )
    return Report(name_groups(runs, protocols), sections, options)

"""What a reader must know before quoting a protocol's numbers."""

from collections.abc import Iterator

from fastwam.reports.runs import STANDARD_SCORES
from fastwam.reports.summary import Options, Summary
from fastwam.reports.text import count


def caveats(summary: Summary, options: Options) -> Iterator[str]:
    protocol, score = summary.protocol, summary.score
    runs, tasks, groups = protocol.runs, protocol.tasks, protocol.groups
    cells = [row for row in summary.rows[score] if not row.pooled]
    sizes = {len(row.runs) for row in cells}

    if left_out := sum(len(group.left_out) for group in groups):
        yield f"Leaving out {count(left_out, 'run')} with no score may flatter these groups."
    if solved := sum(run.solved for run in runs):
        yield (
            f"{solved} of {count(len(runs), 'run')} stopped at eval.stop_at. Such a run is scored "
            "by the evaluation that stopped it, so compare steps and seconds too."
        )
    if lacking := sum(score not in run.last for run in runs):
        yield f"{score} is missing from {count(lacking, 'run')}: see the other scores."
    if 1 in sizes:
        yield "Where a task has a single run, there is no interval."
    if any(len({run.identity.seed for run in row.runs}) < len(row.runs) for row in cells):
        yield "Some runs share settings and seed but not scores. They count as separate runs."
    if len(tasks) > 1 and not options.can_pool(score, tasks):
        advice = " Give scale= to pool them." if score == "return_mean" else ""
        yield f"{score} has its own scale on each task, so the tasks are not pooled.{advice}"
    elif len(tasks) > 1 and len(sizes) > 1:
        yield "Tasks have unequal numbers of runs. The mean weighs tasks alike; the IQM does not."
    if len(cells) < len(tasks) * len(groups):
        yield "Not every group has every task. Two groups are compared on the tasks they share."
    if score not in STANDARD_SCORES:
        better = "lower" if options.sign(score) < 0 else "higher"
        yield f"A {better} {score} counts as better: see lower_is_better=."
    if len({row.group for row in cells}) > len(summary.leaders):
        yield f"Only the {options.top} leading groups are drawn, compared and filmed: see top=."

"""One protocol's numbers: a row for each group and task, and the groups' comparisons."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean, median

from fastwam.reports.groups import Group, Protocol
from fastwam.reports.runs import STANDARD_SCORES, SUCCESS_SCORES, Run
from fastwam.reports.statistics import Estimate, Estimator, probability_of_improvement
from fastwam.reports.text import count

_HELD_OUT_ERRORS = ("action_error/", "repeat_error/")


@dataclass(frozen=True)
class Options:
    """See `conf/report.yaml`."""

    score: str | None
    lower_is_better: bool
    scale: Mapping[str, Sequence[float]]
    names: Mapping[str, Path]
    top: int
    estimator: Estimator

    def estimator_for(self, score: str) -> Estimator:
        return replace(self.estimator, limits=(0, 1)) if score in SUCCESS_SCORES else self.estimator

    def can_pool(self, score: str, tasks: Sequence[str]) -> bool:
        """Success is on one scale for all tasks. A return is only once the user gives one."""
        scaled = score == "return_mean" and all(task in self.scale for task in tasks)
        return score in SUCCESS_SCORES or scaled

    def rescale(self, score: str, task: str, value: float) -> float:
        """Put a score on the scale that the tasks share."""
        low, high = (0.0, 1.0) if score in SUCCESS_SCORES else self.scale[task]
        return (value - low) / (high - low)

    def sign(self, score: str) -> int:
        """Return -1 for a score that is better when it is lower, and otherwise 1."""
        is_error = score.startswith(_HELD_OUT_ERRORS)
        return -1 if is_error or (self.lower_is_better and score not in STANDARD_SCORES) else 1


@dataclass(frozen=True)
class Row:
    """A group's score on one task or, if `pooled`, over several."""

    group: Group
    task: str
    pooled: bool
    runs: list[Run]
    left_out: int
    mean: Estimate
    iqm: Estimate

    @property
    def solved(self) -> int:
        return sum(run.solved for run in self.runs)

    def median(self, clock: str) -> float | None:
        """Return when the runs were last evaluated."""
        readings = [run.last.get(clock) for run in self.runs]
        known = [reading for reading in readings if reading is not None]
        return median(known) if len(known) == len(readings) else None


@dataclass(frozen=True)
class Comparison:
    """The probability that a run of `group` beats one of `other`, on the tasks that both have."""

    group: Group
    other: Group
    tasks: int
    probability: Estimate


@dataclass(frozen=True)
class Summary:
    """What a report says of one protocol.

    Attributes:
        score: The one that is drawn and compared.
        rows: For each score, with the pooled rows first.
        leaders: The groups that are drawn, compared and filmed.
        comparisons: Each pair of leaders, both ways round.
    """

    protocol: Protocol
    score: str
    rows: dict[str, list[Row]]
    leaders: list[Group]
    comparisons: list[Comparison]


def summarize(protocol: Protocol, options: Options) -> Summary:
    counts = Counter(name for run in protocol.runs for name in run.scores)
    scores = [name for name in (*STANDARD_SCORES, "action_error/mean") if name in counts]
    scores += sorted(counts.keys() - scores)
    score = options.score if options.score in scores else max(scores, key=counts.__getitem__)
    rows = {name: _rows(protocol, name, options) for name in dict.fromkeys([score, *scores])}
    leaders = _leaders(rows[score], options.sign(score), options.top)
    leaders.sort(key=protocol.groups.index)
    return Summary(protocol, score, rows, leaders, list(_compare(leaders, score, options)))


def _rows(protocol: Protocol, score: str, options: Options) -> list[Row]:
    def row(group: Group, name: str, tasks: dict[str, list[Run]]) -> Row:
        pooled = len(tasks) > 1
        strata = [[run.last[score] for run in runs] for runs in tasks.values()]
        if pooled:
            pairs = zip(tasks, strata, strict=True)
            strata = [[options.rescale(score, task, x) for x in xs] for task, xs in pairs]
        runs = [run for runs in tasks.values() for run in runs]
        left_out = sum(pooled or run.identity.task in tasks for run in group.left_out)
        estimator = options.estimator_for(score)
        mean, iqm = estimator.mean(strata), estimator.iqm(strata)
        return Row(group, name, pooled, runs, left_out, mean, iqm)

    everything = protocol.tasks
    overall, single = [], []
    for group in protocol.groups:
        tasks = group.by_task(score)
        single += [row(group, task, {task: runs}) for task, runs in tasks.items()]
        if len(tasks) > 1 and options.can_pool(score, list(tasks)):
            share = "all" if len(tasks) == len(everything) else f"{len(tasks)} of"
            scaled = "" if score in SUCCESS_SCORES else ", scaled"
            overall.append(row(group, f"{share} {count(len(everything), 'task')}{scaled}", tasks))
    return overall + sorted(single, key=lambda row: everything.index(row.task))


def _leaders(rows: list[Row], sign: int, top: int) -> list[Group]:
    """Rank groups by the share of their rivals that they beat on a task, which needs no scale."""
    means: dict[str, dict[Group, float]] = defaultdict(dict)
    for row in (row for row in rows if not row.pooled):
        means[row.task][row.group] = sign * row.mean.value
    shares = defaultdict(list)
    for rivals in means.values():
        for group, mean in rivals.items():
            shares[group].append(fmean(mean >= other for other in rivals.values()))
    return sorted(shares, key=lambda group: -fmean(shares[group]))[:top]


def _compare(groups: list[Group], score: str, options: Options) -> Iterator[Comparison]:
    sign = options.sign(score)
    strata = {
        group: {
            task: [sign * run.last[score] for run in runs]
            for task, runs in group.by_task(score).items()
        }
        for group in groups
    }
    for a, b in combinations(groups, 2):
        if shared := [task for task in strata[a] if task in strata[b]]:
            ours, theirs = ([strata[group][task] for task in shared] for group in (a, b))
            chance = probability_of_improvement(ours, theirs)
            flipped = chance.interval and (1 - chance.interval[1], 1 - chance.interval[0])
            yield Comparison(a, b, len(shared), chance)
            yield Comparison(b, a, len(shared), Estimate(1 - chance.value, flipped))

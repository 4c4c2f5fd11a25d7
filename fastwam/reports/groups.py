"""Sorts runs into protocols, and each protocol's runs into groups with equal settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fastwam.errors import InputError
from fastwam.reports.identity import GroupKey, Settings
from fastwam.reports.labels import describe_difference, differing_keys, label_all
from fastwam.reports.runs import REPLAYED, Run
from fastwam.reports.text import natural_order, printable
from fastwam.reports.typed import label_as_typed


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only in task and seed. Those in `left_out` have no score."""

    label: str
    settings: Settings
    runs: list[Run]
    left_out: list[Run]

    def by_task(self, score: str) -> dict[str, list[Run]]:
        """Return the runs that have `score`."""
        tasks = defaultdict(list)
        for run in self.runs:
            if score in run.last:
                tasks[run.identity.task].append(run)
        return {task: tasks[task] for task in sorted(tasks, key=natural_order)}


@dataclass(frozen=True, eq=False)
class Protocol:
    """Groups whose scores mean the same."""

    label: str
    settings: Settings
    groups: list[Group]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def tasks(self) -> list[str]:
        return sorted({run.identity.task for run in self.runs}, key=natural_order)


def join_recipes(runs: Sequence[Run]) -> list[Run]:
    """Give equal settings to runs of one command that differ only in their tasks' recipes."""
    commands = defaultdict(list)
    for run in (run for run in runs if run.typed.overrides):
        commands[run.identity.group[0], frozenset(run.typed.overrides.items())].append(run)
    joined = {}
    for kin in commands.values():
        varying = differing_keys([run.identity.settings for run in kin])
        variants = {(run.identity.task, run.identity.group) for run in kin}
        is_by_task = len(variants) == len({task for task, _ in variants})
        if is_by_task and set(varying) <= {key for run in kin for key in run.typed.recipe_keys}:
            for run in kin:
                settings = run.identity.settings | dict.fromkeys(varying, "follows from the task")
                joined[run] = replace(run, identity=replace(run.identity, settings=settings))
    return [joined.get(run, run) for run in runs]


def mark_copies(runs: Sequence[Run]) -> list[Run]:
    """Leave out a run that repeats another's settings, seed and scores: it is no new evidence."""
    originals: dict[object, Run] = {}
    marked = []
    for run in runs:
        who = run.identity
        key = (who.group, who.task, who.seed, frozenset(run.scores.items()))
        if not run.problem and (original := originals.setdefault(key, run)) is not run:
            problem = f"It has the settings, seed and scores of {original.name}."
            run = replace(run, status="duplicate", problem=problem)
        marked.append(run)
    return marked


def sort_runs(runs: Sequence[Run], names: Mapping[str, Path]) -> list[Protocol]:
    """Return the protocols that have a scored run. `names` labels the group under each folder."""
    chosen = _chosen_labels(runs, names)
    pools = defaultdict(list)
    for run in runs:
        if run.status != "duplicate":
            pools[run.identity.group].append(run)
    by_protocol = defaultdict(list)
    for (protocol, _), pool in pools.items():
        if any(not run.problem for run in pool):
            by_protocol[protocol].append(pool)

    protocols = []
    for is_replayed in (False, True):
        own = {k: x for k, x in by_protocol.items() if (REPLAYED in dict(k)) == is_replayed}
        firsts = [pools[0][0] for pools in own.values()]
        variants = [run.identity.protocol for run in firsts]
        labels = label_as_typed([run.typed for run in firsts], "env") or label_all(variants, "env")
        for label, rules, members in zip(labels, variants, own.values(), strict=True):
            title = f"{label}, scored by eval.py" if is_replayed else label
            protocols.append(Protocol(title, rules, _groups(members, chosen)))
    return protocols


def name_groups(runs: Sequence[Run], protocols: Sequence[Protocol]) -> dict[Run, tuple[str, str]]:
    """Return each run's protocol and group. One with no group gets what sets it apart instead."""
    names, variants = {}, []
    for protocol in protocols:
        for group in protocol.groups:
            names[group.runs[0].identity.group] = (protocol.label, group.label)
            variants.append(protocol.settings | group.settings)
    for who in (run.identity for run in runs):
        if who.group not in names:
            own = who.protocol | who.settings
            names[who.group] = ("", describe_difference(own, variants) if own else "")
    return {run: names[run.identity.group] for run in runs}


def _chosen_labels(runs: Sequence[Run], names: Mapping[str, Path]) -> dict[GroupKey, str]:
    labels: dict[GroupKey, str] = {}
    for name, folder in names.items():
        root = folder.resolve()
        below = (run for run in runs if run.folder.path.is_relative_to(root) and not run.problem)
        if len(keys := {run.identity.group for run in below}) != 1:
            raise InputError(f"names.{name}: {folder} holds {len(keys)} of the groups, not one.")
        if (key := keys.pop()) in labels:
            raise InputError(f"names gives one group two names: {labels[key]} and {name}.")
        labels[key] = printable(name)
    return labels


def _groups(pools: list[list[Run]], chosen: Mapping[GroupKey, str]) -> list[Group]:
    variants = [pool[0].identity.settings for pool in pools]
    labels = label_as_typed([pool[0].typed for pool in pools], "algo")
    groups = []
    for label, settings, pool in zip(
        labels or label_all(variants, "algo"), variants, pools, strict=True
    ):
        scored, left_out = [r for r in pool if not r.problem], [r for r in pool if r.problem]
        groups.append(Group(chosen.get(pool[0].identity.group, label), settings, scored, left_out))
    if len({group.label for group in groups}) < len(groups):
        raise InputError("names gives a group the label of another one.")
    return sorted(groups, key=lambda group: natural_order(group.label))

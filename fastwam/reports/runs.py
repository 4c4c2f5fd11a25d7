"""Finds the training runs and `eval.py`'s results under some folders, and reads them."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fastwam.errors import InputError
from fastwam.reports.identity import Config, Identity, identify
from fastwam.reports.text import natural_order, printable
from fastwam.reports.typed import Typed
from fastwam.runs.files import read_json, read_yaml
from fastwam.runs.folder import RunFolder

CLOCKS = ("step", "sim_steps", "train_seconds")
SUCCESS_SCORES = ("success_final", "success_any")
STANDARD_SCORES = (*SUCCESS_SCORES, "return_mean")
REPLAYED = "eval.py"  # in the protocol of the scores that come from there
_TASK = "\t"  # between a task and its score, until `_by_task` parts them. No name holds it.

Evaluation = dict[str, float]  # clocks and scores; a metric is named <metric>/<aggregation>


@dataclass(frozen=True, eq=False)
class Run:
    """A run, whether or not it can be scored.

    Attributes:
        name: Its path, less what all the runs' paths share.
        status: From `result.json`, or else `unfinished` or `unreadable`.
        problem: Why it has no score. Empty if it has one.
        solved: Whether it stopped at `eval.stop_at`.
    """

    name: str
    folder: RunFolder
    status: str
    problem: str = ""
    identity: Identity = field(default_factory=Identity)
    evaluations: Sequence[Evaluation] = ()
    solved: bool = False
    typed: Typed = field(default_factory=Typed)

    @property
    def last(self) -> Evaluation:
        return self.evaluations[-1] if self.evaluations else {}

    @property
    def scores(self) -> Evaluation:
        """Those of the last evaluation: the best of many noisy ones would flatter the run."""
        return {name: value for name, value in self.last.items() if name not in CLOCKS}


def read_runs(roots: Sequence[Path]) -> list[Run]:
    """Read every run under `roots` once, in an order that does not depend on theirs."""
    found: dict[Path, Config | InputError] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give the folders of runs or sweeps.")
        if (root / "checkpoint.json").exists():
            raise InputError(f"{root} is a checkpoint. Give the folder of its run.")
        try:
            below = dict(_search(root.resolve(), set()))
        except OSError as error:
            raise InputError(f"{root} cannot be searched: {error}") from error
        if not below:
            raise InputError(f"{root} holds no training run.")
        found |= below
    shared = os.path.commonpath([path.parent for path in found])
    runs = []
    for path in sorted(found, key=lambda path: natural_order(str(path))):
        name, folder = printable(str(path.relative_to(shared))), RunFolder(path)
        is_replay = folder.policies.exists()
        runs += _read_replays(name, folder) if is_replay else [_read(name, folder, found[path])]
    return [each for run in runs for each in _by_task(run)]


def _by_task(run: Run) -> list[Run]:
    """A policy for several tasks counts as a run on each, whose setting is that list of tasks."""
    tasks = {name.split(_TASK)[0]: None for name in run.last if _TASK in name}
    if not tasks:
        return [run]
    settings = {**run.identity.settings, "env.task": run.identity.task}

    def own(evaluation: Evaluation, prefix: str) -> Evaluation:
        scores = {k.removeprefix(prefix): x for k, x in evaluation.items() if k.startswith(prefix)}
        return {name: evaluation[name] for name in CLOCKS if name in evaluation} | scores

    return [
        replace(
            run,
            name=f"{run.name}:{task}",
            identity=replace(run.identity, task=task, settings=settings),
            evaluations=[own(evaluation, task + _TASK) for evaluation in run.evaluations],
        )
        for task in tasks
    ]


def _search(path: Path, seen: set[Path]) -> Iterator[tuple[Path, Config | InputError]]:
    """Yield each run's folder with its config, or with the reason why that cannot be read."""
    if path in seen or (path / "checkpoint.json").exists():
        return
    seen.add(path)
    run, children = RunFolder(path), sorted(path.glob("[!.]*"))
    is_job = path.name.isdigit() and (path.parent / "multirun.yaml").exists()
    if run.policies.exists():
        yield path, {}
    elif run.config.exists() or run.evaluations.exists():
        try:
            config = read_yaml(run.config)
        except InputError as error:
            yield path, error
        else:
            if isinstance(config, dict) and "algo" in config:
                yield path, config
            elif run.log.exists() or run.evaluations.exists():
                yield path, InputError(f"{run.config} is not a training config.")
        children = [child for child in children if child != run.best.parent]
    elif is_job and not children:  # it was stopped before it wrote anything
        yield path, {}
    for child in filter(Path.is_dir, children):
        yield from _search(child.resolve(), seen)


def _read(name: str, folder: RunFolder, config: Config | InputError) -> Run:
    if isinstance(config, InputError):
        return Run(name, folder, "unreadable", _one_line(config))
    identity = identify(config)
    try:
        result = folder.read_result()
        if not isinstance(result, dict):
            raise InputError(f"{folder.result} is not a run's result.")
        status = printable(str(result.get("status", "unfinished")))
        evaluations = _read_evaluations(folder.evaluations, whole=status == "finished")
        typed = Typed.of(_object(folder.provenance) if folder.provenance.exists() else {})
    except InputError as error:
        return Run(name, folder, "unreadable", _one_line(error), identity)

    run = Run(name, folder, status, "", identity, evaluations, result.get("solved") is True, typed)
    if status == "unfinished":
        return replace(run, problem="It is still running, or it was killed.")
    if status != "finished":
        return replace(run, problem=_one_line(result.get("error", "It stopped before its end.")))
    return run if run.scores else replace(run, problem="It has no evaluation with a score.")


def _read_replays(name: str, folder: RunFolder) -> list[Run]:
    """Return each policy that `eval.py` has scored. Fresh episodes are a protocol apart."""
    runs = []
    try:
        result = folder.read_result()
        pairs = zip(read_json(folder.policies), result.get("results", [result]), strict=True)
        for number, (origin, scores) in enumerate(pairs, 1):
            who, typed = identify(origin["config"]), Typed.of(origin)
            changes = {f"eval.py.{k}": printable(str(x)) for k, x in origin["changes"].items() if x}
            who = replace(who, protocol=who.protocol | changes | {REPLAYED: "true"})
            typed = replace(typed, overrides=typed.overrides and typed.overrides | changes)
            own = f"{name}:{number}" if "results" in result else name
            runs.append(
                Run(own, folder, "finished", "", who, [_evaluation(origin | scores)], False, typed)
            )
    except (InputError, ValueError, TypeError, KeyError, AttributeError) as error:
        return [Run(name, folder, "unreadable", _one_line(error))]
    return runs


def _object(path: Path) -> dict[str, Any]:
    if not isinstance(content := read_json(path), dict):
        raise InputError(f"{path} is not a JSON object.")
    return content


def _read_evaluations(path: Path, whole: bool) -> list[Evaluation]:
    """Unless the file is `whole`, a last line without its newline is still being written."""
    try:
        lines = path.read_bytes().split(b"\n") if path.exists() else []
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    evaluations = []
    for number, line in enumerate(lines if whole else lines[:-1], 1):
        try:
            if line.strip():
                evaluations.append(_evaluation(json.loads(line)))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"Line {number} of {path} is not an evaluation: {error!r}") from error
    return evaluations


def _evaluation(record: dict[str, Any]) -> Evaluation:
    fields = {name: record.get(name) for name in (*CLOCKS, *STANDARD_SCORES)}
    for metric, aggregations in (record.get("metrics") or {}).items():
        fields |= {printable(f"{metric}/{kind}"): value for kind, value in aggregations.items()}
    for task, scores in (record.get("tasks") or {}).items():
        fields |= {printable(task) + _TASK + name: scores.get(name) for name in STANDARD_SCORES}
    evaluation = {name: float(value) for name, value in fields.items() if value is not None}
    if not all(map(math.isfinite, evaluation.values())):
        raise ValueError("a value is NaN or infinite")
    if "step" not in evaluation:
        raise KeyError("step")
    return evaluation


def _one_line(message: object) -> str:
    return printable(" ".join(str(message).split())) or "No reason was recorded."

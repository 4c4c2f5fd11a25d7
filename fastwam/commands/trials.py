"""`fastwam trials`: tell which of two policies is better, by blind trials that a person scores."""

import logging
import secrets
import shlex
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from fastwam.commands.serve import ServerSettings, address_of, load_service, make_server
from fastwam.config.nodes import Config, is_under, transplant
from fastwam.config.request import Request
from fastwam.config.settings import parse
from fastwam.errors import InputError, require_count, require_number
from fastwam.intervals import wilson_interval
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.files import read_json, write_json
from fastwam.runs.folder import RunFolder
from fastwam.runs.log import RunLog

if TYPE_CHECKING:
    from fastwam.serving.server import Server
    from fastwam.serving.trials import Trials

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_PLAN, _ANSWERS = "trials.json", "trials.jsonl"
_MAY_CHANGE = ("host", "port", "allow_anyone", "threads", "device", "trust", "max_trials")
_KEYS = dict.fromkeys(("s", "success", "y", "yes"), True)
_KEYS |= dict.fromkeys(("f", "failure", "n", "no"), False)


@dataclass
class TrialsSettings(ServerSettings):
    resume: str | None
    error: float
    max_trials: int
    order_seed: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("error", self.error, 1e-6, 0.5)
        require_count("max_trials", self.max_trials)
        if not isinstance(self.checkpoint, list) or len(self.checkpoint) != 2:
            raise InputError("Name two policies, as in 'checkpoint=[RUN_A,RUN_B]'.")


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    resumed = request.config["resume"] and RunFolder(
        Path(str(request.config["resume"])).expanduser()
    )
    before = _read_plan(resumed) if resumed else None
    config = request.config if before is None else _resumed(before["config"], request)
    settings = parse(TrialsSettings, config)
    make_own_server = make_server(settings)
    from fastwam.serving.trials import Trials, TrialService, winner

    with RunLog() as run_log, RunFolder.claim(resumed or request.folder, "trials") as run:
        checkpoints = [Checkpoint.open(Path(str(x)).expanduser()) for x in settings.checkpoint]
        plan = _plan(config, checkpoints, run, before)
        services = [load_service(each, settings, request) for each in checkpoints]
        trials = Trials.open(run.path / _ANSWERS, plan["config"]["order_seed"])
        service = TrialService(services[trials.policy_of(len(trials.outcomes))])
        address = address_of(settings, _start(make_own_server(service), settings))
        write_json(run.path / _PLAN, plan, allow_nan=True)
        run_log.open(run.path / "trials.log", f"Serving on {address}. Answers go to {trials.path}.")

        while (better := winner(trials.pairs, settings.error)) is None:
            if len(trials.pairs) >= settings.max_trials:
                break
            service.current = current = services[trials.policy_of(len(trials.outcomes))]
            answered = current.answered
            if (success := _ask(len(trials.outcomes))) is None:
                log.info("\nGo on with:\n  fastwam trials resume=%s", shlex.quote(str(run.path)))
                return
            if requests := current.answered - answered:
                trials.add(success, requests)
            else:
                log.info("No robot has asked this server for an action, so that does not count.")
        _conclude(run, trials, [str(each.path) for each in checkpoints], better)


def _read_plan(run: RunFolder) -> dict[str, Any]:
    if not (run.path / _PLAN).exists():
        raise InputError(f"resume={run.path} is not a folder of `fastwam trials`.")
    plan: dict[str, Any] = read_json(run.path / _PLAN)
    if plan["format_version"] > FORMAT_VERSION:
        raise InputError(f"{run.path} is from a newer version of fastwam.")
    return plan


def _resumed(stored: Config, request: Request) -> Config:
    for key in (key for key in request.typed if key != "resume"):
        if not is_under(key, _MAY_CHANGE):
            raise InputError(
                f"{key} cannot change on resuming. These can: {', '.join(_MAY_CHANGE)}."
            )
        transplant(request.config, stored, key)
    return stored | {
        "trust": request.config["trust"],
        "allow_anyone": request.config["allow_anyone"],
    }


def _plan(
    config: Config, checkpoints: list[Checkpoint], run: RunFolder, before: dict[str, Any] | None
) -> dict[str, Any]:
    """Return what resuming needs, or refuse policies that are no longer those of the answers."""
    weights = [each.manifest["files"]["weights.pt"] for each in checkpoints]
    if before is None:
        run.require_unused()
    elif before["weights"] != weights:
        raise InputError(f"A policy has changed since the trials in {run.path} began.")
    seed = secrets.randbits(31) if config["order_seed"] is None else config["order_seed"]
    fixed = {"checkpoint": [str(each.path.absolute()) for each in checkpoints], "order_seed": seed}
    return {"format_version": FORMAT_VERSION, "config": config | fixed, "weights": weights}


def _start(server: "Server", settings: TrialsSettings) -> int:
    """Serve on a thread that ends with the command, and return the port."""
    port: Future[int] = Future()

    def serve() -> None:
        try:
            server.run(settings.host, settings.port, port.set_result)
        except InputError as error:
            port.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    return port.result()


def _ask(trial: int) -> bool | None:
    """Return the person's answer, or None if they stop."""
    scene = "as in the last trial" if trial % 2 else "in a new way"
    log.info("\nTrial %d. Set the scene up %s, and run the robot.", trial + 1, scene)
    while True:
        try:
            word = input("Type s for success, f for failure or q to stop: ").strip().lower()
        except (EOFError, KeyboardInterrupt):
            return None
        if word in (*_KEYS, "q"):
            return _KEYS.get(word)


def _conclude(run: RunFolder, trials: "Trials", names: list[str], better: int | None) -> None:
    count, successes = len(trials.pairs), [sum(side) for side in zip(*trials.pairs, strict=True)]
    log.info("")
    for name, own in zip(names, successes, strict=True):
        low, high = (f"{end:.0%}" for end in wilson_interval(own / count, count))
        log.info("%s: %d of %d (95%% interval %s to %s)", name, own, count, low, high)
    best = None if better is None else names[better]
    log.info("%s", f"{best} is better." if best else "These trials cannot tell the two apart.")
    run.write_result("finished", checkpoints=names, trials=count, successes=successes, winner=best)

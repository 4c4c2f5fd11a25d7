"""The loop of a run: train, evaluate, save. `parts.py` says what it is made of."""

import logging
import math
import time
from contextlib import closing
from typing import Any

from stable_baselines3.common.logger import Logger

from fastwam.agents.guard import check_weights
from fastwam.config.settings import TrainSettings
from fastwam.errors import InputError
from fastwam.evaluation.evaluator import WORST, Verdict, crosses
from fastwam.evaluation.held_out import HeldOut
from fastwam.evaluation.scores import describe_scores, describe_tasks
from fastwam.policies.stored import policy_files
from fastwam.runs.checkpoint import RESUME, Checkpoint, locate, save_checkpoint
from fastwam.runs.progress import ProgressDisplay
from fastwam.runs.signals import Interrupted
from fastwam.training.migration import read_state
from fastwam.training.parts import Parts

log = logging.getLogger(__name__)

Snapshot = tuple[dict[str, Any], dict[str, Any]]  # a checkpoint's files, and its manifest's facts


class Run:
    """Trains `parts`, from the checkpoint that they were built for, if any.

    Attributes:
        latest: The last evaluation's record.
        log_sizes: Those of the run's logs when that checkpoint was saved.
    """

    def __init__(self, parts: Parts) -> None:
        self.parts, self.model, self.folder = parts, parts.agent.model, parts.setup.folder
        self.settings: TrainSettings = parts.setup.settings
        self.latest: dict[str, Any] = {}
        self.log_sizes: dict[str, int] = {}
        self.solved = False
        self.saved_steps = 0
        self.eval_seconds = 0.0
        self._judged_steps = 0  # up to which evaluations have been made
        self._best = WORST
        self._held: Snapshot | None = None
        self._unlogged: dict[str, Any] = {}
        self._seconds_before = 0.0
        self._started = self._saved_at = time.perf_counter()
        parts.setup.on_evaluation_step = self._stop_if_asked
        if parts.setup.last is not None:
            self._restore(parts.setup.last)

    def train(self, logger: Logger, plain_progress: bool) -> None:
        """Train to `steps`, or until the task is solved, and save `last/`."""
        model, agent, total = self.model, self.parts.agent, self.settings.steps
        if self.solved or model.num_timesteps >= total:
            return
        model.set_logger(logger)
        for name, (value, excluded) in self._unlogged.items():
            logger.record(name, value, excluded)
        self._started = self._saved_at = time.perf_counter()
        display = ProgressDisplay(total, model.num_timesteps, self._latest_score, plain_progress)

        with self.parts.setup.stop.listening(), display, closing(agent.train(total)) as moments:
            for can_save in moments:
                display.update(model.num_timesteps)
                goes_on = model.num_timesteps < total  # or else what follows the loop is next
                if can_save:
                    self._held = self._capture() if goes_on and self._may_have_to_wait() else None
                if goes_on:
                    self._evaluate_if_due()
                if self.solved:
                    agent.stop()
                elif can_save and goes_on and self._save_is_due():
                    self._save_last(self._capture())
                self._stop_if_asked()

            self._held = None
            if self.settings.eval.every and self.latest.get("step") != model.num_timesteps:
                self._evaluate(only_if_solved=False, is_last=True)
            logger.dump(model.num_timesteps)
            self._save_last(self._capture())

    def progress(self) -> dict[str, Any]:
        """Return how far the run has come. Its clock leaves evaluation out."""
        seconds = self._seconds_before + time.perf_counter() - self._started - self.eval_seconds
        steps = {"step": self.model.num_timesteps, "sim_steps": self.parts.sim_steps()}
        return {**steps, "train_seconds": round(seconds, 3)}

    def _is_due(self, steps: float) -> tuple[bool, bool]:
        """Say whether an evaluation is due by `steps`, and whether a check for the stop is."""
        rules, span = self.settings.eval, (self._judged_steps, int(steps))
        checks = bool(rules.every) and crosses(*span, rules.check_every)
        promising = checks and self.parts.evaluator.is_promising(self.model.ep_success_buffer)
        scores_parent = bool(self.settings.init and rules.every and not self.latest)
        return scores_parent or crosses(*span, rules.every), promising

    def _may_have_to_wait(self) -> bool:
        """A stop during a long rollout or an evaluation saves the state from before it."""
        ahead = self.model.num_timesteps + self.parts.agent.lookahead
        is_stopping = self.parts.setup.stop.signal is not None
        return is_stopping or math.isinf(ahead) or any(self._is_due(ahead))

    def _evaluate_if_due(self) -> None:
        scores, checks = self._is_due(self.model.num_timesteps)
        if scores or checks:
            self._evaluate(only_if_solved=not scores)
        self._judged_steps = self.model.num_timesteps

    def _evaluate(self, only_if_solved: bool, is_last: bool = False) -> None:
        check_weights(self.model)
        started, progress, policy = time.perf_counter(), self.progress(), self.parts.policy()
        verdict = self.parts.evaluator.evaluate(policy, progress["step"], only_if_solved, is_last)
        if verdict is not None:
            scores: dict[str, Any] = {**verdict.scores, "metrics": verdict.metrics}
            scores |= {"tasks": verdict.tasks} if verdict.tasks else {}
            self.solved, self.latest = verdict.solved, progress | scores
            if self.parts.scores_choose and verdict.rank > self._best:
                self._save_best(verdict, {**progress, "scores": scores})
            self.folder.add_evaluation(self.latest)
            said = self._latest_score() + describe_tasks(scores)
            log.info("Step %s: %s", f"{progress['step']:,}", said)
            for name, value in verdict.scalars().items():
                self.model.logger.record(name, value)
            self.model.logger.dump(progress["step"])
        self.eval_seconds += time.perf_counter() - started

    def _save_best(self, verdict: Verdict, facts: dict[str, Any]) -> None:
        self._best = verdict.rank
        facts = {**facts, "rank": verdict.rank, "scheduled": self.parts.scheduled()}
        save_checkpoint(self.folder.best, self._policy_files(), facts)
        if isinstance(self.parts.evaluator, HeldOut):
            self.parts.evaluator.plot(self.parts.policy(), self.folder.predictions)

    def _save_is_due(self) -> bool:
        rules = self.settings.checkpoint
        is_late = rules.every > 0 and 0 < rules.seconds <= time.perf_counter() - self._saved_at
        return is_late or crosses(self.saved_steps, self.model.num_timesteps, rules.every)

    def _save_last(self, snapshot: Snapshot) -> None:
        check_weights(self.model)
        save_checkpoint(self.folder.last, *snapshot)
        self.folder.saved_marker.touch()
        self.saved_steps, self._saved_at = snapshot[1]["step"], time.perf_counter()

    def _stop_if_asked(self) -> None:
        if (signal := self.parts.setup.stop.signal) is not None and self._held is not None:
            self._save_last(self._held)
            self.latest = self._held[0][RESUME]["run"]["evaluation"]
            raise Interrupted(signal)

    def _policy_files(self) -> dict[str, Any]:
        files = policy_files(self.parts.policy(), self.parts.stats)
        return {"config.yaml": self.parts.setup.config, **files, **self.parts.files}

    def _capture(self) -> Snapshot:
        logger = self.model.logger
        state = {name: part.state_dict() for name, part in self.parts.stateful.items()}
        state["run"] = {
            "evaluation": self.latest,
            "evaluator": self.parts.evaluator.state_dict(),
            "judged_steps": self._judged_steps,
            "solved": self.solved,
            "logs": self.folder.log_sizes(),
            "unlogged": {
                k: (v, logger.name_to_excluded[k]) for k, v in logger.name_to_value.items()
            },
        }
        facts = {**self.progress(), "scheduled": self.parts.scheduled()}
        return {**self._policy_files(), RESUME: state}, facts

    def _restore(self, last: Checkpoint) -> None:
        state = read_state(last)
        self.model.policy.load_state_dict(last.read("weights.pt"))
        for name, part in self.parts.stateful.items():
            part.load_state_dict(state[name])
        own = state["run"]
        self.latest, self.log_sizes, self._unlogged = (
            own["evaluation"],
            own["logs"],
            own["unlogged"],
        )
        self._judged_steps = own["judged_steps"]
        if "evaluator" in own:  # format 1 has none
            self.parts.evaluator.load_state_dict(own["evaluator"])
        self.solved = own["solved"] and not self.parts.setup.changed & {"steps", "eval.stop_at"}
        self.saved_steps, self._seconds_before = (
            last.manifest["step"],
            last.manifest["train_seconds"],
        )
        if (best := self.open_best()) is not None:  # it may be newer than last/
            _, success, score = best.manifest["rank"]
            self._best = (False, success, score)

    def open_best(self) -> Checkpoint | None:
        """Return `best/`, if it is whole. If not, the next evaluation replaces it."""
        try:
            return None if locate(self.folder.best) is None else Checkpoint.open(self.folder.best)
        except InputError as error:
            log.warning("%s It is passed over.", error)
            return None

    def _latest_score(self) -> str:
        return describe_scores(self.latest) if self.latest else ""

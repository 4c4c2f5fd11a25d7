"""The callbacks that save a run: `last/` to resume from, `best/`, and `step_N/`."""

import logging
import time
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from fastwam.agents.finite import check_losses, check_weights
from fastwam.agents.resume import AgentState, store_dropped_step
from fastwam.agents.state import capture, restore
from fastwam.errors import InputError
from fastwam.evaluation.callback import EvalMetricCallback
from fastwam.evaluation.evaluator import crosses
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.runs.checkpoint import RESUME, Checkpoint, locate, save_checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.training.migration import read_state
from fastwam.training.progress import EvalLogCallback
from fastwam.training.run import Run

log = logging.getLogger(__name__)

Snapshot = tuple[dict[str, Any], dict[str, Any]]  # a checkpoint's files, and its manifest's facts


class CheckpointCallback(BaseCallback):
    """Saves `last/` at safe points: where a rollout starts or, in imitation, after a gradient step.

    From such a point, the run goes on exactly as it would have. A request to stop is answered at
    the next one. If an evaluation or a long rollout comes first, a snapshot of the last one is held
    ready, and the run stops at once.

    Building it restores the run from its last checkpoint, if it has one.

    Args:
        user_callbacks: By name. Those with a `state_dict` are saved too.

    Attributes:
        saved_steps: Those of `last/`.
        log_sizes: Those of the run's logs when `last/` was saved.
    """

    def __init__(
        self,
        run: Run,
        evaluation: EvalMetricCallback,
        eval_log: EvalLogCallback,
        user_callbacks: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self._run, self._evaluation, self._eval_log = run, evaluation, eval_log
        self._users, self._stop = user_callbacks, run.setup.stop
        self._folder, self._rules = run.setup.folder, run.setup.settings.checkpoint
        self._has_rollouts = run.agent.env is not None
        self._held: Snapshot | None = None
        self._restored: dict[str, Any] | None = None  # until the first safe point
        self._is_step_stored = True
        self.saved_steps, self._saved_at = 0, time.perf_counter()
        self.log_sizes: dict[str, int] = {}
        if run.setup.last is not None:
            self._restore(run.setup.last)

    def around(self, *others: BaseCallback) -> list[BaseCallback]:
        """Return all the callbacks in an order in which a resumed run repeats no call to any."""
        return [self, *others] if self._has_rollouts else [*others, self]

    def save(self) -> None:
        """Save the state at the end of training."""
        self.logger.dump(self.model.num_timesteps)
        self._keep_policy_if_due()  # again, now with the last update
        self._save(self._capture())

    def save_held(self) -> None:
        """Save the last safe point's state, after a stop on the way to the next."""
        if self._held is not None:
            self._eval_log.latest = self._held[0][RESUME]["run"]["evaluation"]
            self._save(self._held)

    def _init_callback(self) -> None:
        self._saved_at, self._stop.is_safe = time.perf_counter(), True  # nothing to lose yet
        for name, (value, excluded) in (
            self._restored["run"]["unlogged"].items() if self._restored else ()
        ):
            self.logger.record(name, value, excluded)

    def _on_training_start(self) -> None:
        if not self._has_rollouts:
            self._at_safe_point()

    def _on_rollout_start(self) -> None:
        self._at_safe_point()

    def _on_step(self) -> bool:
        self._keep_policy_if_due()
        if self._has_rollouts:
            self._is_step_stored = False
            self._stop.raise_if_safe()
        elif self.num_timesteps < self.model._total_timesteps and not self._evaluation.solved:
            self._at_safe_point()
        else:
            self._hold(None)
        return True

    def _on_rollout_end(self) -> None:
        self._is_step_stored = True
        self._hold(None)  # it shares the weights, which change next

    def _on_training_end(self) -> None:
        self._hold(None)
        check_losses(self.model)
        if not self._is_step_stored:
            store_dropped_step(self.model, self.locals)

    def _at_safe_point(self) -> None:
        self._finish_restoring()
        check_losses(self.model)
        rules, step = self._rules, self.model.num_timesteps
        is_late = rules.every > 0 and 0 < rules.seconds <= time.perf_counter() - self._saved_at
        if is_late or crosses(self.saved_steps, step, rules.every):
            self._save(self._capture())
        snapshot = self._capture() if self._stop.signal or self._may_be_delayed() else None
        self._hold(snapshot if self._has_rollouts else deepcopy(snapshot))
        self._stop.raise_if_safe()

    def _may_be_delayed(self) -> bool:
        """Say whether an evaluation or a long rollout may come before the next safe point."""
        model, steps = self.model, 1
        if isinstance(model, OffPolicyAlgorithm):
            steps = model.train_freq.frequency * model.n_envs  # type: ignore[union-attr]
        elif self._has_rollouts:
            return True
        return any(self._evaluation.due_between(model.num_timesteps, model.num_timesteps + steps))

    def _hold(self, snapshot: Snapshot | None) -> None:
        self._held, self._stop.is_safe = snapshot, snapshot is not None

    def _keep_policy_if_due(self) -> None:
        step = self.model.num_timesteps
        if crosses(step - self.model.n_envs, step, self._rules.keep_every):
            check_weights(self.model)
            path = self._folder.last.with_name(f"step_{step}")
            save_checkpoint(path, self._run.policy_files(), _facts(self._run, self._evaluation))

    def _save(self, snapshot: Snapshot) -> None:
        self._hold(None)
        check_weights(self.model)
        save_checkpoint(self._folder.last, *snapshot)
        self._folder.saved_marker.touch()
        self.saved_steps, self._saved_at = snapshot[1]["step"], time.perf_counter()

    def _capture(self) -> Snapshot:
        logger, run = self.logger, self._run
        state = {name: part.state_dict() for name, part in run.stateful.items()}
        state["callbacks"] = {
            name: (
                each.n_calls,
                capture(each.state_dict()) if hasattr(each, "state_dict") else None,
            )
            for name, each in self._users.items()
        }
        state["run"] = {
            "evaluation": self._eval_log.latest,
            "evaluator": run.evaluator.state_dict(),
            "solved": self._evaluation.solved,
            "logs": self._folder.log_sizes(),
            "unlogged": {
                k: (x, logger.name_to_excluded[k]) for k, x in logger.name_to_value.items()
            },
        }
        return {**run.policy_files(), RESUME: state}, _facts(run, self._evaluation)

    def _restore(self, last: Checkpoint) -> None:
        run, evaluation = self._run, self._evaluation
        state = read_state(last, run.agent)
        run.agent.policy.load_state_dict(last.read("weights.pt"))
        for name, part in run.stateful.items():
            part.load_state_dict(state[name])
        self._restored, own = {name: state[name] for name in ("run", "callbacks")}, state["run"]
        run.evaluator.load_state_dict(own["evaluator"])
        self._eval_log.latest, self.log_sizes = own["evaluation"], own["logs"]
        self.saved_steps = last.manifest["step"]
        evaluation.last_step = own["evaluation"].get("step", -1)
        evaluation.solved = own["solved"] and not run.setup.changed & {"steps", "eval.stop_at"}
        evaluation.earlier_seconds = last.manifest["train_seconds"]
        if (best := open_best(self._folder)) is not None:  # it may be newer than last/
            _, success, score = best.manifest["rank"]
            evaluation.best_rank, evaluation.best_mean_reward = (False, success, score), score

    def _finish_restoring(self) -> None:
        """Restore what `learn` and a callback's `_on_training_start` may have reset."""
        restored, self._restored = self._restored, None
        if restored is None:
            return
        agent_state = self._run.stateful["agent"]
        assert isinstance(agent_state, AgentState)
        agent_state.restore_randomness()
        for name in self._users.keys() & restored["callbacks"].keys():
            callback = self._users[name]
            callback.n_calls, state = restored["callbacks"][name]
            if state is not None:
                fresh = deepcopy(callback.state_dict())  # which has the types to fill
                callback.load_state_dict(restore(fresh, state, f"callbacks.{name}"))


class BestCheckpointCallback(BaseCallback):
    """Saves `best/`, as `EvalMetricCallback`'s `callback_on_new_best`."""

    parent: EvalMetricCallback

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def _on_step(self) -> bool:
        run, result, folder = self._run, self.parent.result, self._run.setup.folder
        check_weights(self.model)
        facts = _facts(run, self.parent) | {"scores": result.record(), "rank": result.rank}
        save_checkpoint(folder.best, run.policy_files(), facts)
        if isinstance(run.evaluator, HeldOutEvaluator):
            run.evaluator.plot(run.policy(), folder.predictions)
        return True


def open_best(folder: RunFolder) -> Checkpoint | None:
    """Return `best/`, if it is whole. If not, the next evaluation replaces it."""
    try:
        return None if locate(folder.best) is None else Checkpoint.open(folder.best)
    except InputError as error:
        log.warning("%s It is passed over.", error)
        return None


def _facts(run: Run, evaluation: EvalMetricCallback) -> dict[str, Any]:
    return {**run.progress(evaluation.train_seconds), "scheduled": run.scheduled()}

"""Decides when a resumable checkpoint is taken."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from fastwam.runs.signals import Interrupted, StopRequest


class Saver(BaseCallback):
    """Saves every so many steps, and as soon as a stop is requested.

    SB3 can only go on from the start of a rollout, so that is where state is captured. Before a
    rollout that will take long, the state is captured and held. A stop then saves what is held,
    and the resumed run repeats the rollout's first part.

    Args:
        every: Agent steps between saves, or 0 for none.
        capture: Returns the state.
        save: Writes what `capture` returned.
        evaluates_within: Says whether an evaluation falls in the next so many steps.
        stop: The request to watch.
    """

    def __init__(
        self,
        every: int,
        capture: Callable[[], Any],
        save: Callable[[Any], None],
        evaluates_within: Callable[[int], bool],
        stop: StopRequest,
    ) -> None:
        super().__init__()
        self._every, self._capture, self._save = every, capture, save
        self._evaluates_within = evaluates_within
        self._stop = stop
        self._held: Any = None
        self._saved_at = 0

    def _on_training_start(self) -> None:
        self._saved_at = self.model.num_timesteps

    def _on_rollout_start(self) -> None:
        step, stopping = self.model.num_timesteps, self._stop.signal is not None
        due = self._every > 0 and step // self._every > self._saved_at // self._every
        if due or stopping or self._rollout_is_long():
            self._held = self._capture()
        if due and not stopping:
            self._save(self._held)
            self._saved_at = step
        self.stop_if_asked()

    def _on_step(self) -> bool:
        self.stop_if_asked()
        return True

    def _on_rollout_end(self) -> None:
        self._held = None  # the update is about to change what it shares with the agent

    def stop_if_asked(self) -> None:
        """Save and end the process if that is both requested and possible now."""
        if self._stop.signal is not None and self._held is not None:
            self._save(self._held)
            raise Interrupted(self._stop.signal)

    def _rollout_is_long(self) -> bool:
        if isinstance(self.model, OnPolicyAlgorithm):
            return True
        steps = getattr(self.model, "train_freq", None)
        return self._evaluates_within((steps.frequency if steps else 1) * self.model.n_envs)

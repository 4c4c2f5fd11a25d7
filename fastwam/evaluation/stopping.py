"""A sequential test of whether a policy solves its tasks, however often it is tried.

Each try plays episodes that no earlier one has used. It is Wald's test of a success rate of
`stop_at` against a lower one, `floor`, and try k is given the share 1 / (k (k + 1)) of the error.
Over a whole run, the chance of ever passing a policy that is below `floor` is then at most 5%.

A try that fails takes long, and makes later ones harder. So a policy is screened first, by episodes
that count as no evidence: the starts at which it last failed, and then a few fresh ones.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fastwam.evaluation.runner import Rollout

_ERROR = 0.05
_SCREENING = 3  # fresh episodes that must succeed before a try
_MOST_FAILED = 3  # starts that are kept for screening
_PATIENCE = 4  # times that one such start can put off a try, as even a good policy fails somewhere
_MOST_EPISODES = 6  # times `episodes`, after which a try is given up
_REST = 2  # training steps before the next try, for each step that a failed one played
_MOST_REST = 0.25  # of the training steps so far


class Task(Protocol):
    def __call__(self, seed: int, alone: bool) -> Sequence[Rollout]:
        """Play the episode of that seed and, unless `alone`, any number of those that follow."""


class _FailedStart(NamedTuple):
    task: int
    seed: int
    patience: int


class SuccessTest:
    """Tests each task's final-step success.

    Args:
        episodes: The successes in a row with which the first try passes. They decide `floor`.
        first_seed: Of the episodes, which take the seeds from there up.
    """

    def __init__(self, stop_at: float, episodes: int, first_seed: int) -> None:
        wanted = min(max(stop_at, 0.01), 0.99)
        self.floor = wanted * (_ERROR / 2) ** (1 / episodes)
        self._evidence = {
            True: math.log(wanted / self.floor),
            False: math.log((1 - wanted) / (1 - self.floor)),
        }
        self._most_episodes, self._seed = _MOST_EPISODES * episodes, first_seed
        self._tries = self._rests_until = self._played_steps = 0
        self._failed: list[_FailedStart] = []

    def passes(self, tasks: Sequence[Task], step: int) -> bool:
        """Screen the policy that plays `tasks` and, if it gets through, make a try."""
        if step < self._rests_until:
            return False
        self._played_steps = 0
        if (
            self._passes_failed_seeds(tasks)
            and self._passes_screening(tasks)
            and self._passes_try(tasks)
        ):
            return True
        self._rests_until = step + min(_REST * self._played_steps, int(_MOST_REST * step))
        return False

    def stop_waiting(self) -> None:
        """Let the next call go straight to fresh episodes, as no more training will come."""
        self._rests_until, self._failed = 0, []

    def _passes_failed_seeds(self, tasks: Sequence[Task]) -> bool:
        while self._failed:
            task, seed, patience = self._failed.pop()
            (rollout,) = tasks[task](seed, alone=True)
            self._played_steps += rollout.length
            if not rollout.success_final:
                self._failed += [_FailedStart(task, seed, patience - 1)] if patience > 1 else []
                return False
        return True

    def _passes_screening(self, tasks: Sequence[Task]) -> bool:
        return all(
            self._play_fresh(tasks, n % len(tasks), alone=True)[0] for n in range(_SCREENING)
        )

    def _passes_try(self, tasks: Sequence[Task]) -> bool:
        """Play the least proven task, until all are proven or the evidence turns against one."""
        self._tries += 1
        needed = math.log(self._tries * (self._tries + 1) / _ERROR) - 1e-9
        evidence, counts = [0.0] * len(tasks), [0] * len(tasks)  # log-likelihood ratios; episodes
        while (least := min(evidence)) < needed:
            task = evidence.index(least)
            if least < -math.log(len(tasks)) or counts[task] >= self._most_episodes:
                return False
            for success in self._play_fresh(tasks, task, alone=False):
                evidence[task] += self._evidence[success]
                counts[task] += 1
        return True

    def _play_fresh(self, tasks: Sequence[Task], task: int, alone: bool) -> list[bool]:
        rollouts = tasks[task](self._seed, alone)
        self._seed += len(rollouts)
        self._played_steps += sum(rollout.length for rollout in rollouts)
        failed = [_FailedStart(task, x.seed, _PATIENCE) for x in rollouts if not x.success_final]
        self._failed = [*self._failed, *failed][-_MOST_FAILED:]
        return [bool(rollout.success_final) for rollout in rollouts]

    def state_dict(self) -> dict[str, Any]:
        return {
            "tries": self._tries,
            "seed": self._seed,
            "rests_until": self._rests_until,
            "failed": [list(start) for start in self._failed],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._tries, self._seed = state["tries"], state["seed"]
        self._rests_until = state["rests_until"]
        self._failed = [_FailedStart(*start) for start in state["failed"]]

"""A sequential test of whether a policy solves its tasks, however often it is tried.

Each try plays episodes that no earlier one has used. It is Wald's test of a success rate of
`stop_at` against a lower one, `floor`, and try k is given the share 1 / (k (k + 1)) of the error.
Over a whole run, the chance of ever passing a policy that is below `floor` is then at most 5%.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastwam.evaluation.runner import Rollout

_ERROR = 0.05
_SCREENING = 3  # episodes that must succeed before a try counts, and that are no evidence
_MOST_EPISODES = 6  # times `episodes`, after which a try is given up
_REST = 2  # training steps before the next try, for each step that a failed one played


class SuccessTest:
    """Tests each task's final-step success.

    Args:
        episodes: The successes in a row with which the first try passes. They decide `floor`.
        first_seed: Of the episodes, which take the seeds from there up.

    Attributes:
        rests_until: The training step before which no try is made.
    """

    def __init__(self, stop_at: float, episodes: int, first_seed: int) -> None:
        wanted = min(max(stop_at, 0.01), 0.99)
        self.floor = wanted * (_ERROR / 2) ** (1 / episodes)
        self._evidence = {
            True: math.log(wanted / self.floor),
            False: math.log((1 - wanted) / (1 - self.floor)),
        }
        self._most_episodes, self._seed = _MOST_EPISODES * episodes, first_seed
        self._tries = self.rests_until = 0

    def passes(self, tasks: Sequence[Callable[[int], Sequence[Rollout]]], step: int) -> bool:
        """Make a try. Each of `tasks` plays one or more episodes, with seeds from the given one."""
        if step < self.rests_until:
            return False
        played: list[Rollout] = []

        def outcomes(task: int) -> list[bool]:
            played.extend(rollouts := tasks[task](self._seed))
            self._seed += len(rollouts)
            return [bool(rollout.success_final) for rollout in rollouts]

        is_worthwhile = all(outcomes(n % len(tasks))[0] for n in range(_SCREENING))
        if is_worthwhile and self._weigh(outcomes, len(tasks)):
            return True
        self.rests_until = step + _REST * sum(rollout.length for rollout in played)
        return False

    def _weigh(self, outcomes: Callable[[int], list[bool]], tasks: int) -> bool:
        """Play the least proven task, until all are proven or the evidence turns against one."""
        self._tries += 1
        needed = math.log(self._tries * (self._tries + 1) / _ERROR) - 1e-9
        evidence, counts = [0.0] * tasks, [0] * tasks  # log-likelihood ratios, and episodes
        while (least := min(evidence)) < needed:
            task = evidence.index(least)
            if least < -math.log(tasks) or counts[task] >= self._most_episodes:
                return False
            for success in outcomes(task):
                evidence[task] += self._evidence[success]
                counts[task] += 1
        return True

    def state_dict(self) -> dict[str, int]:
        return {"tries": self._tries, "seed": self._seed, "rests_until": self.rests_until}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "tries" in state:  # formats 1 and 2 had another rule
            self._tries, self._seed = state["tries"], state["seed"]
            self.rests_until = state["rests_until"]

"""Spends training where the policy still fails."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastwam.envs.types import Info
from fastwam.errors import require_count, require_number

_MOST_FAILED = 20  # starts that wait to be played again
_UNLOGGED_SUCCESS = "unlogged_success"


def final_success(info: Mapping[str, Any]) -> Any:
    """Return the flag of a training episode's last step, whether or not the episode is logged."""
    return info.get("is_success", info.get(_UNLOGGED_SUCCESS))


@dataclass
class CurriculumSettings:
    """`conf/train.yaml` explains these."""

    cut_after: int = 0
    retry_share: float = 0.0
    whole_every: int = 4
    settle_after: int = 0

    def __post_init__(self) -> None:
        require_count("curriculum.cut_after", self.cut_after, least=0)
        require_count("curriculum.settle_after", self.settle_after, least=0)
        require_count("curriculum.whole_every", self.whole_every)
        require_number("curriculum.retry_share", self.retry_share, 0.0, 1.0)


class Curriculum:
    """Cuts an episode short once it has succeeded for a while, and plays failed starts again.

    It does nothing until the env has shown a success. From then on, one episode in `whole_every`
    has a fresh start and runs to its end. Those teach the policy to stay at the goal, and only they
    are logged, so that returns stay comparable.
    """

    def __init__(self, settings: CurriculumSettings) -> None:
        self._settings, self._has_succeeded = settings, False
        self._failed: deque[int] = deque(maxlen=_MOST_FAILED)
        self._seed, self._streak, self._is_whole = 0, 0, True

    def begin(self, episode: int, fresh_seed: int) -> int:
        """Return the seed to reset with."""
        settings = self._settings
        is_on = self._has_succeeded and (settings.cut_after or settings.retry_share)
        self._is_whole, self._streak = not is_on or episode % settings.whole_every == 0, 0
        may_retry = self._failed and not self._is_whole
        retries = may_retry and np.random.default_rng(fresh_seed).random() < settings.retry_share
        self._seed = self._failed.pop() if retries else fresh_seed
        return self._seed

    def step(self, ends: bool, info: Info) -> tuple[bool, Info]:
        """Return whether to cut the episode after this step, and the `info` to pass on."""
        self._streak = self._streak + 1 if info.get("is_success") else 0
        self._has_succeeded |= self._streak > 0
        if ends and self._has_succeeded and not self._streak:
            self._failed.append(self._seed)
        if self._is_whole:
            return False, info
        cuts = not ends and 0 < self._settings.cut_after <= self._streak
        info = {key: value for key, value in info.items() if key != "episode"}
        if cuts or ends:  # SB3 would count it in rollout/success_rate
            info[_UNLOGGED_SUCCESS] = info.pop("is_success", None)
        return cuts, info

    def state_dict(self) -> dict[str, Any]:
        """Return the state between two episodes."""
        return {"has_succeeded": self._has_succeeded, "failed": list(self._failed)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._has_succeeded = state["has_succeeded"]
        self._failed = deque(state["failed"], _MOST_FAILED)

"""Blind trials of two policies: their order, their record, and the test that ends them."""

import json
import math
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastwam.errors import InputError
from fastwam.policies.description import describe_policy
from fastwam.serving.service import Service

_WIN_SHARES = (0.75, 0.85)  # of the pairs that differ, which the better policy is bet to win


def winner(pairs: Sequence[tuple[bool, bool]], error: float) -> int | None:
    """Return the policy that the pairs of outcomes have shown to be better, if either.

    Between equal policies, a pair in which only one succeeds is a coin toss. The mean of some bets
    on that coin is then a martingale, which ever reaches 1 / `error` with a chance of at most
    `error` (Ville's inequality). So the test may be asked after every pair.
    """
    wins = [sum(pair[side] > pair[1 - side] for pair in pairs) for side in (0, 1)]
    shares = [*_WIN_SHARES, *(1 - share for share in _WIN_SHARES)]
    logs = [wins[0] * math.log(2 * share) + wins[1] * math.log(2 - 2 * share) for share in shares]
    evidence = sum(math.exp(min(x, 100)) for x in logs) / len(logs)
    return int(wins[1] > wins[0]) if evidence >= 1 / error else None


@dataclass
class Trials:
    """The answers so far, which `path` keeps. Each pair of trials has both policies."""

    path: Path
    seed: int
    outcomes: list[bool]

    @classmethod
    def open(cls, path: Path, seed: int) -> "Trials":
        try:
            lines = path.read_text("utf-8").splitlines() if path.exists() else []
            return cls(path, seed, [json.loads(line)["success"] is True for line in lines if line])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error!r}. Each line is one answer.") from error

    def policy_of(self, trial: int) -> int:
        return (trial + (random.Random(f"{self.seed} {trial // 2}").random() < 0.5)) % 2

    def add(self, success: bool, requests: int) -> None:
        trial = len(self.outcomes)
        record = {"trial": trial + 1, "policy": self.policy_of(trial), "success": success}
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(record | {"requests": requests}), file=file, flush=True)
            os.fsync(file.fileno())
        self.outcomes.append(success)

    @property
    def pairs(self) -> list[tuple[bool, bool]]:
        """The first policy's outcome and the second's, in each whole pair."""
        played = zip(self.outcomes[::2], self.outcomes[1::2], strict=False)
        return [(b, a) if self.policy_of(2 * n) else (a, b) for n, (a, b) in enumerate(played)]


class TrialService:
    """Answers as the policy of the trial that is under way.

    Attributes:
        current: That policy's service.
    """

    def __init__(self, first: Service) -> None:
        self.current = first

    @property
    def greeting(self) -> bytes:
        return self.current.greeting

    def session(self) -> Callable[[str | bytes], bytes]:
        """A client may stay connected between trials, if both policies take and give the same."""
        greeted = service = self.current
        respond = service.session()

        def answer(message: str | bytes) -> bytes:
            nonlocal service, respond
            if (current := self.current) is not service:
                if _interface(current) != _interface(greeted):
                    raise InputError("A new trial has begun. Connect again.")
                service, respond = current, current.session()
            return respond(message)

        return answer


def _interface(service: Service) -> object:
    spec = describe_policy(service.policy.spec)
    inputs = {k: (x["shape"], x.get("names")) for k, x in spec["inputs"].items()}
    return inputs, *(spec[key] for key in ("action", "horizon", "execute", "rate"))

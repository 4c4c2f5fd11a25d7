"""What `build_reinforcement` and `build_imitation` give the `train` command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from fastwam.data.stats import Stats
from fastwam.evaluation.evaluator import Evaluator
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.policies.policy import Policy
from fastwam.policies.stored import policy_files
from fastwam.training.setup import Setup


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> object: ...


@dataclass(frozen=True)
class Run:
    """An agent that is ready to learn, and what goes with it.

    Attributes:
        policy: Returns the policy as it is now.
        stateful: What a checkpoint holds beside the policy, by name, in the order of restoring.
        callbacks: Those that are a part of the method, such as its schedules.
        scheduled: Returns the values of the wrappers' scheduled settings.
        keeps_best: Whether evaluation may pick `best/`.
        files: Further files for each checkpoint, by name.
    """

    setup: Setup
    agent: BaseAlgorithm
    evaluator: Evaluator | HeldOutEvaluator
    policy: Callable[[], Policy]
    stats: Stats | None
    stateful: Mapping[str, Stateful]
    callbacks: Sequence[BaseCallback] = ()
    sim_steps: Callable[[], int] = int
    scheduled: Callable[[], dict[str, float]] = dict
    keeps_best: bool = True
    files: Mapping[str, Any] = field(default_factory=dict)

    def policy_files(self) -> dict[str, Any]:
        """Return the files of a checkpoint that acts but does not resume."""
        own = policy_files(self.policy(), self.stats)
        return {"config.yaml": self.setup.config, **own, **self.files}

    def progress(self, train_seconds: float) -> dict[str, Any]:
        steps = {"step": self.agent.num_timesteps, "sim_steps": self.sim_steps()}
        return {**steps, "train_seconds": round(train_seconds, 3)}

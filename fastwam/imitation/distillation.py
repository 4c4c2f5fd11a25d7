"""Teaches a camera policy in the simulator, from a policy that sees the state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastwam.data.steps import Steps
from fastwam.data.tasks import task_indices
from fastwam.errors import require_count, require_number
from fastwam.imitation.dagger import LabelledEpisode, TaughtTask
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.policies.preprocessor import Samples
from fastwam.runs.machine import require_memory
from fastwam.runs.seeds import Stream, derive_seed

_LEAST_SPREAD = 0.05  # of the widest value of the teacher's state; the narrower are scaled as that


class Distillation(BehaviourCloning):
    """Behaviour cloning on a buffer that DAgger fills. `conf/algo/distill.yaml` has the settings.

    Beside the teacher's action, the student's features learn to predict the teacher's state. That
    makes them find the objects long before the actions alone would.

    Attributes:
        sim_steps: Those that it has gathered.
    """

    def __init__(
        self,
        *args: Any,
        env_steps: float,
        buffer_size: int,
        teacher_phase: float,
        action_noise: float,
        state_weight: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        require_number("env_steps", env_steps, least=0.01)
        require_count("buffer_size", buffer_size)
        require_number("teacher_phase", teacher_phase, 0.0, 1.0)
        require_number("action_noise", action_noise, least=0.0)
        require_number("state_weight", state_weight, least=0.0)
        self.env_steps, self.buffer_size, self.teacher_phase = env_steps, buffer_size, teacher_phase
        self.noise_std, self.state_weight = action_noise, state_weight
        self.sim_steps = self._gathered = self._episodes = 0
        self._buffer: dict[str, Tensor] = {}

    def set_teacher(self, tasks: Sequence[TaughtTask], first: Sequence[LabelledEpisode]) -> None:
        """Choose where `learn` gathers its steps. `first` are episodes that the teacher played."""
        self._tasks, states = tasks, np.concatenate([each.teacher_states for each in first])
        spread = states.std(0)
        self._scaling = states.mean(0), spread.clip(_LEAST_SPREAD * spread.max(initial=0) or 1)
        features = self.learner.feature_size
        self.state_head = nn.Linear(features, max(states.shape[1], 1)).to(self.device)
        self.optimizer.add_param_group({"params": list(self.state_head.parameters())})
        for each in first:
            self._store(each)
        self._lead = self._gathered

    def state_dict(self) -> dict[str, Any]:
        filled = {key: rows[: self._gathered].numpy() for key, rows in self._buffer.items()}
        return {"buffer": filled, "envs": [task.env.journal() for task in self._tasks]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, rows in state["buffer"].items():
            self._buffer[key][: len(rows)] = torch.from_numpy(rows)
        for task, journal in zip(self._tasks, state["envs"], strict=True):
            task.env.go_on_after(journal)

    def _batch_loss(self, size: int, remaining: float) -> Tensor:
        while self._gathered < self._lead + self._n_updates * self.env_steps:
            self._gather(remaining)
        self.learner.train()
        rows = torch.randint(min(self._gathered, self.buffer_size), (size,))
        drawn = {key: values[rows] for key, values in self._buffer.items()}
        states = drawn.pop("teacher_states").to(self.device)
        features = self._features(batch := Samples(**drawn))
        loss = self.learner.head.loss(features, batch.chunks.to(self.device))
        if not states.numel():
            return loss
        return loss + self.state_weight * F.smooth_l1_loss(
            self.state_head(features), states, beta=0.2
        )

    def _gather(self, remaining: float) -> None:
        """The teacher plays every episode at first, and none once `teacher_phase` is over."""
        seed = derive_seed(self.seed or 0, Stream.DAGGER, self._episodes)
        leads = np.random.default_rng(seed).random() * self.teacher_phase > 1 - remaining
        task = self._tasks[self._episodes % len(self._tasks)]
        self._store(task.play(None if leads else self.actor, self.noise_std, seed))

    def _store(self, labelled: LabelledEpisode) -> None:
        preprocessor, (mean, std) = self.preprocessor, self._scaling
        steps, tasks = Steps([labelled.episode]), preprocessor.layout.tasks
        indices = task_indices(steps.episodes, tasks) if tasks else None
        samples = preprocessor.cut(steps, np.arange(len(steps)), indices)
        states = torch.from_numpy((labelled.teacher_states - mean) / std).float()
        columns = {k: x for k, x in vars(samples).items() if x is not None}
        columns["teacher_states"] = states
        if not self._buffer:
            size = self.buffer_size * sum(x[0].nbytes for x in columns.values())
            require_memory(f"The buffer for algo.buffer_size={self.buffer_size}", size)
            self._buffer = {
                k: x.new_empty(self.buffer_size, *x.shape[1:]) for k, x in columns.items()
            }
        rows = (self._gathered + torch.arange(len(steps))) % self.buffer_size
        for key, values in columns.items():
            self._buffer[key][rows] = values
        self._gathered, self._episodes = self._gathered + len(steps), self._episodes + 1
        self.sim_steps += labelled.sim_steps

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_tasks", "_buffer", "_scaling"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, tensors = super()._get_torch_save_params()
        return [*modules, "state_head"], tensors

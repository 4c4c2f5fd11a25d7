"""All that a run needs to know of Stable-Baselines3's own way to train."""

import math
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from greenlet import getcurrent, greenlet
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from fastwam.agents.guard import check_losses, check_weights
from fastwam.agents.state import capture, capture_attributes, restore
from fastwam.runs.seeds import generator_states, set_generator_states

# The rate may change on resuming, and `learn` remakes the noise before that can be restored.
_APART = ("learning_rate", "lr_schedule", "action_noise")


class Sb3Agent:
    """Any SB3 algorithm, as a loop of steps and a part with state.

    SB3 draws from the global generators, so they are this part's own.

    Args:
        model: It has its envs.
        callbacks: Those that change its training, such as schedules.
    """

    def __init__(self, model: BaseAlgorithm, callbacks: Sequence[BaseCallback] = ()) -> None:
        self.model, self.callbacks = model, list(callbacks)
        self._restored: Mapping[str, Any] | None = None
        self._stopping = False

    @property
    def lookahead(self) -> float:
        """The most agent steps before the next save is possible, if they are few."""
        model = self.model
        is_short = isinstance(model, OffPolicyAlgorithm)
        return model.train_freq.frequency * model.n_envs if is_short else math.inf  # type: ignore[attr-defined]

    def train(self, total: int) -> Generator[bool, None, None]:
        """Train up to `total` steps. Yield False after each, and True wherever state can be saved.

        `learn` keeps control from start to end, and a user's algorithm may have its own. So it runs
        as a coroutine, which a callback suspends. State that is saved at a True stays good until
        the next: a rollout only adds rows to the buffer, and repeating it adds the same again.
        """
        model, pause = self.model, _Pause(self)
        steps = total - model.num_timesteps
        learning = greenlet(
            lambda: model.learn(steps, [pause, *self.callbacks], reset_num_timesteps=False)
        )
        try:
            can_save = learning.switch()
            while not learning.dead:
                yield can_save
                can_save = learning.switch()
        except ValueError:
            check_weights(model)  # PyTorch's distributions refuse a NaN before we see the loss
            raise
        finally:
            if not learning.dead:
                learning.throw()
        check_losses(model)
        if self._stopping:
            self._complete_step(pause.locals)

    def skip_random_start(self) -> None:
        """Have an off-policy agent fill its buffer with its own actions, and not random ones."""
        if isinstance(model := self.model, OffPolicyAlgorithm):
            sample = model._sample_action
            model._sample_action = lambda _, *rest: sample(0, *rest)  # type: ignore[method-assign]

    def stop(self) -> None:
        """End `train` after this step."""
        self._stopping = True

    def state_dict(self) -> dict[str, Any]:
        """Return all but the policy's weights. The optimisers and the buffer's rows are shared."""
        model = self.model
        modules, tensors = model._get_torch_save_params()
        owned = [name.partition(".")[0] for name in modules + tensors]
        buffer = _stored_steps(model)
        return {
            "model": capture_attributes(model, [*model._excluded_save_params(), *owned, *_APART]),
            "own": model.state_dict() if hasattr(model, "state_dict") else None,
            "optimizers": {k: v for k, v in model.get_parameters().items() if k != "policy"},
            "tensors": {name: capture(recursive_getattr(model, name)) for name in tensors},
            "buffer": capture(buffer),
            "noise": capture(model.action_noise),
            "generators": generator_states(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        model = self.model
        restore(model, state["model"], type(model).__name__)
        if state["own"] is not None:
            model.load_state_dict(state["own"])  # type: ignore[attr-defined]
        model.set_parameters(state["optimizers"], exact_match=False)
        for name, tensor in state["tensors"].items():
            restore(recursive_getattr(model, name), tensor, name)
        restore(_stored_steps(model), state["buffer"], "The replay buffer")
        self._restored = {key: state[key] for key in ("noise", "generators")}

    def restore_randomness(self) -> None:
        """Restore what `learn` resets as it sets itself up."""
        if self._restored is not None:
            restore(self.model.action_noise, self._restored["noise"], "The action noise")
            set_generator_states(self._restored["generators"])

    def _complete_step(self, step: Mapping[str, Any]) -> None:
        """Take in the step that SB3 drops when a callback stops it, so that the run can go on."""
        if isinstance(model := self.model, OffPolicyAlgorithm):
            names = ("replay_buffer", "buffer_actions", "new_obs", "rewards", "dones", "infos")
            model._store_transition(*(step[name] for name in names))
        else:
            model._last_obs, model._last_episode_starts = step["new_obs"], step["dones"]


class _Pause(BaseCallback):
    """Hands control to the loop in `Sb3Agent.train`."""

    def __init__(self, agent: Sb3Agent) -> None:
        super().__init__()
        self._agent, self._loop = agent, getcurrent()

    def _on_training_start(self) -> None:
        self._agent.restore_randomness()

    def _on_rollout_start(self) -> None:
        check_losses(self.model)
        self._loop.switch(True)

    def _on_step(self) -> bool:
        self._loop.switch(False)
        return not self._agent._stopping


def _stored_steps(model: BaseAlgorithm) -> Any:
    buffer = getattr(model, "replay_buffer", None)
    return getattr(buffer, "storage", buffer)  # a relabelling buffer stands in front of it

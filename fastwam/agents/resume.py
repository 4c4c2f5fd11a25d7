"""All that resuming needs of any SB3 algorithm, beside its policy's weights."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from fastwam.agents.batches import storage_of
from fastwam.agents.state import capture, capture_attributes, restore
from fastwam.runs.seeds import generator_states, set_generator_states

# These settings may change on resuming, and `learn` remakes the noise before it can be restored.
_APART = ("learning_rate", "lr_schedule", "exploration_settings", "action_noise")


class AgentState:
    """SB3 draws from the global generators, so they are a part of this state."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._model = model
        self._randomness: Mapping[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        """The optimisers' tensors and the buffer's rows are not copied."""
        model = self._model
        modules, tensors = model._get_torch_save_params()
        owned = [name.partition(".")[0] for name in modules + tensors]
        return {
            "model": capture_attributes(model, [*model._excluded_save_params(), *owned, *_APART]),
            "own": model.state_dict() if hasattr(model, "state_dict") else None,
            "optimizers": {k: v for k, v in model.get_parameters().items() if k != "policy"},
            "tensors": {name: capture(recursive_getattr(model, name)) for name in tensors},
            "buffer": capture(storage_of(getattr(model, "replay_buffer", None))),
            "noise": capture(model.action_noise),
            "generators": generator_states(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        model = self._model
        restore(model, state["model"], type(model).__name__)
        if state["own"] is not None:
            model.load_state_dict(state["own"])  # type: ignore[attr-defined]
        model.set_parameters(state["optimizers"], exact_match=False)
        for name, tensor in state["tensors"].items():
            restore(recursive_getattr(model, name), tensor, name)
        buffer = storage_of(getattr(model, "replay_buffer", None))
        restore(buffer, state["buffer"], "The replay buffer")
        self._randomness = {key: state[key] for key in ("noise", "generators")}

    def restore_randomness(self) -> None:
        """Restore what `learn` resets as it sets itself up."""
        if self._randomness is not None:
            restore(self._model.action_noise, self._randomness["noise"], "The action noise")
            set_generator_states(self._randomness["generators"])


def store_dropped_step(model: BaseAlgorithm, step: Mapping[str, Any]) -> None:
    """Take in the step that SB3 drops when a callback stops it, so that the run can go on."""
    if isinstance(model, OffPolicyAlgorithm):
        names = ("replay_buffer", "buffer_actions", "new_obs", "rewards", "dones", "infos")
        model._store_transition(*(step[name] for name in names))
    else:
        model._last_obs, model._last_episode_starts = step["new_obs"], step["dones"]

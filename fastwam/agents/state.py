"""Everything that an SB3 agent needs in order to go on exactly, between two rollouts."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from fastwam.agents.noise import noise_processes
from fastwam.runs.seeds import generator_states, set_generator_states

# Each algorithm has some of these.
_ATTRIBUTES = (
    "num_timesteps",
    "_n_updates",
    "_updates_due",
    "_episode_num",
    "_episode_steps",
    "_current_progress_remaining",
    "_last_obs",
    "_last_original_obs",
    "_last_episode_starts",
    "_n_calls",
    "exploration_rate",
)
_EPISODE_WINDOWS = ("ep_info_buffer", "ep_success_buffer")


def capture_agent(model: BaseAlgorithm) -> dict[str, Any]:
    """Return the agent's state, apart from the policy's weights.

    The optimisers and the replay buffer are shared, not copied. The state stays good until the next
    update all the same: a rollout only adds rows, and repeating it adds the same rows again.
    """
    _, tensor_names = model._get_torch_save_params()
    buffer = _stored_steps(model)
    return {
        "attributes": {name: getattr(model, name) for name in _ATTRIBUTES if hasattr(model, name)},
        "windows": {name: list(getattr(model, name) or ()) for name in _EPISODE_WINDOWS},
        "optimizers": {k: v for k, v in model.get_parameters().items() if k != "policy"},
        "tensors": {name: recursive_getattr(model, name).detach().clone() for name in tensor_names},
        "own": model.state_dict() if hasattr(model, "state_dict") else None,
        "buffer": None if buffer is None else _capture_buffer(buffer),
        "noise": [getattr(process, "noise_prev", None) for process in _noises(model)],
        "generators": generator_states(),
        "action_generator": model.action_space.np_random.bit_generator.state,
    }


def restore_agent(model: BaseAlgorithm, state: Mapping[str, Any]) -> None:
    """Restore all that `learn` does not reset. `restore_randomness` does the rest."""
    for name, value in state["attributes"].items():
        setattr(model, name, value)
    for name, entries in state["windows"].items():
        setattr(model, name, deque(entries, maxlen=model._stats_window_size))
    model.set_parameters(state["optimizers"], exact_match=False)
    for name, tensor in state["tensors"].items():
        recursive_getattr(model, name).data.copy_(tensor)
    if state.get("own") is not None:
        model.load_state_dict(state["own"])  # type: ignore[attr-defined]
    if state["buffer"] is not None:
        _restore_buffer(_stored_steps(model), state["buffer"])


def restore_randomness(model: BaseAlgorithm, state: Mapping[str, Any]) -> None:
    """Restore the noise and the generators, once `learn` has set itself up."""
    for process, previous in zip(_noises(model), state["noise"], strict=True):
        process.noise_prev = previous
    set_generator_states(state["generators"])
    model.action_space.np_random.bit_generator.state = state["action_generator"]


def buffer_arrays(buffer: BaseBuffer) -> dict[str, np.ndarray]:
    """Return a buffer's storage by name. Dict observations have an array per key."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in vars(buffer).items():
        parts = value.items() if isinstance(value, dict) else [("", value)]
        arrays |= {f"{name}/{key}": part for key, part in parts if isinstance(part, np.ndarray)}
    return arrays


def _stored_steps(model: BaseAlgorithm) -> Any:
    buffer = getattr(model, "replay_buffer", None)
    return getattr(buffer, "storage", buffer)  # a relabelling buffer stands in front of it


def _capture_buffer(buffer: BaseBuffer) -> dict[str, Any]:
    rows = {name: array[: buffer.size()] for name, array in buffer_arrays(buffer).items()}
    return {"pos": buffer.pos, "full": buffer.full, "rows": rows}


def _restore_buffer(buffer: BaseBuffer, state: Mapping[str, Any]) -> None:
    buffer.pos, buffer.full = state["pos"], state["full"]
    for name, array in buffer_arrays(buffer).items():
        array[: buffer.size()] = state["rows"][name]


def _noises(model: BaseAlgorithm) -> list[Any]:
    return noise_processes(model.action_noise)


def complete_step(model: BaseAlgorithm, step: Mapping[str, Any]) -> None:
    """Take in the step that SB3 drops when a callback stops it, so that the run can be extended.

    `step` is the callback's `locals`.
    """
    if isinstance(model, OffPolicyAlgorithm):
        names = ("replay_buffer", "buffer_actions", "new_obs", "rewards", "dones", "infos")
        model._store_transition(*(step[name] for name in names))
    else:
        model._last_obs, model._last_episode_starts = step["new_obs"], step["dones"]

"""EnvPool's tasks, which step many envs in C++."""

import ctypes
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch.utils._pytree import tree_map

from fastwam.envs.types import Info
from fastwam.errors import InputError, suggest
from fastwam.runs.machine import usable_cores


class EnvPoolEnv(VectorEnv[Any, Any, Any]):
    """`envpool.make_gymnasium(id, **kwargs)`, whose caller resets each env that has ended.

    Args:
        seed: EnvPool is seeded when it is made, and never by `reset`.
        resolution: (width, height) of `render`.
    """

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.DISABLED}
    render_mode = "rgb_array"

    def __init__(
        self,
        id: str,
        kwargs: Mapping[str, Any] | None = None,
        resolution: Sequence[int] = (480, 480),
        num_envs: int = 1,
        seed: int = 0,
    ) -> None:
        try:
            import envpool
        except ImportError as error:
            hint = "`pip install 'fastwam[envpool]'`"
            raise InputError(f"env=envpool needs {hint}: {error}") from error
        if id not in (known := envpool.list_all_envs()):
            raise InputError(f"env.id={id} is not one of EnvPool's tasks. {suggest(id, known)}")
        width, height = resolution
        settings = {"num_threads": min(usable_cores(), num_envs), **(kwargs or {})}
        settings |= {"render_mode": "rgb_array", "render_width": width, "render_height": height}
        self._pool = pool = envpool.make_gymnasium(id, num_envs=num_envs, seed=seed, **settings)
        if pool.is_async:
            raise InputError("env.kwargs.batch_size would step only some of the envs. Remove it.")
        self.num_envs, self.max_episode_steps = num_envs, pool.config["max_episode_steps"]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of float32 bounds
            self.single_observation_space = pool.single_observation_space
            self.single_action_space = pool.single_action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if not options:
            self._obs, info = self._pool.reset()
            return self._obs, info
        first, info = self._pool.reset(options=options)  # only the rows of the `reset_mask`

        def merged(rows: np.ndarray, new: np.ndarray) -> np.ndarray:
            rows = rows.copy()
            rows[info["env_id"]] = new
            return rows

        self._obs = tree_map(merged, self._obs, first)
        return self._obs, {}

    def step(self, actions: Any) -> Any:
        self._obs, *rest = self._pool.step(actions)
        return self._obs, *rest

    def render(self) -> Any:
        """Draw the first env alone."""
        _expose_own_egl()
        return self._pool.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()


@cache
def _expose_own_egl() -> None:
    """EnvPool's MuJoCo ends the process unless it finds the EGL that EnvPool's wheel brings."""
    for file in metadata.files("envpool") or ():
        if file.name.startswith("libEGL"):
            ctypes.CDLL(str(file.locate()), ctypes.RTLD_GLOBAL)

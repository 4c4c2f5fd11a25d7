"""Push-T (Chi et al., 2023), through gym-pusht."""

from collections.abc import Sequence
from typing import Any

from fastwam.envs.gym import GymEnv
from fastwam.envs.rendering import Camera
from fastwam.envs.types import Frame
from fastwam.errors import InputError, require_extra

_VIDEO_RESOLUTION = (512, 512)


class PushTEnv(GymEnv):
    """A round pusher must move a T onto its outline within 300 steps.

    The state is the pusher's position, the T's position and the T's angle. An action is where the
    pusher should go. The reward is the share of the outline that is covered, over the 95% that
    ends the episode with success.
    """

    def __init__(self, task: str = "PushT-v0") -> None:
        require_extra("pusht", "gym_pusht")
        super().__init__(f"gym_pusht:gym_pusht/{task}")

    def open_camera(self, resolution: Sequence[int] | None, name: str | None = None) -> Camera:
        if name is not None:
            raise InputError(f"There is no camera {name}: Push-T has no named cameras.")
        return _Camera(self.unwrapped, resolution or _VIDEO_RESOLUTION)


class _Camera:
    """Draws as the demonstrations were drawn. `render()` would mark the last action."""

    def __init__(self, sim: Any, resolution: Sequence[int]) -> None:
        self._sim, self._resolution = sim, resolution

    def capture(self) -> Frame:
        frame: Frame = self._sim._get_img(self._sim._draw(), *self._resolution)
        return frame

    def close(self) -> None:
        pass

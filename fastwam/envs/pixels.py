"""Observations as a real robot has them: a camera's view, and little else."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image
from stable_baselines3.common.preprocessing import is_image_space

from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.rendering import Camera, open_camera, open_training_camera, resize
from fastwam.envs.spaces import describe
from fastwam.envs.types import Env, Frame
from fastwam.errors import InputError, require_count, suggest

PRIVILEGED = "privileged_state"
_RENDERERS = ("opengl", "flat")
_LEAST_SIDE = 16


class CameraObservation(gym.ObservationWrapper[Any, Any, Any]):
    """Makes the observation a dict with (height, width, 3) frames.

    An env that observes frames keeps them, resized. For any other, one is drawn, under `key`. An
    observation that was one array goes under `state`, or under `key` if it is a frame.

    Args:
        env: The env to look at.
        resolution: (width, height).
        camera: A camera's name, or None for the env's usual view. A named one is always drawn.
            In a list, None is drawn under `key`, and each name under `<name>_image`.
        draft: Have MuJoCo draw coarse meshes, with no shadows and no smoothing.
        own_cameras: False takes no notice of the env's own frames, and always draws.
        key: The drawn frame's, which must be the demonstrations' name for that camera.
        oversample: Draw so many times as large and average down, so small things do not flicker.
        renderer: For MuJoCo's envs: "opengl", or "flat" for a faster one that has no textures.
    """

    def __init__(
        self,
        env: Env,
        resolution: Sequence[int] = (84, 84),
        camera: str | Sequence[str | None] | None = None,
        draft: bool = True,
        own_cameras: bool = True,
        key: str = "image",
        oversample: int = 1,
        renderer: str = "opengl",
    ) -> None:
        super().__init__(env)
        require_count("oversample", oversample)
        if renderer not in _RENDERERS:
            raise InputError(f"renderer={renderer} is unknown. {suggest(renderer, _RENDERERS)}")
        inner, self._resolution, self._oversample = env.observation_space, resolution, oversample
        self._lone_key = key if own_cameras and _is_frame(inner) else FLAT_KEY
        parts = dict(inner) if isinstance(inner, spaces.Dict) else {self._lone_key: inner}
        self._own = [name for name, part in parts.items() if own_cameras and _is_frame(part)]
        views = views_by_key(camera, key)
        if self._own:  # in a list that has the usual view, those take the place of all
            views = {} if None in views.values() else views
        if own_cameras and (taken := views.keys() & parts.keys()):
            raise InputError(
                f"The env's own observation has the key {min(taken)}, where a frame goes."
            )
        open_camera(env, resolution).close()  # refuses a resolution that is none
        size, is_flat = [side * oversample for side in resolution], renderer == "flat"
        self._cameras = {
            k: open_training_camera(env, size, x, draft, is_flat) for k, x in views.items()
        }
        frame = spaces.Box(0, 255, (*reversed(resolution), 3), np.uint8)
        frames = dict.fromkeys([*self._own, *views], frame)
        self.observation_space = spaces.Dict(parts | frames)

    def observation(self, observation: Any) -> dict[str, Any]:
        parts = (
            dict(observation) if isinstance(observation, dict) else {self._lone_key: observation}
        )
        for key in self._own:
            parts[key] = resize(_channels_last(np.asarray(parts[key], np.uint8)), self._resolution)
        return parts | {key: self._draw(camera) for key, camera in self._cameras.items()}

    def _draw(self, camera: Camera) -> Frame:
        frame = camera.capture()
        return (
            frame
            if self._oversample == 1
            else np.array(Image.fromarray(frame).reduce(self._oversample))
        )

    def close(self) -> None:
        for camera in self._cameras.values():
            camera.close()
        self.env.close()


def views_by_key(camera: Any, key: str) -> dict[str, str | None]:
    """Return the name of each camera in a `camera` setting, by the key of its frames."""
    if isinstance(camera, str | None):
        return {key: camera}
    if not isinstance(camera, Sequence) or not camera or len(set(camera)) < len(camera):
        raise InputError(f"camera must be a name or a list of different names, not {camera}.")
    return {key if name is None else f"{name}_image": name for name in camera}


def first_view(camera: Any) -> str | None:
    return next(iter(views_by_key(camera, "").values()))


def _is_frame(space: spaces.Space[Any]) -> bool:
    """One frame of bytes: grey, RGB or RGBA, with its channels first, last or not at all."""
    shape = sorted(space.shape or ())
    has_channels = len(shape) == 3 and shape[0] in (1, 3, 4)
    return space.dtype == np.uint8 and (
        has_channels or (len(shape) == 2 and shape[0] >= _LEAST_SIDE)
    )


def _channels_last(frame: np.ndarray) -> np.ndarray:
    if frame.ndim == 3 and frame.shape[0] <= 4 < frame.shape[2]:
        frame = frame.transpose(1, 2, 0)
    return frame[..., 0] if frame.shape[2:] == (1,) else frame


class ArmState(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps what a real robot would know: the frames, and the first `dims` values of `state`.

    The keys in `keep` stay too, as hindsight's goals must. `privileged_state` among them is the
    whole of `state`, for the critics.
    """

    def __init__(self, env: Env, dims: int, keep: Sequence[str] = ()) -> None:
        super().__init__(env)
        require_count("dims", dims, least=0)
        inner = env.observation_space
        parts: dict[str, Any] = dict(inner) if isinstance(inner, spaces.Dict) else {}
        kept = {key: part for key, part in parts.items() if is_image_space(part)}
        if not kept:
            raise InputError(f"The observation {describe(inner)} has no frames. Add the camera.")
        if dims:
            state = parts.get(FLAT_KEY)
            if not isinstance(state, spaces.Box) or len(state.shape) != 1 or state.shape[0] < dims:
                raise InputError(f"dims={dims} is more than `state` has in {describe(inner)}.")
            kept[FLAT_KEY] = spaces.Box(state.low[:dims], state.high[:dims])
        self._sources = {} if PRIVILEGED in parts else {PRIVILEGED: FLAT_KEY}
        kept |= {key: parts[of] for key in keep if (of := self._sources.get(key, key)) in parts}
        self.dims = dims
        self.observation_space = spaces.Dict(kept)
        self._keys = list(kept)

    def observation(self, observation: Any) -> dict[str, Any]:
        kept = {key: observation[self._sources.get(key, key)] for key in self._keys}
        return kept | {FLAT_KEY: kept[FLAT_KEY][: self.dims]} if self.dims else kept

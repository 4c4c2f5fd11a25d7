"""Cameras: frames of a given size from any env, with no display."""

import atexit
import ctypes.util
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache
from threading import current_thread
from typing import Any, Protocol
from weakref import WeakSet

import gymnasium as gym
import numpy as np
from PIL import Image

from fastwam.envs.draft import draft_model
from fastwam.envs.types import Env, Frame
from fastwam.errors import FastwamError, InputError, require_count

OPENGL_HINT = (
    "On Debian or Ubuntu: sudo apt-get install libegl1 libgl1-mesa-dri libgl1 libglib2.0-0"
)

View = str | Mapping[str, Any]


class RenderError(FastwamError):
    """Frames cannot be drawn on this machine, or by this env."""


class Camera(Protocol):
    """A source of upright, contiguous RGB frames of one size."""

    def capture(self) -> Frame: ...

    def close(self) -> None: ...


def open_camera(env: Env, resolution: Sequence[int] | None, name: str | None = None) -> Camera:
    """Open a camera on the outermost layer of `env` that draws.

    An adapter offers its own through an `open_camera(resolution, name)` method. Nothing is drawn
    yet, so this checks `name` and `resolution` without OpenGL. That is a (width, height), or None
    for the env's own.
    """
    if resolution is not None and (not isinstance(resolution, Sequence) or len(resolution) != 2):
        raise InputError(f"resolution must be [width, height], but is {resolution!r}.")
    for side in resolution or ():
        require_count("Each side of resolution", side)

    layer: Any = env
    while type(layer).render is gym.Wrapper.render:
        layer = layer.env
    if hasattr(layer, "open_camera"):
        own = None if isinstance(layer, gym.Wrapper) else getattr(layer, "resolution", (480, 480))
        camera: Camera = layer.open_camera(resolution or own, name)
        return camera
    if hasattr(layer, "mujoco_renderer"):
        view = _usual_view(layer) if name is None else find_view(layer.model, name)
        return MujocoCamera(
            layer.model, layer.data, resolution or (layer.width, layer.height), view
        )
    if name is not None:
        raise InputError(f"There is no camera {name}: this env has no named cameras.")
    return _ResizingCamera(env, resolution)


def open_training_camera(
    env: Env, resolution: Sequence[int], name: str | None, draft: bool, flat: bool = False
) -> Camera:
    """Open a camera for frames that a network sees. `draft` and `flat` apply to MuJoCo's envs."""
    camera = open_camera(env, resolution, name)
    if isinstance(camera, MujocoCamera):
        camera.draft, camera.flat = draft, flat
        if env.has_wrapper_attr("view_shift"):
            camera.view_shift = env.get_wrapper_attr("view_shift")
    return camera


def open_video_camera(env: Env, resolution: Sequence[int] | None, name: str | None) -> Camera:
    """Open a camera for a video, which has smooth edges only where it has shadows."""
    camera = open_camera(env, resolution, name)
    if isinstance(camera, MujocoCamera):
        camera.smooth = camera.shadows
    return camera


def resize(frame: Frame, resolution: Sequence[int]) -> Frame:
    """Return `frame` at (width, height)."""
    width, height = resolution
    image = Image.fromarray(frame).convert("RGB")
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))


class _ResizingCamera:
    """Whatever `env.render()` draws, at the given size or else at its first frame's."""

    def __init__(self, env: Env, resolution: Sequence[int] | None) -> None:
        self._env = env
        self._resolution = resolution
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame prints an error

    def capture(self) -> Frame:
        frame = self._env.render() if self._env.render_mode == "rgb_array" else None
        if not isinstance(frame, np.ndarray):
            raise RenderError("This env draws no frames: it needs render_mode='rgb_array'.")
        self._resolution = self._resolution or frame.shape[1::-1]
        return resize(frame, self._resolution)

    def close(self) -> None:
        pass


class MujocoCamera:
    """An off-screen view of a MuJoCo simulation, through a GL context of its own.

    gymnasium's renderer does not make its context current before it draws, so two envs in one
    process draw into each other. It also cannot change its size or its camera.

    Args:
        model: The `MjModel`.
        data: Its `MjData`.
        resolution: (width, height).
        view: The name of one of the model's cameras, or the attributes of an `MjvCamera`.
        upside_down: Turn each frame by 180 degrees.
        shadows: Draw shadows and reflections, which take most of a frame's time without a GPU.

    Attributes:
        options: The `MjvOption` that says what is drawn.
        draft: Draw coarse meshes, with no shadows and no smoothing. Read at the first capture.
        smooth: Smooth the edges, which doubles a frame's time without a GPU. Read likewise.
        flat: Draw with a `FlatRenderer`, and not with OpenGL.
        view_shift: Is added to a free camera's target, azimuth and elevation.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        resolution: Sequence[int],
        view: View,
        upside_down: bool = False,
        shadows: bool = True,
    ) -> None:
        import mujoco

        self._model, self._data = model, data
        self._width, self._height = resolution
        self._upside_down, self.shadows, self.smooth = upside_down, shadows, True
        self._view = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, self._view)
        if isinstance(view, str):
            view = {"type": mujoco.mjtCamera.mjCAMERA_FIXED, "fixedcamid": model.camera(view).id}
        for setting, value in view.items():
            setattr(self._view, setting, value)
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
        self.options = mujoco.MjvOption()
        self.draft, self.flat, self.view_shift = False, False, np.zeros(5)
        self._pose = np.array([*self._view.lookat, self._view.azimuth, self._view.elevation])
        self._flat: Any = None
        self._gl: Any = None
        self._context: Any = None

    def capture(self) -> Frame:
        import mujoco

        view = self._view
        *view.lookat[:], view.azimuth, view.elevation = self._pose + self.view_shift
        if self.flat:
            return self._draw_flat()
        if self._gl is None:
            self._open()
        self._gl.make_current()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, self._data, self.options, None, self._view, everything, self._scene
        )
        viewport = mujoco.MjrRect(0, 0, self._width, self._height)
        pixels = np.empty((self._height, self._width, 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        # OpenGL's rows run bottom to top, which is already half of a 180-degree turn.
        return np.ascontiguousarray(pixels[:, ::-1] if self._upside_down else pixels[::-1])

    def _draw_flat(self) -> Frame:
        import mujoco

        from fastwam.envs.flat import FlatRenderer

        self._flat = self._flat or FlatRenderer(self._model, self.options)
        mujoco.mjv_updateCamera(self._model, self._data, self._view, self._scene)
        frame = self._flat.draw(self._data, self._scene.camera, self._width, self._height)
        return np.ascontiguousarray(frame[::-1, ::-1] if self._upside_down else frame)

    def _open(self) -> None:
        import mujoco

        self._gl, self._thread = _create_gl_context(self._width, self._height), current_thread()
        shadows = self.shadows and not self.draft
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._scene.flags[flag] = shadows
        # A context takes its meshes and its buffer's size from a model, once.
        looks = draft_model(self._model) if self.draft else copy(self._model)
        looks.vis.global_.offwidth, looks.vis.global_.offheight = self._width, self._height
        if not self.smooth:
            looks.vis.quality.offsamples = 0
        if not shadows:
            looks.vis.quality.shadowsize = 0  # or their buffer takes 64 MB all the same
        self._context = mujoco.MjrContext(looks, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        _closed_at_exit().add(self)

    def close(self) -> None:
        if self._context is not None:
            self._gl.make_current()  # or the buffers of whichever context is current are freed
            self._context.free()
            self._gl.free()
        self._gl = self._context = None

    def __del__(self) -> None:
        # Garbage may be collected on the learner's thread, which cannot take over the context.
        if getattr(self, "_context", None) is not None and self._thread is current_thread():
            self.close()


@cache
def _closed_at_exit() -> WeakSet[MujocoCamera]:
    """Exit hooks run last first, so call this after MuJoCo has set the one that ends EGL."""
    cameras: WeakSet[MujocoCamera] = WeakSet()

    @atexit.register
    def close_all() -> None:
        for camera in cameras:
            camera.close()

    return cameras


def find_view(model: Any, name: str, added: Mapping[str, View] | None = None) -> View:
    """Return the view called `name`: a camera of `model`, or one that an adapter has added."""
    names = (model.camera(index).name for index in range(model.ncam))
    views: dict[str, View] = {**{known: known for known in names if known}, **(added or {})}
    if name not in views:
        raise InputError(f"There is no camera {name}. This env has: {', '.join(views) or 'none'}.")
    return views[name]


def _usual_view(sim: Any) -> View:
    """Return what one of gymnasium's `MujocoEnv`s looks through."""
    import mujoco

    renderer = sim.mujoco_renderer
    if renderer.camera_id >= 0:
        return {"type": mujoco.mjtCamera.mjCAMERA_FIXED, "fixedcamid": renderer.camera_id}
    if mujoco.mj_name2id(sim.model, mujoco.mjtObj.mjOBJ_CAMERA, "track") >= 0:
        return "track"  # the free camera stays behind when the robot runs off
    return dict(renderer.default_cam_config or {})


def _create_gl_context(width: int, height: int) -> Any:
    """Create a context, and make it current, on `MUJOCO_GL` or else on a headless back end."""
    backend = os.environ.get("MUJOCO_GL")
    if not backend and sys.platform == "linux":
        has_egl = ctypes.util.find_library("EGL") is not None
        backend = "egl" if has_egl or not ctypes.util.find_library("OSMesa") else "osmesa"
    # MuJoCo's own choice, in gl_context, dates from its import.
    module = backend if backend in ("egl", "osmesa") else "gl_context"
    try:
        context = importlib.import_module(f"mujoco.{module}").GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library as nearly any type
        raise RenderError(
            f"OpenGL did not load (back end {backend}: {error}). {OPENGL_HINT}"
        ) from error
    return context

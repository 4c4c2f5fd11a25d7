"""Wrappers that show an env: on disk, in a window, or through its own observations."""

import os
import sys
from collections.abc import Generator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from gymnasium import spaces

from fastwam.envs.rendering import RenderError, open_camera, open_video_camera
from fastwam.envs.types import Env, Frame, Info, Reset, Step, Wrapper
from fastwam.errors import InputError, require_number, suggest


class VideoFile:
    """Streams frames to `folder/<stem>_<n>.mp4`, for the first n that is free."""

    def __init__(self, folder: Path, stem: str, first_frame: Frame, fps: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for number in count():
            self.path = folder / f"{stem}_{number:03d}.mp4"
            try:
                self.path.touch(exist_ok=False)  # claims the name, even against other processes
            except FileExistsError:
                continue
            break

        height, width, _ = first_frame.shape
        self._encoder: Generator[None, Frame | None, None] = imageio_ffmpeg.write_frames(
            str(self.path.absolute()),
            (width, height),
            fps=fps,
            quality=7,
            macro_block_size=1,
            # Every player takes 4:2:0, but it has no odd sizes.
            pix_fmt_out="yuv444p" if width % 2 or height % 2 else "yuv420p",
            output_params=["-preset", "veryfast"],
        )
        self._encoder.send(None)
        self.write(first_frame)

    def write(self, frame: Frame) -> None:
        self._encoder.send(frame)

    def close(self) -> None:
        self._encoder.close()


class VideoRecorder(Wrapper):
    """Records each episode, from its reset to its last step, into an mp4 of its own.

    Args:
        env: The env to record.
        save_dir: Where the files go. Nothing in it is overwritten.
        resolution: (width, height), or None for the env's own.
        fps: Frames a second, at one frame a step.
        camera: A camera's name, or None for the env's usual view.
        enabled: Whether to record. A change to the attribute takes effect at the next reset.

    Attributes:
        paths: The files so far.
    """

    def __init__(
        self,
        env: Env,
        save_dir: str | os.PathLike[str],
        resolution: Sequence[int] | None = None,
        fps: float = 30,
        camera: str | None = None,
        enabled: bool = True,
    ) -> None:
        super().__init__(env)
        require_number("fps", fps, least=0.01)
        self.enabled = enabled
        self.paths: list[Path] = []
        self._save_dir = Path(save_dir)
        self._fps = fps
        self._camera = open_video_camera(env, resolution, camera)
        self._first_frame: Frame | None = None
        self._file: VideoFile | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._finish()
        result = self.env.reset(seed=seed, options=options)
        # The file waits for a step, because a VecEnv resets once more after the last episode.
        self._first_frame = self._camera.capture() if self.enabled else None
        return result

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._first_frame is not None:
            self._file = VideoFile(self._save_dir, "episode", self._first_frame, self._fps)
            self.paths.append(self._file.path)
            self._first_frame = None
        if self._file is not None:
            self._file.write(self._camera.capture())
        if terminated or truncated:
            self._finish()
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        self._finish()
        self._camera.close()
        self.env.close()

    def _finish(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


class RenderWrapper(Wrapper):
    """Makes `render()` return the latest image under `camera_key` of a dict observation."""

    def __init__(
        self, env: Env, camera_key: str = "agentview_image", flip_vertical: bool = False
    ) -> None:
        super().__init__(env)
        space = env.observation_space
        keys = list(space.keys()) if isinstance(space, spaces.Dict) else []
        if camera_key not in keys:
            raise InputError(
                f"The observation has no key {camera_key}. {suggest(camera_key, keys)}"
            )
        self._camera_key = camera_key
        self._flip_vertical = flip_vertical
        self._image: Frame | None = None

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        self._image = np.array(obs[self._camera_key])
        return obs, info

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self._image = np.array(result[0][self._camera_key])
        return result

    def render(self) -> Frame:
        if self._image is None:
            raise RenderError("There is no image to render before the first reset.")
        return (self._image[::-1] if self._flip_vertical else self._image).copy()


class Window:
    """A desktop window that shows frames as they come."""

    def __init__(self, title: str) -> None:
        # OpenCV's Qt aborts the whole process when it finds no display.
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise RenderError("A live window needs a display, and DISPLAY is not set.")
        self._title = title
        self._is_open = False

    def show(self, frame: Frame) -> None:
        import cv2

        cv2.imshow(self._title, frame[..., ::-1])
        cv2.waitKey(1)
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            import cv2

            cv2.destroyWindow(self._title)
            self._is_open = False


class LiveView(Wrapper):
    """Shows every step in a window."""

    def __init__(self, env: Env, resolution: Sequence[int] = (480, 480)) -> None:
        super().__init__(env)
        self._window = Window("fastwam")
        self._camera = open_camera(env, resolution)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        result = self.env.reset(seed=seed, options=options)
        self._window.show(self._camera.capture())
        return result

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self._window.show(self._camera.capture())
        return result

    def close(self) -> None:
        self._window.close()
        self._camera.close()
        self.env.close()

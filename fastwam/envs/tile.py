"""Several envs, stepped in turn and drawn as one labelled grid."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from fastwam.envs.rendering import RenderError
from fastwam.envs.types import Env, Frame
from fastwam.envs.video import Window
from fastwam.errors import InputError, require_count


class TileVecEnv(DummyVecEnv):
    """A `VecEnv` whose `render()` is one grid of its envs' frames.

    Args:
        envs: Envs, or functions that make them. Each cell has the first one's frame size, and
            frames of another shape get black bars.
        names: A label for each cell, or None for no labels.
        rows: The grid is near square unless this or `cols` is given. Spare cells are black.
        cols: See `rows`.
        live: Show the grid in a window after each step.
    """

    def __init__(
        self,
        envs: Sequence[Env | Callable[[], Env]],
        names: Sequence[str] | None = None,
        rows: int | None = None,
        cols: int | None = None,
        live: bool = False,
    ) -> None:
        if names is not None and len(names) != len(envs):
            raise InputError(f"TileVecEnv has {len(envs)} envs but {len(names)} names.")
        self.names = names
        self.rows, self.cols = _grid_shape(len(envs), rows, cols)
        self._window = Window("fastwam") if live else None
        super().__init__([_factory(env) for env in envs])

    def step_wait(self) -> VecEnvStepReturn:
        result = super().step_wait()
        if self._window is not None:
            self.render("human")
        return result

    def render(self, mode: str | None = None) -> Frame:
        """Return the grid. With `mode="human"`, also show it in a window."""
        frames: list[Any] = [env.render() for env in self.envs]
        if any(frame is None for frame in frames):
            raise RenderError("Each env of a TileVecEnv needs render_mode='rgb_array'.")
        height, width = frames[0].shape[:2]
        grid = np.zeros((self.rows, height, self.cols, width, 3), np.uint8)
        for index, frame in enumerate(frames):
            cell = np.array(ImageOps.pad(Image.fromarray(frame).convert("RGB"), (width, height)))
            row, col = divmod(index, self.cols)
            grid[row, :, col] = cell if self.names is None else _label(cell, self.names[index])
        image = grid.reshape(self.rows * height, self.cols * width, 3)

        if mode == "human":
            self._window = self._window or Window("fastwam")
            self._window.show(image)
        return image

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        super().close()


def _factory(env: Env | Callable[[], Env]) -> Callable[[], Env]:
    return (lambda: env) if isinstance(env, gym.Env) else env


def _grid_shape(cells: int, rows: int | None, cols: int | None) -> tuple[int, int]:
    for name, value in {"The number of envs": cells, "rows": rows, "cols": cols}.items():
        if value is not None:
            require_count(name, value)
    cols = cols or math.ceil(cells / rows if rows else math.sqrt(cells))
    rows = rows or math.ceil(cells / cols)
    if rows * cols < cells:
        raise InputError(f"A grid of {rows} x {cols} has no room for {cells} envs.")
    return rows, cols


def _label(cell: Frame, text: str) -> Frame:
    image = Image.fromarray(cell)
    font = ImageFont.load_default(max(8, image.height // 22))  # ships inside Pillow
    ImageDraw.Draw(image).text((4, 2), text, "white", font, stroke_width=1, stroke_fill="black")
    return np.asarray(image)

"""Draws a MuJoCo env's physics and looks again at each reset."""

from collections.abc import Mapping, Sequence
from copy import copy
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from fastwam.envs.types import Env, Info, Reset, Wrapper
from fastwam.errors import InputError, require_number, suggest
from fastwam.runs.seeds import Stream, episode_generator

Range = float | Sequence[float]
Factors = Range | Mapping[str, Range] | None

# What each setting multiplies: the kind of part that it names, and the model's arrays.
_PHYSICS = {
    "mass": ("body", ("body_mass", "body_inertia")),
    "friction": ("geom", ("geom_friction",)),
    "damping": ("joint", ("dof_damping",)),
    "gains": ("actuator", ("actuator_gainprm", "actuator_biasprm")),
}
_COUNTS = {"body": "nbody", "geom": "ngeom", "joint": "njnt", "actuator": "nu"}
# MuJoCo computes these from the masses once, as it compiles a model.
_FROM_MASSES = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_M0"),
    *("tendon_invweight0", "actuator_acc0"),
)
_COLOURS = ("geom_rgba", "mat_rgba", "site_rgba")


class Randomize(Wrapper):
    """Each episode's seed decides its draws, which always start from the model as it was built.

    Args:
        mass: The least and the greatest factor on each body's mass and inertia, or such a pair for
            each of some names, as in `{torso: [0.5, 2], "*_foot": [0.9, 1.1]}`. One number
            stands for the pair of its inverse and itself. None changes none.
        friction: Likewise, of geoms. MuJoCo gives a contact the greater of its two geoms' values,
            so the geoms of one pair of factors share one draw.
        damping: Likewise, of joints.
        gains: Likewise, of actuators.
        colour: The most by which each of red, green and blue moves, where they run from 0 to 1.
        light: The most by which a light's brightness changes, as a share of it.
        camera_position: The most metres by which a camera moves along each axis.
        camera_angle: The most degrees by which it turns about each axis.

    Attributes:
        view_shift: The same for a camera that is no part of the model: three metres, two degrees.
    """

    def __init__(
        self,
        env: Env,
        mass: Factors = None,
        friction: Factors = None,
        damping: Factors = None,
        gains: Factors = None,
        colour: float = 0.0,
        light: float = 0.0,
        camera_position: float = 0.0,
        camera_angle: float = 0.0,
    ) -> None:
        import mujoco

        super().__init__(env)
        self._model: Any = getattr(env.unwrapped, "model", None)
        if not isinstance(self._model, mujoco.MjModel):
            raise InputError(f"{type(env.unwrapped).__name__} has no MuJoCo `model` to randomize.")
        self._built = copy(self._model)
        self._scratch = (scratch := copy(self._model)), mujoco.MjData(scratch)
        given = {"mass": mass, "friction": friction, "damping": damping, "gains": gains}
        self._ranges = {k: self._ranges_of(k, x) for k, x in given.items() if x is not None}
        for name, value in {"colour": colour, "light": light}.items():
            require_number(name, value, 0.0, 1.0)
        require_number("camera_position", camera_position, least=0.0)
        require_number("camera_angle", camera_angle, least=0.0)
        self.colour, self.light = colour, light
        self.camera_position, self.camera_angle = camera_position, camera_angle
        self.view_shift, self._generator = np.zeros(5), np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._generator = episode_generator(seed, Stream.RANDOMIZE, self._generator)
        self._draw_physics()
        self._draw_looks()
        self._draw_cameras()
        return self.env.reset(seed=seed, options=options)

    def _ranges_of(self, setting: str, factors: Factors) -> list[tuple[np.ndarray, float, float]]:
        """Return each pair of factors, after the indices of the parts that it is for."""
        kind = _PHYSICS[setting][0]
        count = getattr(self._model, _COUNTS[kind])
        names = [getattr(self._model, kind)(index).name for index in range(count)]
        ranges = []
        by_pattern: Mapping[str, Any] = factors if isinstance(factors, Mapping) else {"*": factors}
        for pattern, ends in by_pattern.items():
            if not isinstance(ends, Sequence):
                require_number(setting, ends, least=1.0)
                ends = (1 / ends, ends)
            if len(ends) != 2:
                raise InputError(f"{setting} takes two factors, as in [0.8,1.25], not {ends}.")
            require_number(f"The least factor of {setting}", ends[0], least=1e-6)
            require_number(f"The greatest factor of {setting}", ends[1], least=ends[0])
            parts = np.flatnonzero([fnmatchcase(name, str(pattern)) for name in names])
            if not parts.size and pattern != "*":
                hint = suggest(pattern, filter(None, names))
                raise InputError(f"{setting} names {pattern}, which is no {kind} here. {hint}")
            ranges.append((parts, ends[0], ends[1]))
        return ranges

    def _draw_physics(self) -> None:
        import mujoco

        model, (scratch, data) = self._model, self._scratch
        for setting, ranges in self._ranges.items():
            kind, arrays = _PHYSICS[setting]
            factors = np.ones(getattr(model, _COUNTS[kind]))
            for parts, low, high in ranges:
                draws = 1 if setting == "friction" else len(parts)
                factors[parts] = self._generator.uniform(low, high, draws)
            factors = factors[model.dof_jntid] if kind == "joint" else factors
            for name in arrays:
                getattr(model, name)[:] = (getattr(self._built, name).T * factors).T
        if "mass" in self._ranges:  # on a copy, which the env's own resets never move
            scratch.body_mass[:], scratch.body_inertia[:] = model.body_mass, model.body_inertia
            mujoco.mj_setConst(scratch, data)
            for name in _FROM_MASSES:
                getattr(model, name)[:] = getattr(scratch, name)

    def _draw_looks(self) -> None:
        model, built = self._model, self._built
        for name in _COLOURS if self.colour else ():
            colours = getattr(built, name)[:, :3]
            drawn = (colours + self._within(self.colour, colours.shape)).clip(0, 1)
            if name != "mat_rgba":  # a part's own colour would take the place of its material's
                has_material = getattr(built, name.replace("rgba", "matid")) >= 0
                is_plain = has_material & (colours == 0.5).all(1)
                drawn[is_plain] = colours[is_plain]
            getattr(model, name)[:, :3] = drawn
        if self.light:
            factors = 1 + self._within(self.light, (model.nlight + 1, 1))
            model.light_diffuse[:] = built.light_diffuse * factors[1:]
            model.vis.headlight.diffuse[:] = built.vis.headlight.diffuse * factors[0]
            model.vis.headlight.ambient[:] = built.vis.headlight.ambient * factors[0]

    def _draw_cameras(self) -> None:
        model, built, shape = self._model, self._built, (self._model.ncam, 3)
        self.view_shift[:3] = self._within(self.camera_position, (3,))
        self.view_shift[3:] = self._within(self.camera_angle, (2,))
        if model.ncam and (self.camera_position or self.camera_angle):
            moves = self._within(self.camera_position, shape)
            for name in ("cam_pos", "cam_pos0", "cam_poscom0"):  # fixed, and the two that track
                getattr(model, name)[:] = getattr(built, name) + moves
            turns = Rotation.from_rotvec(self._within(self.camera_angle, shape), degrees=True)
            turned = Rotation.from_quat(built.cam_quat, scalar_first=True) * turns
            model.cam_quat[:] = turned.as_quat(scalar_first=True)
            model.cam_mat0[:] = (built.cam_mat0.reshape(-1, 3, 3) @ turns.as_matrix()).reshape(
                -1, 9
            )

    def _within(self, most: float, shape: tuple[int, ...]) -> np.ndarray:
        return self._generator.uniform(-most, most, shape)

"""Draws small frames of a MuJoCo scene on the processor, in flat colours and without OpenGL.

Each geom and site has one colour, which a headlight shades. There are no textures or shadows.
"""

from itertools import product
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from fastwam.envs.draft import draft_model
from fastwam.envs.rasterizer import rasterize
from fastwam.envs.types import Frame
from fastwam.errors import InputError

_KIND = mujoco.mjtGeom
_LEAST_OPACITY = 0.3  # of a part that is drawn, and then as opaque
_ENDLESS = 30.0  # metres to the edge of a plane that has none
_NO_COLOUR = (0.5, 0.5, 0.5, 1.0)  # gives way to the material's

_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_DIRECTIONS = np.array([x for x in product((-1.0, 0.0, 1.0), repeat=3) if any(x)])
_SPHERE = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)


class FlatRenderer:
    """Takes the shapes from `model` once, and the colours and the lights at each frame.

    Args:
        options: The `MjvOption` that says which groups are shown.
    """

    def __init__(self, model: Any, options: Any) -> None:
        self._model, coarse = model, draft_model(model)
        self._materials = self._of_parts("matid")
        textures = [*(model.mat_texid[:, mujoco.mjtTextureRole.mjTEXROLE_RGB]), -1]
        tints = {texture: _mean_colour(model, texture) for texture in set(textures)}
        self._tints = np.array([tints[textures[material]] for material in self._materials])
        self._usual_light = self._light()

        groups = [options.geomgroup[model.geom_group], options.sitegroup[model.site_group]]
        is_shown = np.concatenate(groups).astype(bool) & (self._rgba()[:, 3] >= _LEAST_OPACITY)
        parts, kinds, sizes = np.flatnonzero(is_shown), *map(self._of_parts, ("type", "size"))
        shapes = [
            _mesh(coarse, model.geom_dataid[part])
            if kinds[part] == _KIND.mjGEOM_MESH
            else _primitive(_KIND(kinds[part]), sizes[part])
            for part in parts
        ]
        counts = [len(vertices) for vertices, _ in shapes]
        starts = np.cumsum(counts) - counts
        self._vertices = np.concatenate([vertices for vertices, _ in shapes], dtype=np.float32)
        faces = [own + start for (_, own), start in zip(shapes, starts, strict=True)]
        self._faces = np.concatenate(faces).astype(np.int32)
        self._parts = np.repeat(parts, counts).astype(np.int32)

    def draw(self, data: Any, eyes: Any, width: int, height: int) -> Frame:
        """Draw from between `eyes`, which are an `MjvScene`'s two cameras."""
        left, right = eyes
        axes = np.array([np.cross(left.forward, left.up), -left.up, left.forward])
        origins = np.concatenate([data.geom_xpos, data.site_xpos]) - (left.pos + right.pos) / 2
        turns = np.concatenate([data.geom_xmat, data.site_xmat]).reshape(-1, 3, 3)
        # To pixels from the frame's corner, times the depth, and that depth.
        focal = height * left.frustum_near / (left.frustum_top - left.frustum_bottom)
        lens = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        poses = lens @ axes @ np.concatenate([turns, origins[..., None]], -1)
        colours = 255 * self._rgba()[:, :3] * self._tints * self._light() / self._usual_light
        frame = np.full((height, width, 3), 128, np.uint8)
        poses, colours, lens = (x.astype(np.float32) for x in (poses, colours, lens))
        rasterize(self._vertices, self._faces, self._parts, poses, colours, lens, frame)
        return frame

    def _of_parts(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(self._model, f"{x}_{name}") for x in ("geom", "site")])

    def _rgba(self) -> np.ndarray:
        rgba = self._of_parts("rgba")
        inherits = (self._materials >= 0) & (rgba == _NO_COLOUR).all(1)
        rgba[inherits] = self._model.mat_rgba[self._materials[inherits]]
        return rgba

    def _light(self) -> float:
        return float(self._model.light_diffuse.sum() + self._model.vis.headlight.diffuse.sum()) or 1


def _mean_colour(model: Any, texture: int) -> np.ndarray:
    if texture < 0:
        return np.ones(3)
    size, channels = (
        model.tex_width[texture] * model.tex_height[texture],
        model.tex_nchannel[texture],
    )
    texels = model.tex_data[model.tex_adr[texture] :][: size * channels].reshape(size, channels)
    return np.resize(texels[:: size // 1009 + 1].mean(0), 3) / 255


def _mesh(model: Any, mesh: int) -> tuple[np.ndarray, np.ndarray]:
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    used, renumbered = np.unique(faces, return_inverse=True)
    return model.mesh_vert[model.mesh_vertadr[mesh] + used], renumbered.reshape(-1, 3)


def _primitive(kind: Any, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of these shapes is the convex hull of a few points."""
    if kind == _KIND.mjGEOM_PLANE:
        corners = _CORNERS[::2] * (size[0] or _ENDLESS, size[1] or _ENDLESS, 0)
        return corners, np.array([[0, 1, 2], [1, 2, 3]])
    if kind == _KIND.mjGEOM_BOX:
        points = _CORNERS * size
    elif kind in (_KIND.mjGEOM_SPHERE, _KIND.mjGEOM_ELLIPSOID):
        points = _SPHERE * (size[0] if kind == _KIND.mjGEOM_SPHERE else size)
    elif kind in (_KIND.mjGEOM_CAPSULE, _KIND.mjGEOM_CYLINDER):
        end = _SPHERE[_SPHERE[:, 2] >= 0 if kind == _KIND.mjGEOM_CAPSULE else _SPHERE[:, 2] == 0]
        top = end * size[0] + (0, 0, size[1])
        points = np.concatenate([top, -top])
    else:
        raise InputError(f"renderer=flat cannot draw a {kind.name}. Use renderer=opengl.")
    return points, ConvexHull(points, qhull_options="QJ").simplices

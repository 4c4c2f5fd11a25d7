"""A coarse copy of a MuJoCo model's looks, for small frames.

Without a GPU, a small frame's time goes to the triangles, of which a robot has several to a pixel.
"""

from copy import copy
from typing import Any

import numpy as np

_MOST_FACES = 1500  # of a mesh that stays as it is
_CELLS = 14  # along the longest side of any other


def draft_model(model: Any) -> Any:
    """Return a model to draw from, never to simulate."""
    draft = copy(model)
    quality = draft.vis.quality
    quality.offsamples, quality.numslices, quality.numstacks = 0, 12, 8
    for mesh in np.flatnonzero(draft.mesh_facenum > _MOST_FACES):
        _merge_close_vertices(draft, int(mesh))
    return draft


def _merge_close_vertices(model: Any, mesh: int) -> None:
    """Let one vertex stand for each cell of a grid, and drop the faces that this flattens."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    cells = np.round(vertices * _CELLS / np.ptp(vertices, axis=0).max())
    _, first, cell_of = np.unique(cells, axis=0, return_index=True, return_inverse=True)

    start = model.mesh_faceadr[mesh]
    faces = model.mesh_face[start:][: model.mesh_facenum[mesh]]
    faces[:] = first[cell_of.ravel()][faces]
    kept = start + np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(1))
    for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
        table[start : start + len(kept)] = table[kept]
    model.mesh_facenum[mesh] = len(kept)

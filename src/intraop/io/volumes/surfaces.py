"""Closed surfaces as masks: STL, OBJ, PLY and VTK's legacy polydata."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS, affine, apply
from intraop.io.outlines import fill_surface, voxel_size_mm
from intraop.io.sources import read_document, reading

_LARGEST_HOLES = 0.15
"""As a share of the surface's area."""
_VTK_TYPES = {b"float": ">f4", b"double": ">f8", b"vtktypeint64": ">i8", b"long": ">i8"}


def read_surface(path: Path) -> Volume:
    """The inside of a surface in millimetres: in LPS, as Slicer assumes, unless it says RAS."""
    data = read_document(path)
    with reading(path, "a surface"):
        triangles = _vtk_triangles(data) if data.startswith(b"# vtk") else _triangles(path, data)
        if not (len(triangles) and np.isfinite(triangles).all()):
            raise ValueError("it has no faces, or a corner that is not a number")
    if re.search(rb"SPACE=RAS", data[:1024]):
        triangles = apply(LPS_FROM_RAS, triangles)
    low, extent = triangles.min(axis=(0, 1)), np.ptp(triangles, axis=(0, 1))
    if not 1 <= extent.max() <= 2500:
        raise InputError(f"{path} is {extent.max():.3g} across; a surface must be in millimetres.")
    triangles, oriented = _closed(path, triangles)
    voxel = voxel_size_mm(extent)
    origin, shape = low - voxel / 2, np.ceil(extent / voxel).astype(int)[::-1] + 3
    mask = fill_surface((triangles - origin) / voxel, tuple(shape), oriented)
    return Volume(mask, affine(np.eye(3) * voxel, origin))


def _triangles(path: Path, data: bytes) -> Array:
    import trimesh

    kind = path.suffix.lower()[1:]
    if kind not in ("stl", "obj", "ply"):
        raise InputError(f"{path} is a kind of surface that is not read. Save it as STL or PLY.")
    # From bytes, so that it follows no links to materials or textures.
    return np.array(
        trimesh.load_mesh(BytesIO(data), kind, process=False, skip_materials=True).triangles
    )


def _vtk_triangles(data: bytes) -> Array:
    binary = data.split(b"\n", 3)[2].strip() == b"BINARY"

    def numbers(start: int, count: int, kind: bytes) -> Array:
        if binary:
            return np.frombuffer(data, _VTK_TYPES.get(kind, ">i4"), count, start)
        return np.array(data[start:].split(None, count)[:count], float)

    found = re.search(rb"(?s)DATASET +POLYDATA.*?\nPOINTS +(\d+) +(\w+) *\r?\n", data)
    if found is None:
        raise ValueError("it is not polydata; save a volume as NRRD")
    points = numbers(found.end(), 3 * int(found[1]), found[2]).reshape(-1, 3).astype(float)
    faces = []
    for part in re.finditer(rb"(POLYGONS|TRIANGLE_STRIPS) +(\d+) +(\d+) *\r?\n", data):
        count, length = int(part[2]), int(part[3])
        arrays = re.compile(rb"(?:OFFSETS|CONNECTIVITY) +(\w+) *\r?\n").finditer(data, part.end())
        if data.startswith(b"OFFSETS", part.end()):  # Since version 5 of the format.
            offsets, corners = (
                numbers(each.end(), size, each[1]).astype(int)
                for size, each in zip((count, length), arrays, strict=False)
            )
            cells = np.split(corners, offsets[1:-1])
        else:
            rest, cells = numbers(part.end(), length, b"int").astype(int), []
            while len(rest):
                cells.append(rest[1 : 1 + rest[0]])
                rest = rest[1 + max(rest[0], 0) :]
        for cell in map(np.ndarray.tolist, cells):
            for n in range(len(cell) - 2):
                if part[1] == b"POLYGONS":
                    faces.append((cell[0], cell[n + 1], cell[n + 2]))
                else:
                    faces.append((cell[n + n % 2], cell[n + 1 - n % 2], cell[n + 2]))
    return points[np.array(faces, int).reshape(-1, 3)]


def _closed(path: Path, triangles: Array) -> tuple[Array, bool]:
    """The surface with its holes capped, and whether its faces agree on which side is out.

    Marching cubes leaves a hole wherever a mask touches the edge of its grid.
    """
    from scipy.sparse import coo_array, csgraph

    corners = np.ascontiguousarray(triangles.reshape(-1, 3).round(4) + 0.0).view("V24").ravel()
    _, first, starts = np.unique(corners, return_index=True, return_inverse=True)
    points, ends = triangles.reshape(-1, 3)[first], np.roll(starts.reshape(-1, 3), -1, 1).ravel()
    keys = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    keys, edge_of, uses = np.unique(keys, return_inverse=True, return_counts=True)
    edges = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    balance = np.bincount(edge_of, np.sign(ends - starts))
    on_rim = (uses % 2 == 1) & (edges[:, 0] != edges[:, 1])
    # A cap runs along each edge of the rim the other way from the face that is there.
    rim = np.where(balance[on_rim, None] > 0, edges[on_rim, ::-1], edges[on_rim])
    graph = coo_array((np.ones(len(rim)), rim.T.astype(np.int32)), shape=(len(points),) * 2)
    hole = csgraph.connected_components(graph, directed=False)[1][rim[:, 0]]
    sums = np.column_stack([np.bincount(hole, axis) for axis in points[rim].mean(axis=1).T])
    middles = sums[hole] / np.bincount(hole)[hole, None]
    caps = np.concatenate([points[rim], middles[:, None]], axis=1)
    if _area(caps) > _LARGEST_HOLES * _area(triangles):
        raise InputError(
            f"{path} is not a closed surface, so it has no inside. Fill its holes, as Slicer's "
            "Surface Toolbox does, or give the mask that it was made from."
        )
    return np.concatenate([triangles, caps]), bool((np.abs(balance) <= on_rim).all())


def _area(triangles: Array) -> float:
    sides = triangles[:, 1:] - triangles[:, :1]
    return float(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2)

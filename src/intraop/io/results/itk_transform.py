"""ITK's transform files, which 3D Slicer loads and saves: ``.tfm``, ``.h5`` and ``.mat``."""

import re
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.geometry.deformation import Warp
from intraop.geometry.transforms import LPS_FROM_RAS, affine, apply
from intraop.io.sources import read_document, reading

Stored = tuple[str, Array, Array]
"""A transform's class, parameters and fixed parameters."""
_FADE = 5
"""Voxels of a displacement field over which it falls to nothing."""


def read_itk_transform(path: Path) -> Array:
    """The matrix of a linear 3D transform, or of a composite of them."""
    data = read_document(path)
    with reading(path, "an ITK transform"):
        if data.startswith(b"\x89HDF"):
            stored = _in_hdf5(path)
        else:
            stored = _in_text(data.decode()) if data.startswith(b"#") else _in_matlab(path)
        parts = stored[1:] if stored[0][0].startswith("Composite") else stored[:1]
        matrix = np.eye(4)
        for kind, parameters, fixed in parts:  # ITK applies the last first.
            matrix = matrix @ _matrix(path, kind, parameters, fixed)
    return matrix


def write_itk_transform(path: Path, ct_from_reference: Array) -> None:
    """The transform that moves the CT onto the live images in Slicer.

    An ITK file maps fixed to moving points in LPS, and Slicer takes the reference frame for RAS.
    """
    _write(path, [_affine(ct_from_reference)])


def write_itk_deformation(path: Path, warp: Warp) -> None:
    """The same with the deformation: an affine transform, and then a displacement field.

    Beyond the liver the field fades to nothing, which is what ITK takes it for outside its grid.
    """
    grid = warp.shape.grid
    placed = grid.with_array(grid.array + 1).points()
    moves = warp.to_ct(apply(np.linalg.inv(warp.placed_from_reference), placed)) - placed
    field = np.pad(
        moves.reshape(*grid.array.shape, 3), [(_FADE,) * 2] * 3 + [(0, 0)], "linear_ramp"
    )
    origin = placed[0] - _FADE * grid.spacing_mm
    fixed = np.r_[field.shape[2::-1], origin, grid.spacing_mm, np.eye(3).ravel()]
    displacements = ("DisplacementFieldTransform", field.round(2), fixed)
    _write(path, [displacements, _affine(warp.placed_from_reference)])  # The last acts first.


def _affine(ct_from_reference: Array) -> Stored:
    matrix = ct_from_reference @ LPS_FROM_RAS
    return "AffineTransform", np.r_[matrix[:3, :3].ravel(), matrix[:3, 3]], np.zeros(3, int)


def _write(path: Path, transforms: list[Stored]) -> None:
    def text(numbers: Array) -> str:
        return " ".join(map(str, numbers.ravel().tolist()))

    blocks = ["CompositeTransform_double_3_3\n"] * (len(transforms) > 1) + [
        f"{kind}_double_3_3\nParameters: {text(own)}\nFixedParameters: {text(fixed)}\n"
        for kind, own, fixed in transforms
    ]
    numbered = (f"#Transform {n}\nTransform: {block}" for n, block in enumerate(blocks))
    path.write_text("#Insight Transform File V1.0\n" + "".join(numbered), "ascii", newline="\n")


def _in_text(text: str) -> list[Stored]:
    stored = []
    for block in re.split(r"(?m)^Transform:", text)[1:]:
        lines = dict(re.findall(r"(?m)^(\w+):(.*)", block))
        own, fixed = (
            np.array(lines.get(k, "").split(), float) for k in ("Parameters", "FixedParameters")
        )
        stored.append((block.split()[0], own, fixed))
    return stored


def _in_matlab(path: Path) -> list[Stored]:
    from scipy.io import loadmat

    arrays = loadmat(path)
    return [(k, v.ravel(), arrays["fixed"].ravel()) for k, v in arrays.items() if "Transform" in k]


def _in_hdf5(path: Path) -> list[Stored]:
    import h5py

    def numbers(group: h5py.Group, name: str) -> Array:
        # Before ITK 4.13 the names were misspelt. A grid's millions of numbers are not needed.
        found = group.get(f"Transform{name}", group.get(f"Tranform{name}"))
        return np.zeros(0) if found is None or not found.size else found[:16]

    with h5py.File(path, "r") as file:
        groups = [file["TransformGroup"][key] for key in sorted(file["TransformGroup"], key=int)]
        return [
            (
                g["TransformType"][0].decode(),
                numbers(g, "Parameters"),
                numbers(g, "FixedParameters"),
            )
            for g in groups
        ]


def _matrix(path: Path, stored_kind: str, numbers: Array, fixed: Array) -> Array:
    from scipy.spatial.transform import Rotation

    kind = stored_kind.partition("_")[0] if stored_kind.endswith("_3_3") else ""
    kind = kind.removesuffix("Transform")
    if kind in ("Identity", "Translation"):
        return affine(np.eye(3), numbers if kind == "Translation" else np.zeros(3))
    if kind in ("Affine", "MatrixOffsetTransformBase", "Rigid3D", "FixedCenterOfRotationAffine"):
        linear, shift = numbers[:9].reshape(3, 3), numbers[9:12]
    elif kind == "Euler3D":
        order, axes = ("ZYX", [2, 1, 0]) if fixed[3:].any() else ("ZXY", [2, 0, 1])
        linear, shift = Rotation.from_euler(order, numbers[axes]).as_matrix(), numbers[3:6]
    elif kind == "QuaternionRigid":
        linear, shift = Rotation.from_quat(numbers[:4]).as_matrix(), numbers[4:7]
    elif kind in ("Versor", "VersorRigid3D", "Similarity3D", "ScaleVersor3D"):
        turn = Rotation.from_quat([*numbers[:3], np.sqrt(max(1 - numbers[:3] @ numbers[:3], 0))])
        linear = turn.as_matrix() * (numbers[6:] if len(numbers) > 6 else 1)
        shift = np.zeros(3) if kind == "Versor" else numbers[3:6]
    else:
        raise InputError(
            f"{path} holds a transform that is not linear and 3D, or of a rare class "
            f"({stored_kind[:50]}). Save it from Slicer as a linear transform."
        )
    centre = fixed[:3] if len(fixed) else np.zeros(3)
    return affine(linear, centre + shift - linear @ centre)

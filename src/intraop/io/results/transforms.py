"""The registration as a file: our JSON, and the ITK transform that 3D Slicer loads."""

from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.geometry.transforms import LPS_FROM_RAS, affine, is_rigid
from intraop.io.results.registration import read_registration
from intraop.io.sources import Format, PathLike, format_of


def read_transform(path: PathLike) -> Array:
    """``ct_from_reference`` from a ``registration.json``, its folder, or an ITK transform file."""
    path = Path(path)
    if path.is_dir():
        path /= "registration.json"
    found = format_of(path)
    if found is Format.JSON:
        matrix = _read_registration(path)
    elif found is Format.ITK_TRANSFORM:
        matrix = _read_itk(path) @ LPS_FROM_RAS
    else:
        raise InputError(f"{path} is {found}; it must be a registration.json or an ITK transform.")
    if not is_rigid(matrix, tolerance=0.01):
        raise InputError(f"{path} does not hold a rigid 4×4 transform (a rotation and a shift).")
    return matrix


def write_itk_transform(path: Path, ct_from_reference: Array) -> None:
    """The transform that moves the CT onto the live images in Slicer.

    An ITK file maps fixed to moving points in LPS, and Slicer takes the reference frame for RAS.
    """
    matrix = ct_from_reference @ LPS_FROM_RAS
    numbers = " ".join(map(str, [*matrix[:3, :3].ravel().tolist(), *matrix[:3, 3].tolist()]))
    path.write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0 0\n",
        encoding="ascii",
        newline="\n",
    )


def _read_registration(path: Path) -> Array:
    registration = read_registration(path)
    if not registration.ok or registration.ct_from_reference is None:
        raise InputError(f"{path} has the status 'failed'; only an 'ok' one can be a start.")
    return registration.ct_from_reference


def _read_itk(path: Path) -> Array:
    import SimpleITK

    try:
        transform = SimpleITK.ReadTransform(str(path))
    except RuntimeError as error:
        raise InputError(f"{path} cannot be read as an ITK transform.") from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path} holds a transform that is not linear and 3D.")
    origin, *ends = (
        np.array(transform.TransformPoint(point.tolist())) for point in np.eye(4, 3, -1)
    )
    return affine((ends - origin).T, origin)

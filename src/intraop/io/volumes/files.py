"""Volumes in any format."""

from pathlib import Path
from typing import Literal

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io import limits
from intraop.io.metaimage_nrrd import Header, Samples, read_header, write_metaimage_or_nrrd
from intraop.io.sources import Format, PathLike, format_of, is_path, reading

Space = Literal["ct", "reference"]
"""Slicer takes a tracker's reference frame for RAS, so its files hold that frame turned to LPS."""

VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def read_volume(path: PathLike | Volume, series: str | None = None) -> Volume:
    """Read a CT or another volume from NIfTI, NRRD, MetaImage or DICOM.

    Parameters
    ----------
    series
        Which series of a DICOM folder. Without it, the error lists them.

    Returns
    -------
    Volume
        Values ``[slice, row, column]``, in Hounsfield units for a CT, placed in LPS millimetres.

    Examples
    --------
    >>> scan = intraop.read_volume("ct.nii.gz")
    >>> scan.array.ndim, scan.world_from_voxel.shape
    (3, (4, 4))
    """
    if isinstance(path, Volume):
        return path
    if not is_path(path):
        raise InputError("A volume is a path or a Volume; a bare array does not say where it lies.")
    path = Path(path)
    found = format_of(path)
    if found in (Format.FOLDER, Format.DICOM):
        from intraop.io.dicom.index import find_series
        from intraop.io.dicom.volume import read_series

        volume: Volume = read_series(path, find_series(path, "volume", series)[0])
    elif found is Format.NIFTI:
        from intraop.io.volumes.nifti import read_nifti

        volume = read_nifti(path)
    elif found is Format.METAIMAGE_NRRD:
        volume, *others = read_layers(read_header(path))
        if others:
            raise InputError(f"{path} holds {len(others) + 1} layers or phases, not one volume.")
    else:
        raise InputError(f"{path} is {found}; a volume is NIfTI, NRRD, MetaImage or DICOM.")
    _check_grid(path, volume.world_from_voxel)
    return volume


def read_layers(header: Header) -> list[Volume]:
    """The volumes of a NRRD or MetaImage file: one, or one for each layer of a segmentation."""
    path = header.path
    if header.is_recording:
        raise InputError(f"{path} is a run of 2D frames, not a volume.")
    limits.check_voxels(path, header.sizes, header.dtype.itemsize)
    extra = [axis for axis, kind in enumerate(header.kinds[::-1]) if kind != "domain"]
    if len(header.sizes) != 3 and (len(header.sizes), len(extra)) != (4, 1):
        raise InputError(f"{path} has the size {header.sizes}, which is not a 3D volume.")
    with reading(path, "a volume"):
        grid = header.world_from_voxel()
    _check_grid(path, grid)
    array = Samples(header, 1)[0].reshape(header.sizes[::-1])
    layers = [array] if array.ndim == 3 else np.moveaxis(array, extra[0], 0)
    return [Volume(layer, grid) for layer in layers]


def check_volume_name(path: PathLike) -> None:
    """Refuse a name that `write_volume` has no format for."""
    if not str(path).endswith(VOLUME_SUFFIXES):
        raise InputError(f"{path} must end in one of {', '.join(VOLUME_SUFFIXES)}.")


def write_volume(path: PathLike, volume: Volume, space: Space = "ct") -> None:
    """Write in the format of the suffix, so that Slicer shows it on the CT or the live images."""
    check_volume_name(path)
    array = volume.array.astype(np.uint8) if volume.array.dtype == bool else volume.array
    grid = volume.world_from_voxel if space == "ct" else LPS_FROM_RAS @ volume.world_from_voxel
    if str(path).endswith((".nii", ".nii.gz")):
        from intraop.io.volumes.nifti import write_nifti

        write_nifti(Path(path), Volume(array, grid))
    else:
        write_metaimage_or_nrrd(Path(path), Volume(array, grid))


def _check_grid(path: Path, world_from_voxel: Array) -> None:
    steps = world_from_voxel[:3, :3]
    if not np.isfinite(world_from_voxel).all() or abs(np.linalg.det(steps)) < 1e-9:
        raise InputError(f"{path} states a voxel size or direction of zero, or not a number.")

"""Volumes in any format."""

from pathlib import Path
from typing import Literal

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io import limits
from intraop.io.metaimage_nrrd import Raster, Samples, read_raster
from intraop.io.sources import Format, PathLike, format_of, reading

Space = Literal["ct", "reference"]
"""Slicer takes a tracker's reference frame for RAS, so its files hold that frame turned to LPS."""

VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def read_volume(path: PathLike, series: str | None = None) -> Volume:
    """Read NIfTI, NRRD, MetaImage or DICOM. ``series`` chooses among those of a DICOM folder."""
    return read_placed_volume(Path(path), series)[0]


def read_placed_volume(path: Path, series: str | None = None) -> tuple[Volume, str | None]:
    """The volume, and its DICOM frame of reference if it has one."""
    found, frame_of_reference = format_of(path), None
    if found in (Format.FOLDER, Format.DICOM):
        from intraop.io.dicom.index import find_series
        from intraop.io.dicom.volume import read_series

        chosen = find_series(path, "volume", series)[0]
        volume = read_series(path, chosen)
        frame_of_reference = chosen.first.header.get("FrameOfReferenceUID")
    elif found is Format.NIFTI:
        from intraop.io.volumes.nifti import read_nifti

        volume = read_nifti(path)
    elif found is Format.RASTER:
        volume, *others = read_layers(read_raster(path))
        if others:
            raise InputError(f"{path} holds {len(others) + 1} layers or phases, not one volume.")
    else:
        raise InputError(f"{path} is {found}; a volume is NIfTI, NRRD, MetaImage or DICOM.")
    _check_grid(path, volume.world_from_voxel)
    return volume, frame_of_reference


def read_layers(raster: Raster) -> list[Volume]:
    """The volumes of a NRRD or MetaImage file: one, or one for each layer of a segmentation."""
    path = raster.path
    if raster.is_recording:
        raise InputError(f"{path} is a run of 2D frames, not a volume.")
    limits.check_voxels(path, raster.sizes, raster.dtype.itemsize)
    extra = [axis for axis, kind in enumerate(raster.kinds[::-1]) if kind != "domain"]
    if len(raster.sizes) != 3 and (len(raster.sizes), len(extra)) != (4, 1):
        raise InputError(f"{path} has the size {raster.sizes}, which is not a 3D volume.")
    with reading(path, "a volume"):
        grid = raster.world_from_voxel()
    _check_grid(path, grid)
    array = Samples(raster, 1)[0].reshape(raster.sizes[::-1])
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
        return
    import SimpleITK

    image = SimpleITK.GetImageFromArray(array)
    image.SetOrigin(grid[:3, 3].tolist())
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((grid[:3, :3] / volume.spacing_mm).ravel().tolist())
    try:
        SimpleITK.WriteImage(image, str(path), useCompression=True)
        Samples(read_raster(Path(path)), 1)[0]  # ITK does not report every short write.
    except (RuntimeError, InputError) as error:
        raise OSError("the disk may be full") from error


def _check_grid(path: Path, world_from_voxel: Array) -> None:
    steps = world_from_voxel[:3, :3]
    if not np.isfinite(world_from_voxel).all() or abs(np.linalg.det(steps)) < 1e-9:
        raise InputError(f"{path} states a voxel size or direction of zero, or not a number.")

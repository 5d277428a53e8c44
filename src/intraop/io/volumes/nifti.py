"""NIfTI volumes. Their matrix is kept as it is, so a sheared one is placed correctly."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from defusedxml import ElementTree
from zlib_ng import gzip_ng

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.io import limits
from intraop.io.sources import reading


def read_nifti(path: Path) -> Volume:
    with reading(path, "NIfTI"):
        image = _load(path)
        header, stored = image.header, image.dataobj
        sizes = header.get_data_shape()
        limits.check_voxels(path, sizes, header.get_data_dtype().itemsize)
        if len(sizes) < 3 or math.prod(sizes[3:]) > 1:
            raise InputError(f"{path} has the size {sizes}; it must hold one 3D volume.")
        if not (header["sform_code"] or header["qform_code"]):
            raise InputError(f"{path} does not say how it lies in the patient (no sform or qform).")
        mm = {"meter": 1000, "micron": 0.001}.get(header.get_xyzt_units()[0], 1)
        grid = np.diag([mm, mm, mm, 1]) @ LPS_FROM_RAS @ header.get_best_affine()
        if header["sform_code"] and header["qform_code"]:
            _check_agreement(path, mm * header.get_sform(), mm * header.get_qform(), sizes[:3])
        if stored.dtype.kind not in "iuf":
            raise ValueError(f"its voxels are of type {stored.dtype}")
        # A slice at a time, since nibabel would fill memory for whatever the header claims.
        array = np.empty(sizes[2::-1], stored.dtype)
        with (gzip_ng.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            stream.seek(stored.offset)
            if any(stream.readinto(plane.data) < plane.nbytes for plane in array.view("u1")):
                raise InputError(f"{path} is cut short.")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if (stored.slope, stored.inter) != (1, 0):
            array = array.astype(np.float32)
            array *= stored.slope
            array += stored.inter
    return Volume(array, grid)


def nifti_label_names(path: Path) -> dict[int, str]:
    """The class names that TotalSegmentator keeps in a header extension."""
    with reading(path, "NIfTI"):
        for extension in _load(path).header.extensions:
            if b"<LabelTable" in extension.content:
                labels = ElementTree.fromstring(extension.content.strip(b"\0 \n")).iter("Label")
                return {int(label.attrib["Key"]): (label.text or "").strip() for label in labels}
    return {}


def write_nifti(path: Path, volume: Volume) -> None:
    image = nibabel.Nifti1Image(volume.array.T, LPS_FROM_RAS @ volume.world_from_voxel)
    image.set_sform(image.affine, "scanner")
    image.set_qform(image.affine, "scanner")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)


def _check_agreement(path: Path, sform: Array, qform: Array, sizes: tuple[int, ...]) -> None:
    """ITK and Slicer prefer one of the two matrices, and nibabel the other."""
    axes = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
    sheared = np.abs(axes.T @ axes - np.eye(3)).max() > 1e-4  # Which a qform cannot be.
    corners = np.array(list(np.ndindex(2, 2, 2))) * (0 if sheared else sizes)
    apart = np.linalg.norm(apply(sform, corners) - apply(qform, corners), axis=1).max()
    if apart > 0.5:
        raise InputError(
            f"{path} states two places that are up to {apart:.3g} mm apart (its qform and sform), "
            "and programs differ in which they take. Load it in Slicer, check it against the CT, "
            "and save it again."
        )


def _load(path: Path) -> Any:
    return nibabel.load(path, mmap=False)

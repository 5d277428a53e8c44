"""RT Structure Sets, as planning systems write them: contours on the planes of a scan."""

from collections import defaultdict
from functools import partial

import numpy as np
from pydicom.dataset import Dataset

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import affine
from intraop.io import limits
from intraop.io.dicom.file import DicomFile, coded_term, reading_dicom
from intraop.io.dicom.slices import distinct, slabs
from intraop.io.outlines import fill_contours, voxel_size_mm
from intraop.io.segment import Segment

_WHAT = "an RT Structure Set"


def structure_set_segments(file: DicomFile) -> list[Segment]:
    """Each structure with closed contours, on a grid of its own. It needs no CT."""
    header = file.header
    with reading_dicom(file.path, _WHAT):
        drawn = {
            item.ReferencedROINumber: contours
            for item in header.get("ROIContourSequence") or []
            if (contours := _contours(item))
        }
        if not drawn:
            raise InputError(f"{file.path} holds no closed contours.")
        every = [contour for contours in drawn.values() for contour in contours]
        if not all(np.abs(contour).max() < 1e4 for contour in every):
            raise ValueError("a contour lies metres away, or is not a number")
        terms = {
            item.get("ReferencedROINumber"): coded_term(item, "RTROIIdentificationCodeSequence")
            for item in header.get("RTROIObservationsSequence") or []
        }
        return [
            Segment(
                str(roi.get("ROIName", "")),
                int(roi.ROINumber),
                partial(
                    _mask,
                    file,
                    drawn[roi.ROINumber],
                    every,
                    roi.get("ReferencedFrameOfReferenceUID"),
                ),
                term=terms.get(roi.ROINumber, ""),
            )
            for roi in header.StructureSetROISequence
            if roi.ROINumber in drawn
        ]


def _contours(item: Dataset) -> list[Array]:
    found = []
    for contour in item.get("ContourSequence") or []:
        if contour.get("ContourGeometricType", "").startswith("CLOSED"):
            # From the raw text, since pydicom would make an object of each number.
            text = contour.get_item("ContourData").value or b"0\\0\\0"
            found.append(np.array(text.strip(b" \0").split(b"\\"), float).reshape(-1, 3))
    return [points for points in found if len(points) > 2]


def _mask(file: DicomFile, contours: list[Array], every: list[Array], frame: str | None) -> Volume:
    axes = _axes(contours)
    flat = [points @ axes for points in contours]
    if max(np.ptp(points[:, 2]) for points in flat) > 0.5:
        raise InputError(f"{file.path} has a structure whose contours are not on parallel planes.")
    # The other structures show the scan's planes, and so whether this one skips any.
    level = [each.mean() for points in every if np.ptp(each := points @ axes[:, 2]) <= 0.5]
    heights = distinct(np.array(level))[0]
    below, above = slabs(heights)
    planes = defaultdict(list)
    for points in flat:
        planes[np.abs(heights - points[:, 2].mean()).argmin()].append(points[:, :2])
    low, high = np.vstack(flat).min(axis=0), np.vstack(flat).max(axis=0)
    low[2], high[2] = below[min(planes)], above[max(planes)]
    pixel, thinnest = voxel_size_mm(high - low), (above - below)[list(planes)].min()
    # Where slices vary in thickness, thin voxels keep each one's faces in place.
    even = np.ptp((above - below)[min(planes) : max(planes) + 1]) < 0.1 * thinnest
    count = max(round((high - low)[2] / (thinnest if even else max(thinnest / 4, pixel))), 1)
    voxel = np.array([pixel, pixel, (high - low)[2] / count])
    origin = low - voxel / 2
    columns, rows = np.ceil((high - low)[:2] / pixel).astype(int) + 3
    limits.check_voxels(file.path, (columns, rows, count + 2))
    mask = np.zeros((count + 2, rows, columns), bool)
    centres = origin[2] + voxel[2] * np.arange(count + 2)
    for plane, outlines in planes.items():
        inside = fill_contours([(each - origin[:2]) / pixel for each in outlines], (rows, columns))
        mask[(below[plane] <= centres) & (centres < above[plane])] = inside
    return Volume(mask, affine(axes * voxel, axes @ origin), frame and str(frame))


def _axes(contours: list[Array]) -> Array:
    """As columns: two directions in the contours' planes, and their normal."""
    centred = np.vstack([points - points.mean(axis=0) for points in contours])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    x = np.eye(3)[int(abs(normal[0]) > 0.7)]
    x = x - normal * (x @ normal)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(normal, x), normal])

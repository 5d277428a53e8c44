"""Smooth fields made from masks on grids with equal spacing."""

import cv2
import numpy as np

from intraop.geometry.transforms import Array
from intraop.geometry.volume import Volume


def blurred(volume: Volume, sigma_mm: float) -> Volume:
    """A Gaussian blur as float32, several times faster than SciPy's."""
    sigma = sigma_mm / volume.spacing_mm[0]
    kernel = cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
    values = np.array(volume.array, np.float32, order="C")
    for plane in values:
        cv2.sepFilter2D(plane, -1, kernel, kernel, plane, borderType=cv2.BORDER_REPLICATE)
    columns = values.reshape(len(values), -1)
    columns = cv2.sepFilter2D(
        columns, -1, np.ones(1, np.float32), kernel, borderType=cv2.BORDER_REPLICATE
    )
    return volume.with_array(columns.reshape(values.shape))


def signed_distance(mask: Volume, limit_mm: float) -> Volume:
    """Millimetres to the mask's surface, negative inside, and at most ``limit_mm``."""
    spacing = mask.spacing_mm[0]
    limit = int(np.ceil(limit_mm / spacing + 0.5))
    inside = mask.array > 0.5
    voxels = _distance_to(inside, limit) - _distance_to(~inside, limit)
    voxels -= np.copysign(np.float32(0.5), voxels)  # The surface lies between voxel centres.
    return mask.with_array(np.clip(voxels * np.float32(spacing), -limit_mm, limit_mm))


def _distance_to(mask: Array, limit: int) -> Array:
    """In voxels: within each slice by OpenCV, then the least over the slices around it."""
    flat = np.stack(
        [
            cv2.distanceTransform(np.uint8(~plane), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            for plane in mask
        ]  # type: ignore[call-overload]
    )
    flat = np.rint(np.minimum(flat, limit) ** 2).astype(np.int16)
    rise = (np.arange(-limit, limit + 1, dtype=np.int16) ** 2)[:, None, None]
    squared = np.empty_like(flat)
    for k in range(len(flat)):
        low, high = max(k - limit, 0), min(k + limit + 1, len(flat))
        squared[k] = (flat[low:high] + rise[low - k + limit : high - k + limit]).min(axis=0)
    return np.sqrt(squared, dtype=np.float32)

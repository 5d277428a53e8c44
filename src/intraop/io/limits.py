"""The largest inputs that are read. Each is checked on a header, before memory is set aside."""

import math
from collections.abc import Sequence
from pathlib import Path

from intraop.errors import InputError

FRAME_SIDE = 8192
FRAMES = 200_000
TRANSFORMS = 32
VOLUME_BYTES = 2 * 2**30
HEADER_BYTES = 256 * 2**20
DOCUMENT_BYTES = 256 * 2**20


def check_frames(path: Path, columns: int, rows: int, frames: int = 1) -> None:
    if min(columns, rows, frames) <= 0:
        raise InputError(f"{path} holds no images.")
    if max(columns, rows) > FRAME_SIDE:
        raise InputError(
            f"{path} claims images of {columns}×{rows} pixels; the limit is {FRAME_SIDE} a side."
        )
    if frames > FRAMES:
        raise InputError(f"{path} claims {frames:,} frames; the limit is {FRAMES:,}.")


def check_voxels(path: Path, sizes: Sequence[int], voxel_bytes: int = 2) -> None:
    if min(sizes) <= 0:
        raise InputError(f"{path} holds no voxels.")
    if math.prod(sizes) * max(voxel_bytes, 2) > VOLUME_BYTES:
        raise InputError(
            f"{path} claims {'×'.join(map(str, sizes))} voxels; the limit is "
            f"{VOLUME_BYTES // max(voxel_bytes, 2):,} of their type."
        )

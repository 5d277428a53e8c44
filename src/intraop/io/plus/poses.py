"""The pose of each frame of a recording, from its transforms and a calibration."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.plus.calibration import Chain, find_chain, implausible
from intraop.io.run import Link, Run, Scale, pixel_size_mm


def calibrated(run: Run, fixed: Mapping[Link, Array], usable: Array | None = None) -> Run:
    """``run`` with poses, or with the reason why it has none. Only ``usable`` frames get one."""
    moving = moving_links(run, fixed)
    # PLUS keeps the calibration of the whole image when it crops a recording.
    start = "CroppedImage" if any("CroppedImage" in link for link in moving) else "Image"
    try:
        chain = find_chain(moving, fixed, start)
        poses = _poses(chain, moving, np.ones(len(run), bool) if usable is None else usable, run)
    except InputError as error:
        return replace(run, tracking=replace(run.tracking, fault=str(error)))
    valid = np.isfinite(poses[:, 0, 0])
    if not valid.all():
        run = run.noting(f"{(~valid).sum()} of {len(run)} frames have no valid pose.")
    if chain.frames[-1] != "Reference":
        run = run.noting("There is no reference marker: poses are in the tracker's own frame.")
    return replace(
        run,
        scale=Scale(pixel_size_mm(poses[valid.argmax()]), f"calibration ({chain})"),
        tracking=replace(run.tracking, poses=poses, chain=str(chain)),
    )


def moving_links(run: Run, fixed: Mapping[Link, Array]) -> dict[Link, Array]:
    """The run's transforms, without constant ones that the calibration replaces."""
    return {
        link: matrices
        for link, matrices in run.transforms.items()
        if _varies(matrices) or not (link in fixed or link[::-1] in fixed)
    }


def _poses(chain: Chain, moving: Mapping[Link, Array], usable: Array, run: Run) -> Array:
    poses, fault = np.full((len(run), 4, 4), np.nan), None
    for index in np.flatnonzero(usable):
        pose = chain.pose({link: moving[link][index] for link in chain.moving})
        if pose is not None and (why := implausible(pose, run.size)):
            fault = fault or why
        else:
            poses[index] = pose
    if np.isnan(poses).all():
        never = ["To".join(link) for link in chain.moving if np.isnan(moving[link]).all()]
        cause = f"{' and '.join(never)} is never valid" if never else "no frame is valid"
        raise InputError(fault or f"on the chain {chain}, {cause}")
    return poses


def _varies(matrices: Array) -> bool:
    valid = matrices[np.isfinite(matrices).all(axis=(1, 2))]
    return len(valid) > 0 and bool((valid != valid[0]).any())

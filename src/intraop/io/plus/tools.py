"""The pose of a needle or another tracked tool, in the reference frame of the images."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.plus.calibration import Chain, find_chain
from intraop.io.plus.poses import moving_links
from intraop.io.run import Link, Run


def tool_chain(
    name: str, reference: str, moving: Collection[Link], fixed: Mapping[Link, Array]
) -> Chain | None:
    """The way from the tool's frame to ``reference``, if there is one."""
    try:
        chain = find_chain(moving, fixed, name)
    except InputError:
        return None
    return chain if chain.frames[-1] == reference else None


def no_tool(name: str, moving: Collection[Link], fixed: Mapping[Link, Array]) -> str:
    """The message for a tool that no chain reaches."""
    frames = ", ".join(sorted({frame for link in [*moving, *fixed] for frame in link}))
    return (
        f"No tracked frame is named {name!r}"
        + (f"; there are {frames}" if frames else "")
        + ". A tip's own calibration comes with the PLUS configuration, as `calibration`."
    )


def with_tool(run: Run, name: str, fixed: Mapping[Link, Array]) -> Run:
    """``run`` with the tool's pose in each frame's ``tools``."""
    run.require_poses()
    if name in run.tracking.tools:
        return run
    moving = moving_links(run, fixed)
    chain = tool_chain(name, run.reference_name or "Reference", moving, fixed)
    if chain is None:
        known = [*moving, *((tool, tool) for tool in run.tracking.tools)]
        raise InputError(f"{run.path}: {no_tool(name, known, fixed)}")
    poses = np.full((len(run), 4, 4), np.nan)
    for index in range(len(run)):
        poses[index] = chain.pose({link: moving[link][index] for link in chain.moving})
    if hidden := int(np.isnan(poses[:, 0, 0]).sum()):
        run = run.noting(f"The needle is hidden in {hidden} of {len(run)} frames.")
    return replace(run, tracking=replace(run.tracking, tools={**run.tracking.tools, name: poses}))

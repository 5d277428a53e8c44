"""Gives each frame of a run the transforms of a pose table's tools."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.pose_tables.columns import words_of
from intraop.io.pose_tables.tools import Tool, read_tools
from intraop.io.run import Link, Run, Tracking

_PROBE = re.compile(r"probe|transducer|ultrasound|\bus\b|image")
_REFERENCE = re.compile(r"\bref\b|reference|patient|\bdrb\b|\bdrf\b")
_INSTRUMENT = re.compile(r"needle|stylus|pointer|ablation|biopsy|antenna|electrode|cryo")
_LONGEST_GAP_S = 0.25
_SAME_CLOCK_S = 1.0


def with_pose_table(run: Run, path: Path, calibrated: Collection[str]) -> Run:
    """``run`` with the table's transforms and times. ``calibrated``: the calibration's frames."""
    tools = read_tools(path)
    transforms, times_s = {}, run.times_s
    for link, tool in _links(path, tools, calibrated).items():
        if tool.fault and (len(tools) == 1 or link[0] in ("Probe", "Reference")):
            raise tool.fault
        places = _rows_of_frames(tool, run)
        if places is None:
            transforms[link] = _at_times(tool, _frame_times(tool, run))
            continue
        transforms[link] = np.where((places >= 0)[:, None, None], tool.matrices[places], np.nan)
        if tool.times_s is not None and (places >= 0).all():
            times_s = tool.times_s[places]
    return replace(run, times_s=times_s, tracking=Tracking(transforms=transforms))


def _links(path: Path, tools: list[Tool], calibrated: Collection[str]) -> dict[Link, Tool]:
    """The transform that each tool is, by its name. A tool that is alone is the probe."""
    known = {words_of(frame): frame for frame in calibrated}
    names = [tool.name for tool in tools]
    references = [name for name in names if _REFERENCE.search(name) and " to " not in name]
    candidates = [n for n in names if n not in references and not _INSTRUMENT.search(n)]
    probes = (
        [name for name in candidates if name in known and name != "tracker"]
        or [name for name in candidates if _PROBE.search(name)]
        or candidates
    )
    if not all(" to " in name for name in names) and (len(probes) != 1 or len(references) > 1):
        raise InputError(
            f"{path} does not say which of its tools ({', '.join(names)}) is on the probe. "
            "Put 'probe' in that one's name, and 'reference' in the reference marker's."
        )
    links = {}
    for tool in tools:
        source, _, target = tool.name.partition(" to ")
        if not target:
            target = "reference" if len(tools) == 1 else "tracker"
            if source in references:
                source = "reference"
            elif source in probes and source not in known:
                source = "probe" if tool.rigid else "image"
            elif instrument := re.search(r"^port .*?\b(needle|stylus)\b", source):
                source = instrument[1]
        frames = [known.get(words, words.title().replace(" ", "")) for words in (source, target)]
        links[frames[0], frames[1]] = tool
    return links


def _rows_of_frames(tool: Tool, run: Run) -> Array | None:
    """Each frame's row, or -1; by file name, by number or in order. ``None``: by time."""
    rows, count = tool.rows, len(run)
    if tool.file and run.names:
        return _rows_by_name(tool, tool.file, run)
    numbers = np.array([row.number(tool.frame) for row in rows]) if tool.frame else None
    if run.times_s is not None and tool.times_s is not None and count > 1:
        if len(rows) != count:
            return None
        # A grabber that logs a row a frame may write its video at a nominal rate.
        drift = np.ptp(np.sort(tool.times_s) - run.times_s)
        if abs(tool.times_s.min()) < _SAME_CLOCK_S and drift < np.median(np.diff(run.times_s)):
            return None
    if len(rows) == count:
        order = numbers if numbers is not None else tool.times_s
        return np.arange(count) if order is None else np.argsort(order, kind="stable")
    # Some loggers leave out the frames in which they saw nothing.
    if numbers is not None and len(rows) < count and np.ptp(numbers) >= len(rows):
        own = [re.findall(r"\d+", stem)[-1:] for stem in run.stems]
        frames = {int(digits[0]): index for index, digits in enumerate(own) if digits}
        if len(frames) == count and len({*numbers} & {*frames}) == len(rows):
            places = np.full(count, -1)
            places[[frames[number] for number in numbers]] = range(len(rows))
            return places
    what, remedy = ("pictures", "'file'") if run.names else ("frames", "'time_s'")
    raise InputError(
        f"{rows[0].path} has {len(rows)} poses for {count} {what}. "
        f"Add a {remedy} column that says which belongs to which."
    )


def _rows_by_name(tool: Tool, key: str, run: Run) -> Array:
    frames = {
        name.casefold(): index
        for names in (run.stems, run.names or [])
        for index, name in enumerate(names)
    }
    places = np.full(len(run), -1)
    for place, row in enumerate(tool.rows):
        if not row.text(key):
            continue
        name = row.file(key).name
        if (frame := frames.get(name.casefold())) is None:
            raise row.error(f"there is no picture {name!r}")
        if places[frame] >= 0:
            raise row.error(f"{name!r} has a pose already")
        places[frame] = place
    return places


def _frame_times(tool: Tool, run: Run) -> Array:
    """The frames' times on the table's clock."""
    assert tool.times_s is not None and run.times_s is not None
    start, end, length = tool.times_s.min(), tool.times_s.max(), np.ptp(run.times_s)
    if start < _SAME_CLOCK_S:
        return run.times_s
    if abs(end - start - length) <= 2 * length / (len(run) - 1):
        return run.times_s + start
    raise InputError(
        f"The poses in {tool.rows[0].path} last {end - start:.3g} s and the images {length:.3g} s, "
        "on another clock, so they cannot be matched. Count the table's times from the first frame."
    )


def _at_times(tool: Tool, times_s: Array) -> Array:
    """Poses between samples, but not across one that is missing or not valid."""
    from scipy.spatial.transform import Rotation

    assert tool.times_s is not None
    order = np.argsort(tool.times_s, kind="stable")
    known, matrices = tool.times_s[order], tool.matrices[order]
    found = np.full((len(times_s), 4, 4), np.nan)
    if len(known) < 2:
        return found
    step = np.median(np.diff(np.unique(known)))
    after = np.searchsorted(known, times_s).clip(1, len(known) - 1)
    start, end = known[after - 1], known[after]
    first, second = matrices[after - 1], matrices[after]
    between = (start < times_s) & (times_s < end) & (end - start <= min(2.5 * step, _LONGEST_GAP_S))
    between &= np.isfinite(first + second).all(axis=(1, 2))
    if between.any():
        first, second = first[between], second[between]
        share = ((times_s - start)[between] / (end - start)[between])[:, None]
        turn = Rotation.from_matrix(_axes(second)) * Rotation.from_matrix(_axes(first)).inv()
        first[:, :3, :3] = (
            Rotation.from_rotvec(share * turn.as_rotvec()).as_matrix() @ first[:, :3, :3]
        )
        first[:, :3, 3] += share * (second - first)[:, :3, 3]
        found[between] = first
    nearest = np.where(times_s - start <= end - times_s, after - 1, after)
    same = ~between & (np.abs(known[nearest] - times_s) <= min(step / 2, 0.01))
    found[same] = matrices[nearest[same]]
    return found


def _axes(matrices: Array) -> Array:
    """The rotation in each matrix, without its scales."""
    x, z = matrices[:, :3, 0], np.cross(matrices[:, :3, 0], matrices[:, :3, 1])
    axes = np.stack([x, np.cross(z, x), z], axis=2)
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)

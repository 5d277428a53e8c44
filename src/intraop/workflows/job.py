"""The steps that every job with a result folder shares."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from intraop import io
from intraop.geometry import LiverEstimate, WireEstimate
from intraop.io.results.record import as_recorded, input_entry
from intraop.models import file_hash
from intraop.report.page import Section, page
from intraop.report.timeline import Timeline
from intraop.workflows.arguments import file_arguments
from intraop.workflows.progress import Progress
from intraop.workflows.result import Result

_UNRECORDED = {"out", "series", "liver_name", "vessels_name", "target_name"}
"""They may hold a patient's name."""
NO_OPTIONS = {"progress", "truth", "attend"}
"""The keywords that no command has."""
_IN_MEMORY = "in memory"


def settings_of(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that go on record, with each input as its `Path` or as being in memory."""
    settings = {k: v for k, v in arguments.items() if k not in _UNRECORDED | NO_OPTIONS}
    for name in file_arguments(function) & settings.keys():
        if isinstance(value := settings[name], str | os.PathLike):
            settings[name] = Path(value)
        elif value is not None:
            settings[name] = _IN_MEMORY
    return settings


def paths_among(inputs: Iterable[object]) -> list[Path]:
    """The files and folders of some inputs. A run or a result in memory may stand for one."""
    given = (each.path if isinstance(each, io.Run | Result) else each for each in inputs)
    return [Path(each) for each in given if isinstance(each, str | os.PathLike)]


class Job:
    """One call of a workflow: its arguments, its estimates and, given ``out``, its folder.

    Use it in a ``with`` block, which checks before any work that nothing would be lost.

    Parameters
    ----------
    function, arguments
        The workflow, and its ``locals()`` on entry. ``job[name]`` gives an argument.
    files
        The files that it will write besides the report.
    """

    def __init__(
        self,
        command: str,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        files: Iterable[str] = (),
    ) -> None:
        self._arguments = dict(arguments)
        self.progress: Progress = self["progress"]
        self.reporting = not self["no_report"]
        self._settings = settings_of(function, arguments)
        self._estimates: dict[int, WireEstimate | LiverEstimate] = {}
        self._held = ExitStack()
        self.folder: io.ResultFolder | None = None
        if self["out"] is not None:
            self.folder = io.ResultFolder(
                self["out"],
                overwrite=self["overwrite"],
                inputs=paths_among(self[name] for name in file_arguments(function) - {"out"}),
                names=[*files, *(["report.html"] if self.reporting else [])],
            )
        self.record = self.folder.record if self.folder else {}
        self.record["command"] = command

    def __getitem__(self, name: str) -> Any:
        return self._arguments[name]

    def __enter__(self) -> Self:
        if self.folder:
            self._held.enter_context(self.folder)
        return self

    def __exit__(self, *error: Any) -> None:
        self._held.__exit__(*error)

    def begin(self, run: io.Run | None = None, models: Iterable[Path] = ()) -> None:
        """Put the settings, the models and the input on record."""
        entries: dict[str, Any] = {"input": input_entry(run)} if run else {}
        if self.folder:
            own = self._settings.get("model")
            hashes = {"own" if path == own else path.name: file_hash(path) for path in models}
            entries = {"settings": self._settings, "models": hashes, **entries}
        self.put_on_record(**entries)

    def put_on_record(self, **entries: Any) -> None:
        if self.folder:
            self.folder.write_run(**entries)
        else:
            self.record |= as_recorded(entries)

    def add(self, estimate: WireEstimate | LiverEstimate) -> None:
        """It replaces any earlier estimate of the same frame."""
        self._estimates[estimate.frame] = estimate
        if self.folder:
            self.folder.add(estimate)

    def estimates(self) -> list[Any]:
        """Those that were added, in order."""
        return [self._estimates[frame] for frame in sorted(self._estimates)]

    def describe(self, section: Section, run: io.Run) -> Section:
        """Add what is known of the input, and the settings. No file is named, nor so a patient."""
        size = "{}×{}".format(*run.size)
        spacing = "unknown, so lengths are in pixels"
        if run.spacing_mm:
            spacing = f"{run.spacing_mm[0]:.4g}×{run.spacing_mm[1]:.4g} mm: {run.spacing_source}"
        section.notes += run.notes
        section.facts += [
            ("Input", f"{run.kind}, {len(run):,} frames of {size}"),
            ("Frames a second", f"{run.fps:.4g}" if run.fps else "unknown"),
            ("Pixel size", spacing),
        ]
        section.facts += [
            (name.replace("_", " ").capitalize(), _in_words(value))
            for name, value in self._settings.items()
            if value is not None and value is not False and name != "overwrite"
        ]
        return section

    def finish(self, sections: list[Section], **fields: Any) -> Result:
        """Write the report, and give the result, with any further ``fields``."""
        in_study = self.folder is not None and (self.folder.path.parent / "batch.json").exists()
        report = page(sections, in_study=in_study) if self.reporting else None
        if report and self.folder:
            with self.folder.file("report.html") as path:
                path.write_text(report, encoding="utf-8")
        common: dict[str, Any] = {
            "estimates": self.estimates(),
            "report": report,
            "record": self.record,
            "path": self.folder and self.folder.path,
            "sections": sections,
        }
        return Result(**common | fields)


def summary(title: str, estimates: Iterable[WireEstimate | LiverEstimate]) -> Section:
    """The verdict and the headline figures, without pictures."""
    timeline = Timeline()
    for estimate in estimates:
        timeline.add(estimate)
    return timeline.section(title)


def _in_words(value: Any) -> str:
    if isinstance(value, Path):
        return "given"
    if isinstance(value, bool):
        return "yes"
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_in_words(each)}" for key, each in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        flat = all(isinstance(each, int | float | np.number) for each in value)
        return ("," if flat else " ").join(map(_in_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)

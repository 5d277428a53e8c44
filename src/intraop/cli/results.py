"""The steps that every job with a result folder shares."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from intraop.cli.options import FolderJob
from intraop.geometry import LiverEstimate, WireEstimate
from intraop.io import ResultFolder, Run
from intraop.models import file_hash
from intraop.report.page import Section, page
from intraop.report.timeline import Timeline


def open_folder(job: FolderJob, names: Iterable[str] = ()) -> ResultFolder:
    """Checks now, before any work, that nothing would be lost."""
    report = [] if job.no_report else ["report.html"]
    return ResultFolder(
        job.out, overwrite=job.overwrite, inputs=job.inputs(), names=[*names, *report]
    )


def record_job(
    out: ResultFolder, command: str, job: FolderJob, run: Run | None, models: Iterable[Path] = ()
) -> None:
    hashes = {"own" if path in job.inputs() else path.name: file_hash(path) for path in models}
    out.write_run(run, command=command, settings=job.settings(), models=hashes)


def summary(title: str, estimates: Iterable[WireEstimate | LiverEstimate]) -> Section:
    """The verdict and the headline figures, without pictures."""
    timeline = Timeline()
    for estimate in estimates:
        timeline.add(estimate)
    return timeline.section(title)


def describe(section: Section, job: FolderJob, run: Run) -> Section:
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
    for name, value in job.settings().items():
        if value not in (None, False) and name != "overwrite":
            shown = "given" if isinstance(value, Path) or value is True else str(value)
            section.facts.append((name.replace("_", " ").capitalize(), shown))
    return section


def write_report(out: ResultFolder, sections: Sequence[Section]) -> None:
    with out.file("report.html") as partial:
        partial.write_text(page(sections), encoding="utf-8")

"""Tracks the cases that have no result yet, and keeps the summary of all."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from intraop import io
from intraop.errors import InputError, JobError
from intraop.io.outputs import atomic, check_target, exclusive
from intraop.io.sources import PathLike
from intraop.report.study import Row, headline, index_page
from intraop.workflows.batch.cases import STUDY_FILES, TRACK, Case, Tracker, find_cases, options_of
from intraop.workflows.batch.cluster import track_cases
from intraop.workflows.batch.reasons import shown_reason
from intraop.workflows.batch.rows import finished_row, result_row
from intraop.workflows.extras import require
from intraop.workflows.progress import SILENT, Progress

_SUMMARY_EVERY_S = 2.0


@dataclass(frozen=True)
class Study:
    """The ``rows`` of ``summary.csv``. `open_result` reads a case from ``path / row.name``."""

    rows: list[Row]
    path: Path

    @property
    def headline(self) -> str:
        return headline(self.rows)

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each case, for ``pandas.DataFrame(study.table)``."""
        return [asdict(row) for row in self.rows]

    @property
    def report(self) -> str:
        """The text of ``index.html``."""
        linked = {row.name for row in self.rows if (self.path / row.name / "report.html").exists()}
        return index_page(self.rows, linked)


def run_batch(
    tracker: Tracker,
    cases: PathLike,
    *,
    out: PathLike,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> Study:
    """Track every case of a study, as ``intraop batch`` does. A rerun does only what is missing.

    It needs the ``cluster`` extra. Local workers are processes of their own, so a script must
    call it under ``if __name__ == "__main__":``.

    Parameters
    ----------
    tracker
        ``"wire"`` or ``"liver"``.
    cases
        A folder to search, or a CSV of cases.
    workers, scheduler
        The number of local processes, or the address of a Dask cluster to use in their place.
    overwrite
        Do every case again.
    **options
        Keywords of `track_wire` or `track_liver`, for every case that does not have its own.
    """
    if tracker not in TRACK:
        raise InputError(f"`tracker` is 'wire' or 'liver', not {tracker!r}.")
    if unknown := sorted(options.keys() - options_of(tracker).keys()):
        raise TypeError(f"run_batch() got an unexpected keyword argument {unknown[0]!r}")
    require("cluster", "distributed")
    if workers and scheduler:
        raise InputError("Give `workers` or `scheduler`, not both: a cluster has its own workers.")
    source, folder = Path(cases).absolute(), Path(out)
    with progress.stage("Finding the cases"):
        found = find_cases(tracker, source, folder, options | {"overwrite": overwrite}, progress)

    def row_of(case: Case, reason: str | None, read: Callable[[Case], Row | None]) -> Row:
        try:
            if reason is None:
                return read(case) or Row(case.name, "waiting")
        except InputError as error:
            reason = str(error)
        if case.private:  # The user's own screen may show what the summary must not.
            progress.note(f"{case.name}: {reason}")
        return Row(case.name, "failed", reason=shown_reason(case, reason, source))

    with exclusive(folder):
        _claim(folder, tracker, source, overwrite)
        rows = {c.name: row_of(c, c.problem, partial(finished_row, tracker)) for c in found}
        waiting = [case for case in found if rows[case.name].status == "waiting"]
        if len(waiting) < len(found):
            progress.note(f"{len(waiting)} of {len(found)} cases are left to do.")
        try:
            _write_summary(Study(list(rows.values()), folder))
            written = time.monotonic()
            ended = track_cases(tracker, waiting, workers, scheduler, progress)
            for case, reason in progress.steps(ended, "Cases", len(waiting)):
                rows[case.name] = row_of(case, reason, result_row)
                if time.monotonic() - written > _SUMMARY_EVERY_S:
                    with suppress(JobError):  # On Windows, an open spreadsheet locks its file.
                        _write_summary(Study(list(rows.values()), folder))
                    written = time.monotonic()
        finally:
            _write_summary(study := Study(list(rows.values()), folder))
    return study


def _claim(folder: Path, tracker: Tracker, source: Path, overwrite: bool) -> None:
    """A batch may renew its own summary, but nobody else's files."""
    own = (folder / "batch.json").exists()
    for name in STUDY_FILES:
        check_target(folder / name, overwrite or own, [source])
    with atomic(folder / "batch.json") as path:
        path.write_text(json.dumps({"format": 1, "tracker": tracker}) + "\n")


def _write_summary(study: Study) -> None:
    with atomic(study.path / "summary.csv") as path:
        io.write_table(path, [field.name for field in fields(Row)], map(astuple, study.rows))
    with atomic(study.path / "index.html") as path:
        path.write_text(study.report, encoding="utf-8", errors="replace")

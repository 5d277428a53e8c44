"""The row of each case in a study's summary. A case's folder is the only record of its state."""

from pathlib import Path
from typing import Any

import numpy as np

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Status
from intraop.io.fingerprint import is_unchanged
from intraop.io.results.record import as_recorded
from intraop.report.study import Row
from intraop.report.timeline import Timeline
from intraop.workflows.batch.cases import TRACK, Case, Tracker, options_of
from intraop.workflows.job import settings_of


def finished_row(tracker: Tracker, case: Case) -> Row | None:
    """The row of a case that has its result. One that was made otherwise raises `InputError`."""
    path = case.arguments["out"] / "run.json"
    record = None if case.arguments["overwrite"] else io.read_run_record(path)
    if not (record and record.get("finished")):
        return None
    now = settings_of(TRACK[tracker], case.arguments)
    then = options_of(tracker) | record.get("settings", {})
    immaterial = ("overwrite", "device", *(["no_report"] if now["no_report"] else []))
    changed = [k for k in now if k not in immaterial and not _same(now[k], then[k], path)]
    if changed:
        raise InputError(
            f"Its result was made with another {', '.join(changed).replace('_', '-')}; "
            "delete its folder, or pass `overwrite` to do every case again."
        )
    return result_row(case)


def result_row(case: Case) -> Row:
    timeline = Timeline()
    for estimate in io.read_estimates(case.arguments["out"] / "frames.jsonl"):
        timeline.add(estimate)
    section = timeline.section(case.name)
    ok, uncertain, lost = np.bincount(timeline["level"].astype(int), minlength=3)[:3].tolist()
    good = section.level is Status.OK
    return Row(
        case.name,
        "ok" if good else "doubtful",
        len(timeline),
        ok,
        uncertain,
        lost,
        round(float(timeline["confidence"].mean()), 3),
        round(float(np.median(timeline["latency_ms"])), 1),
        "" if good else next(iter(section.notes), section.verdict),
    )


def _same(setting: Any, recorded: Any, record: Path) -> bool:
    if isinstance(setting, Path):
        stored = recorded.get("fingerprint") if isinstance(recorded, dict) else None
        return is_unchanged(setting, stored, record.stat().st_mtime_ns)
    return as_recorded({"": setting})[""] == recorded

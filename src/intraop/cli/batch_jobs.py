"""The work of ``intraop batch``: cases go to Dask's workers, and their results into a summary.

A case's folder is the only record of its state, so a killed worker or batch loses nothing.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from intraop import __version__, io
from intraop.cli.batch import BatchJob, WireBatchJob
from intraop.cli.batch_cases import STUDY_FILES, Case, TrackJob, find_cases
from intraop.cli.extras import require
from intraop.cli.options import WireTrackJob
from intraop.cli.progress import SILENT, Progress
from intraop.errors import InputError, JobError
from intraop.geometry import Status
from intraop.io.outputs import atomic, check_target
from intraop.io.results.folder import as_recorded
from intraop.report.study import Row, headline, index_page
from intraop.report.timeline import Timeline

__all__ = ["headline", "run"]

_WORKER_BYTES = {"wire": 0.8e9, "liver": 2.5e9}
_SUMMARY_EVERY_S = 2.0
_LOCAL_SETTINGS = {
    # One case to a worker at a time, so that a case which kills it is blamed alone.
    "distributed.scheduler.worker-saturation": 1.0,
    # Dask would have every image's memory given back to the system, which halves the speed.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Nobody watches the dashboard that these feed.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def run(batch: BatchJob, progress: Progress = SILENT) -> list[Row]:
    """Track the cases that have no result yet, and write the summary of all."""
    require("cluster", "distributed")
    if batch.workers and batch.scheduler:
        raise InputError("Give --workers or --scheduler, not both: a cluster has its own workers.")
    with progress.stage("Finding the cases"):
        cases = find_cases(batch, progress)
    _claim(batch)
    rows, waiting = {}, []
    for case in cases:
        row = _row_so_far(case)
        rows[case.name] = row or Row(case.name, "waiting")
        waiting += [] if row else [case]
    if len(waiting) < len(cases):
        progress.note(f"{len(waiting)} of {len(cases)} cases are left to do.")
    try:
        _write_summary(batch.out, list(rows.values()))
        written = time.monotonic()
        for case, reason in progress.steps(_track(batch, waiting, progress), "Cases", len(waiting)):
            rows[case.name] = _failed(case, reason) if reason else _row(case)
            if time.monotonic() - written > _SUMMARY_EVERY_S:
                with suppress(JobError):  # On Windows, an open spreadsheet locks its file.
                    _write_summary(batch.out, list(rows.values()))
                written = time.monotonic()
    finally:
        _write_summary(batch.out, list(rows.values()))
    return list(rows.values())


def track_case(job: TrackJob, version: str) -> str | None:
    """What a worker does. Returns the reason if the case failed."""
    import cv2
    import numba

    from intraop.cli import liver_jobs, wire_jobs

    if version != __version__:
        return f"A worker has intraop {__version__}, not {version}."
    if not (job.out.parent / "batch.json").exists():
        return "A worker cannot see the results folder. A cluster needs shared storage."
    cv2.setNumThreads(1)
    numba.set_num_threads(1)
    try:
        record = io.read_run_record(job.out / "run.json")
        if record and record.get("finished") and not job.overwrite:
            return None  # A worker died between finishing this and saying so.
        job = replace(job, overwrite=job.overwrite or record is not None)
        if isinstance(job, WireTrackJob):
            wire_jobs.track(job)
        else:
            liver_jobs.track(job)
    except (InputError, JobError) as error:
        return str(error)
    return None


def _tracker(batch: BatchJob) -> str:
    return "wire" if isinstance(batch, WireBatchJob) else "liver"


def _claim(batch: BatchJob) -> None:
    """A batch may renew its own summary, but nobody else's files."""
    if batch.out.exists() and not batch.out.is_dir():
        raise InputError(f"{batch.out} is a file, but the results need a folder.")
    own = (batch.out / "batch.json").exists()
    for name in STUDY_FILES:
        check_target(batch.out / name, batch.overwrite or own, [batch.cases])
    with atomic(batch.out / "batch.json") as partial:
        partial.write_text(json.dumps({"format": 1, "tracker": _tracker(batch)}) + "\n")


def _row_so_far(case: Case) -> Row | None:
    """The row of a case that needs no work."""
    if isinstance(case.job, InputError):
        return _failed(case, str(case.job))
    try:
        record = None if case.job.overwrite else io.read_run_record(case.job.out / "run.json")
        if not (record and record.get("finished")):
            return None
        now, then = as_recorded(case.job.settings()), record.get("settings", {})
        same = ("overwrite", "device", *(["no_report"] if case.job.no_report else []))
        if changed := [key for key in now if key not in same and now[key] != then.get(key)]:
            raise InputError(
                f"Its result was made with another {', '.join(changed).replace('_', '-')}. "
                "Delete its folder, or pass --overwrite to do every case again."
            )
        return _row(case)
    except InputError as error:
        return _failed(case, str(error))


def _row(case: Case) -> Row:
    assert not isinstance(case.job, InputError)
    timeline = Timeline()
    try:
        for estimate in io.read_estimates(case.job.out / "frames.jsonl"):
            timeline.add(estimate)
    except InputError as error:
        return _failed(case, str(error))
    section = timeline.section(case.name)
    ok, uncertain, lost = np.bincount(timeline["level"].astype(int), minlength=3).tolist()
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


def _failed(case: Case, reason: str) -> Row:
    """Paths may hold a patient's name, so a reason shows no more of them than the row's name."""
    if not isinstance(case.job, InputError):
        paths = {k: v for k, v in vars(case.job).items() if isinstance(v, Path)}
        for option, path in sorted(paths.items(), key=lambda each: -len(str(each[1]))):
            shown = f"<{option}>" if case.named and option != "out" else path.name
            reason = reason.replace(str(path), shown)
    return Row(case.name, "failed", reason=reason.partition("\n")[0])


def _write_summary(out: Path, rows: list[Row]) -> None:
    with atomic(out / "summary.csv") as partial:
        io.write_table(partial, [field.name for field in fields(Row)], map(astuple, rows))
    reports = {row.name for row in rows if (out / row.name / "report.html").exists()}
    with atomic(out / "index.html") as partial:
        partial.write_text(index_page(rows, reports), encoding="utf-8", errors="replace")


def _track(
    batch: BatchJob, cases: list[Case], progress: Progress
) -> Iterator[tuple[Case, str | None]]:
    """Each case as it ends, with the reason if it failed."""
    from distributed import KilledWorker, as_completed

    if not cases:
        return
    with _client(batch, len(cases)) as client:
        if batch.scheduler and not client.nthreads():
            progress.note("The cluster has no workers yet; waiting for one.")
        futures = {client.submit(track_case, c.job, __version__, pure=False): c for c in cases}
        for future in as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise JobError("The scheduler went away. The same command will do what is left.")
            try:
                reason = future.result()
            except KilledWorker:
                reason = "Every worker that took it died, as when memory runs out."
            except Exception as error:  # A fault of ours in one case must not end the others.
                reason = f"Unexpected {type(error).__name__}: {error}"
            yield futures.pop(future), reason
            future.release()


@contextmanager
def _client(batch: BatchJob, cases: int) -> Iterator[Any]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    # Dask logs a traceback for each lost connection; the rows and errors here say what matters.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        if batch.scheduler:
            try:
                client = Client(batch.scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise JobError(f"No Dask scheduler answers at {batch.scheduler}.") from error
        else:
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            fit = max(int(MEMORY_LIMIT / _WORKER_BYTES[_tracker(batch)]), 1)
            cluster = LocalCluster(
                n_workers=min(batch.workers or min(CPU_COUNT, fit), cases),
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                worker_dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
            client = Client(stack.enter_context(cluster), set_as_default=False)
        yield stack.enter_context(client)

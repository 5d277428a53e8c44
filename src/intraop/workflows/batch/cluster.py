"""Has the cases of a study tracked by Dask's workers."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from intraop import __version__, io
from intraop.errors import InputError, JobError
from intraop.workflows.batch.cases import TRACK, Case, Tracker
from intraop.workflows.progress import Progress

_WORKER_BYTES = {"wire": 0.8e9, "liver": 2.5e9}
_LOCAL_SETTINGS = {
    # One case to a worker at a time, so that a case which kills it is blamed alone.
    "distributed.scheduler.worker-saturation": 1.0,
    # Dask would have every image's memory given back to the system, which halves the speed.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Nobody watches the dashboard that these feed.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def track_cases(
    tracker: Tracker,
    cases: list[Case],
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Iterator[tuple[Case, str | None]]:
    """Each case as it ends, with the reason if it failed."""
    from distributed import KilledWorker, as_completed

    if not cases:
        return
    with _client(tracker, len(cases), workers, scheduler) as client:
        if scheduler and not client.nthreads():
            progress.note("The cluster has no workers yet; waiting for one.")
        futures = {client.submit(track_case, tracker, c, __version__, pure=False): c for c in cases}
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


def track_case(tracker: Tracker, case: Case, version: str) -> str | None:
    """What a worker does. Returns the reason if the case failed."""
    import cv2
    import numba

    out, overwrite = case.arguments["out"], case.arguments["overwrite"]
    if version != __version__:
        return f"A worker has intraop {__version__}, not {version}."
    if not (out.parent / "batch.json").exists():
        return "A worker cannot see the results folder. A cluster needs shared storage."
    cv2.setNumThreads(1)
    numba.set_num_threads(1)
    try:
        record = io.read_run_record(out / "run.json") or {}
        if record.get("finished") and not overwrite:
            return None  # A worker died between finishing this and saying so.
        cut_off = record.get("command", "") in (None, f"{tracker} track")
        TRACK[tracker](**case.arguments | {"overwrite": overwrite or cut_off})
    except (InputError, JobError) as error:
        return str(error)
    return None


@contextmanager
def _client(
    tracker: Tracker, cases: int, workers: int | None, scheduler: str | None
) -> Iterator[Any]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    # Dask logs a traceback for each lost connection; the rows and errors here say what matters.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        if scheduler:
            try:
                client = Client(scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise JobError(f"No Dask scheduler answers at {scheduler}.") from error
        else:
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            fit = max(int(MEMORY_LIMIT / _WORKER_BYTES[tracker]), 1)
            cluster = LocalCluster(
                n_workers=min(workers or min(CPU_COUNT, fit), cases),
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

"""``intraop liver``."""

import typer

from intraop.cli.options import (
    LiverCompoundJob,
    LiverRegisterJob,
    LiverScoreJob,
    LiverSegmentJob,
    LiverTrackJob,
    LiverVesselsJob,
    command,
)

app = typer.Typer(no_args_is_help=True, help="Keep a liver CT aligned with tracked ultrasound.")


@command(app, "register")
def register(job: LiverRegisterJob) -> None:
    """Find a breath-hold sweep's place in the CT, from any pose."""
    from intraop.cli import liver_jobs, printing, terminal

    printing.print_result(liver_jobs.register(job, terminal.Terminal()), job.out)


@command(app, "track")
def track(job: LiverTrackJob) -> None:
    """Follow the breathing liver through a recording.

    It starts from a --sweep, or from the registration in --start.
    """
    from intraop.cli import liver_jobs, printing, terminal

    printing.print_result(liver_jobs.track(job, terminal.Terminal()), job.out)


@command(app, "score")
def score(job: LiverScoreJob) -> None:
    """Measure a result's error at your own landmarks."""
    from intraop.cli import printing, score_jobs

    printing.print_scores(score_jobs.score_liver(job), job.json)


@command(app, "segment")
def segment(job: LiverSegmentJob) -> None:
    """Label ultrasound images.

    Each gives DIR/<name>.png, with 0 other, 1 liver, 2 vessel and 3 liver boundary.
    """
    from intraop.cli import liver_jobs, printing, terminal

    printing.print_result(liver_jobs.segment(job, terminal.Terminal()), job.out)


@command(app, "vessels")
def vessels(job: LiverVesselsJob) -> None:
    """Find the liver's vessels in a contrast CT."""
    from intraop.cli import liver_jobs, terminal

    millilitres = liver_jobs.vessels(job, terminal.Terminal())
    print(f"{millilitres:.0f} ml of vessels are in {job.out}")


@command(app, "compound")
def compound(job: LiverCompoundJob) -> None:
    """Write a sweep as a volume, placed where 3D Slicer shows the live images."""
    from intraop.cli import liver_jobs, terminal

    shape = liver_jobs.compound(job, terminal.Terminal())
    print(f"{'×'.join(map(str, shape[::-1]))} voxels are in {job.out}")

"""``intraop wire``."""

import typer

from intraop.cli.options import WireDetectJob, WireEnhanceJob, WireScoreJob, WireTrackJob, command

app = typer.Typer(no_args_is_help=True, help="Follow a guidewire through X-ray fluoroscopy.")


@command(app, "track")
def track(job: WireTrackJob) -> None:
    """Follow the wire through a run.

    It starts from --init or --ends, or with neither finds the wire by itself.
    """
    from intraop.cli import printing, terminal, wire_jobs

    printing.print_result(wire_jobs.track(job, terminal.Terminal()), job.out)


@command(app, "detect")
def detect(job: WireDetectJob) -> None:
    """Find the wire in every frame on its own."""
    from intraop.cli import printing, terminal, wire_jobs

    printing.print_result(wire_jobs.detect(job, terminal.Terminal()), job.out)


@command(app, "enhance")
def enhance(job: WireEnhanceJob) -> None:
    """Average a tracked run so that a faint wire stands out."""
    from intraop.cli import printing, wire_jobs

    printing.print_result(wire_jobs.enhance(job), job.out)


@command(app, "score")
def score(job: WireScoreJob) -> None:
    """Compare a result with the true wire, in the frames that have one."""
    from intraop.cli import printing, score_jobs

    printing.print_scores(score_jobs.score_wire(job), job.json)

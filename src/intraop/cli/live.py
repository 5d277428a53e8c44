"""``intraop live`` and ``intraop replay``."""

import typer

from intraop.cli.options import LiveLiverJob, LiveWireJob, ReplayJob, command

app = typer.Typer(no_args_is_help=True, help="Track an OpenIGTLink stream and serve the results.")


@command(app, "wire")
def wire(job: LiveWireJob) -> None:
    """Serve the guidewire as Wire and WireTips.

    Enter, or the STRING 'find wire', has it found again. Ctrl+C ends the session.
    """
    from intraop.cli import live_jobs, panel, printing, terminal

    printing.print_result(live_jobs.wire(job, terminal.Terminal(), panel.attend), job.out)


@command(app, "liver")
def liver(job: LiveLiverJob) -> None:
    """Serve the CT's place as CtToReference.

    Enter, or the STRINGs 'start sweep' and 'stop sweep', make a sweep. Ctrl+C ends the session.
    """
    from intraop.cli import live_jobs, panel, printing, terminal

    printing.print_result(live_jobs.liver(job, terminal.Terminal(), panel.attend), job.out)


def replay(job: ReplayJob) -> None:
    """Play a recording over OpenIGTLink, as PlusServer would.

    It begins when the first client connects.
    """
    from threading import Event

    from intraop import io
    from intraop.cli import panel
    from intraop.live.replay import replay as play
    from intraop.live.server import Server

    run = io.read(job.recording, calibration=job.calibration, fps=job.fps, series=job.series)
    if job.calibration:
        run.require_poses()
    stop = Event()
    with Server(job.port, job.host) as server, panel.stopped_by_signals(stop.set):
        print(f"Serving {len(run)} frames on {server.host}:{server.port}.", flush=True)
        sent = sum(1 for _ in play(run, server, loop=job.loop, stop=stop))
    print(f"Sent {sent} frames.")

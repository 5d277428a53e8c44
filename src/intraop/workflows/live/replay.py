"""Standing in for PlusServer."""

from threading import Event

from intraop import io
from intraop.igtl import replay as playback
from intraop.igtl.server import Server
from intraop.workflows.arguments import CalibrationLike, RunLike
from intraop.workflows.progress import SILENT, Progress


def replay(
    recording: RunLike,
    *,
    port: int = 18944,
    host: str = "127.0.0.1",
    loop: bool = False,
    fps: float | None = None,
    calibration: CalibrationLike | None = None,
    series: str | None = None,
    stop: Event | None = None,
    progress: Progress = SILENT,
) -> int:
    """Play a recording over OpenIGTLink at its own pace, as ``intraop replay`` does.

    It begins when the first client connects, and returns the number of frames that it sent.

    Parameters
    ----------
    loop
        Begin again at the end.
    stop
        Setting it from another thread ends the playing.
    """
    run = io.read(recording, calibration=calibration, fps=fps, series=series)
    if calibration is not None:
        run.require_poses()
    with Server(port, host) as server:
        progress.note(f"Serving {len(run)} frames on {server.host}:{server.port}.")
        return sum(1 for _ in playback.replay(run, server, loop=loop, stop=stop))

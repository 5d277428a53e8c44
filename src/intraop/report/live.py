"""The live page: what a session shows in a browser, for the person at the table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from intraop.geometry import Array, Frame, Status, WireEstimate
from intraop.geometry.estimate import Estimate
from intraop.report.marks import Shot
from intraop.report.page import Section, assembled, script_data
from intraop.report.page_server import PageServer
from intraop.report.stream_pictures import StreamPictures
from intraop.report.wire_view import wire_shot

STALE_MS = 430
"""A frame that reached the session this long ago is not live. Three a second still pass."""


@dataclass(frozen=True, eq=False)
class Moment:
    """A session's state. ``frame`` and ``estimate`` are ``None`` while no frames come.

    Attributes
    ----------
    note, command
        What came of the last command, and the one that is most likely wanted next.
    warnings
        Called in the page's thread.
    """

    status: Status
    reason: str | None = None
    note: str = ""
    command: str = ""
    frame: Frame | None = None
    estimate: Estimate | None = None
    warnings: Callable[[], list[str]] = list


class Screen(Protocol):
    """What the page shows of one tracker."""

    ultrasound: bool
    scripts: tuple[str, ...]
    """In ``web/``, beyond those that every screen has."""

    def setting(self) -> dict[str, Any]:
        """What does not change during a session."""

    def shot(self, frame: Frame, picture: Array, estimate: Any) -> Shot: ...


class WireScreen:
    ultrasound = False
    scripts: tuple[str, ...] = ("wire_screen",)

    def setting(self) -> dict[str, Any]:
        return {}

    def shot(self, frame: Frame, picture: Array, estimate: WireEstimate) -> Shot:
        return wire_shot(frame, picture, estimate)


class LivePage:
    """Serves ``screen`` at `address` until `close`. All drawing is done off the caller's thread.

    ``on_command`` hears the text of each of the page's commands. Unless ``keep_text``, writing in
    the pictures is covered as in a report.
    """

    def __init__(
        self, screen: Screen, on_command: Callable[[str], None], keep_text: bool = False
    ) -> None:
        self._screen, self._pictures = screen, StreamPictures(keep_text, screen.ultrasound)
        html = assembled(
            "live.html",
            ("base", "live"),
            ("draw", "pane", *screen.scripts, "live"),
            data=script_data(screen.setting() | {"stale_ms": STALE_MS}),
        )
        first = Moment(Status.LOST, "The session is starting.")
        self._server = PageServer(html, first, self._encode, on_command)
        self.address = self._server.address

    @property
    def browsers(self) -> int:
        return self._server.browsers

    def show(self, moment: Moment, received: float | None = None) -> None:
        """``received`` is when the moment's frame came, by `time.perf_counter`."""
        self._server.post(moment, received or time.perf_counter())

    def show_match(self, section: Section, due: bool = True) -> None:
        """Offer a sweep's section of the report, and if ``due`` put it before the user."""
        self._server.keep("match", script_data(vars(section) | {"due": due}))

    def close(self) -> None:
        self._server.close()
        self._pictures.close()

    def _encode(self, moment: Moment) -> str:
        state = {name: getattr(moment, name) for name in ("status", "reason", "note", "command")}
        if moment.frame is None or moment.estimate is None:
            return script_data(state)
        try:
            picture, covered = self._pictures.picture(moment.frame)
            shot = self._screen.shot(moment.frame, picture, moment.estimate)
            notes = {"notes": covered, "warnings": moment.warnings()}
            confidence = moment.estimate.confidence
            return script_data(state | notes | {"shot": shot, "confidence": confidence})
        except Exception as error:  # The next frame may do, and other clients are not affected.
            return script_data(state | {"reason": f"This frame could not be drawn: {error!r}"})

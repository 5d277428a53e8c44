"""A live session in the terminal: its state, and the keys that steer it."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from intraop.cli.options import with_flags
from intraop.cli.printing import STYLES, console

if TYPE_CHECKING:
    from intraop.workflows.live.session import Session

_REDRAW_S = 0.25
_LOG_S = 1.0
_RATE_S = 2.0


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl+C, or a request to end, calls ``stop`` and so leaves the results whole."""
    numbers = signal.SIGINT, signal.SIGTERM
    earlier = [signal.signal(number, lambda *_: stop()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


def attend(session: "Session") -> None:
    """Run the session under a panel or, where there is no terminal, with a line for each change."""
    screen, server = console(stderr=True), session.server
    screen.print(f"Serving results on {server.host}:{server.port}.")
    if session.page:
        print(f"The live page is at {session.page.address}", file=sys.stderr, flush=True)
    threading.Thread(target=_read_keys, args=[session], daemon=True).start()
    gc.collect()
    gc.freeze()  # Or each full collection would go through all that is loaded, and drop frames.
    with stopped_by_signals(session.stop):
        if screen.is_terminal:
            screen.soft_wrap = False
            with Live(console=screen, screen=True, auto_refresh=False) as live:
                session.run(_every(_REDRAW_S, lambda: live.update(panel(session), refresh=True)))
            return
        said: list[str] = []

        def log() -> None:
            parts = f"{session.status}.", session.reason, session.task.note, session.unsaved.notice
            line = with_flags(" ".join(filter(None, parts)))
            if said != [line]:
                said[:] = [line]
                screen.print(line)

        session.run(_every(_LOG_S, log))


def panel(session: "Session") -> Panel:
    source, server, now = session.source, session.server, time.perf_counter()
    latencies_ms = [latency for _, latency in session.recent]
    rate = sum(now - moment < _RATE_S for moment, _ in session.recent) / _RATE_S
    latency = "-"
    if latencies_ms:
        latency = "{:.1f} ms median, {:.1f} ms 99th percentile".format(
            *np.percentile(latencies_ms, (50, 99))
        )
    status = Text(f" {session.status.upper()} ", f"bold black on {STYLES[session.status]}")
    rows: dict[str, Text | str] = {
        "Status": Text.assemble(status, f" confidence {session.confidence:.2f}"),
        "": with_flags(session.reason or " "),
        "Page": Text(session.page.address, overflow="fold") if session.page else "",
        "Rate": f"{rate:.0f} frames a second",
        "Latency": latency,
        "Frames": f"{session.frames:,} answered, {source.dropped:,} dropped, "
        f"{source.corrupt:,} corrupt messages",
        "Source": "{}:{}".format(*source.address),
        "Clients": f"{server.clients} on {server.host}:{server.port}",
        "Last command": session.task.note,
        "Warning": Text(with_flags(" ".join(session.warnings())), "bold red"),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", min_width=12)
    for name, value in rows.items():
        if value:
            table.add_row(name, value)
    keys = f"Enter: {session.task.next_command}    Ctrl+C: end"
    return Panel(table, title="intraop (research use only)", subtitle=keys, padding=(1, 2))


def _every(period_s: float, action: Callable[[], None]) -> Callable[[], None]:
    due = time.perf_counter() + 0.2

    def call() -> None:
        nonlocal due
        if time.perf_counter() >= due:
            action()
            due = time.perf_counter() + period_s

    return call


def _read_keys(session: "Session") -> None:
    """Whole lines, which every system delivers alike. An empty one is the likeliest command."""
    if hasattr(signal, "pthread_sigmask"):  # Else a shell would suspend a job in the background.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    with suppress(OSError):
        # Not through the buffer of sys.stdin, whose lock would still be held at exit.
        while sys.stdin and (typed := os.read(sys.stdin.fileno(), 1024)):
            for line in typed.decode(errors="replace").splitlines():
                if line.strip().lower() in ("q", "quit"):
                    session.stop()
                else:
                    session.commands.put(line.strip() or session.task.next_command)

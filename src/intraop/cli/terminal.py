"""Progress bars and notes on standard error."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich import progress as bars

from intraop.cli.options import with_flags
from intraop.cli.printing import console, print_result
from intraop.workflows.progress import Item, Progress
from intraop.workflows.result import Result


def run(workflow: Callable[..., Result], options: object, **more: Any) -> None:
    """Call a workflow with a command's options, and print its result."""
    print_result(workflow(**vars(options), **more, progress=Terminal()))


class Terminal(Progress, event.Listener):
    def __init__(self) -> None:
        self.console = console(stderr=True)
        self._compiled = False
        event.register("numba:compile", self)

    def steps(self, items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
        columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(True, True)
        with self._display(label, *columns) as display:
            task = display.add_task(label, total=total)
            for item in items:
                yield item
                display.advance(task)

    @contextmanager
    def stage(self, label: str) -> Iterator[None]:
        with self._display(label, bars.SpinnerColumn("line"), transient=True) as display:
            display.add_task(label, total=None)
            yield

    def note(self, text: str) -> None:
        self.console.print(with_flags(text))

    def on_start(self, event: event.Event) -> None:
        if not self._compiled:
            self._compiled = True
            self.note("Compiling for this computer. Only the first run has to; allow a minute.")

    def on_end(self, event: event.Event) -> None:
        pass

    def _display(self, label: str, *columns: Any, transient: bool = False) -> bars.Progress:
        return bars.Progress(
            bars.TextColumn(f"{label:<24}"),
            *columns,
            console=self.console,
            transient=transient,
            refresh_per_second=4,
            disable=transient and not self.console.is_terminal,
        )

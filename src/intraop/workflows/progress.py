"""How a job tells of its progress. Subclass it to be told; the command draws bars."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Tells nobody."""

    def steps(self, items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
        return items

    def stage(self, label: str) -> AbstractContextManager[object]:
        """Work of unknown length."""
        return nullcontext()

    def note(self, text: str) -> None:
        pass


SILENT = Progress()

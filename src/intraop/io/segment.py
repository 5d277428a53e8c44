"""One structure of a mask file, whatever the format."""

from collections.abc import Callable
from dataclasses import dataclass

from intraop.geometry import Volume


@dataclass(frozen=True, eq=False)
class Segment:
    """A structure, which is read by ``load``.

    Segments that share a ``label_map`` cannot overlap, so each cuts holes in the others. ``term``
    is what a terminology such as SNOMED calls it, where the file codes that. ``alias`` is
    another name by which it can be chosen.
    """

    name: str
    value: int | None
    load: Callable[[], Volume]
    label_map: object = None
    term: str = ""
    alias: str = ""

    def __str__(self) -> str:
        return self.name or f"label {self.value}"

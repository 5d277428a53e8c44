"""The estimates of a long session, in little memory."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from zlib_ng import zlib_ng

from intraop.geometry.deformation import Shape
from intraop.io.results.estimates import (
    AnyEstimate,
    estimate_from_json,
    estimate_to_line,
    shape_after,
)

_PLAIN = 10_000
"""So many stay as they are, which is quicker to go through: five minutes of a session."""


class PackedEstimates(Sequence[AnyEstimate]):
    """Holds all but the first as deflated lines of ``frames.jsonl``, and reads each when asked."""

    def __init__(self, estimates: Iterable[AnyEstimate]) -> None:
        self._items: list[AnyEstimate | tuple[bytes, Shape | None]] = []
        for estimate in estimates:
            if len(self._items) < _PLAIN:
                self._items.append(estimate)
                continue
            shape = shape_after(estimate, None)  # Many frames share one, so it is not in the line.
            line = json.dumps(estimate_to_line(estimate, shape), separators=(",", ":"))
            self._items.append((zlib_ng.compress(line.encode(), 3), shape))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if not isinstance(item := self._items[index], tuple):
            return item
        return estimate_from_json(json.loads(zlib_ng.decompress(item[0])), item[1])

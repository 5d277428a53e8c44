"""Decides in which frames the finder is worth its time, that of several followed frames."""

from dataclasses import dataclass

_WAITS = 0, 0, 1, 1, 2, 3, 5, 7, 11
"""Frames between searches, after so many in a row have not settled the matter."""
_NEW_WIRE = 60.0  # pixels of line
_CENSUS_FRAMES = 90


@dataclass
class Schedule:
    """Each frame that the follower has looked at calls one of the three ``for_`` methods.

    Attributes
    ----------
    counting_wires
        The search that is due is for other wires than ours.
    """

    counting_wires: bool = False
    _steady: bool = False
    _futile: int = 0
    _waited: int = 0
    _since_census: int = _CENSUS_FRAMES
    _known_length: float = float("inf")

    @property
    def due(self) -> bool:
        return self._waited >= _WAITS[min(self._futile, len(_WAITS) - 1)]

    def note_view(self, steady: bool) -> None:
        """Earlier searches say nothing of a new view. With the X-rays off, none is ever steady."""
        if steady != self._steady:
            self._steady, self._futile = steady, 0

    def searched(self) -> None:
        self._futile, self._waited = self._futile + 1, 0

    def succeeded(self) -> None:
        self._futile = 0

    def counted_wires(self) -> None:
        self._since_census = 0

    def for_a_doubt(self) -> bool:
        """Whether to search, when the followed curve is not plainly right."""
        due, self.counting_wires = self.due, False
        self._waited += 1
        return due

    def for_a_new_wire(self, length: float) -> bool:
        """Whether to search, when none is followed and the follower sees so much wire."""
        grown = length > self._known_length + _NEW_WIRE
        self._known_length = length if grown else min(length, self._known_length)
        return self.for_a_doubt() or grown

    def for_a_second_wire(self, unexplained: float) -> bool:
        """Whether to search, when ours is plain and so much other wire lies near it.

        Other wires have to be known before ours is hidden.
        """
        self._since_census += 1
        self.counting_wires = unexplained > _NEW_WIRE and self._since_census > _CENSUS_FRAMES
        if self.counting_wires:
            self.counted_wires()
        return self.counting_wires

"""The set-up of a tracked probe, on which a calibration and a registration depend."""

from dataclasses import dataclass

_SAME_SCALE = 0.01


@dataclass(frozen=True)
class ProbeSetup:
    """What must stay as it was for a registration to hold. Unknowns are ``None``.

    Attributes
    ----------
    size
        Columns and rows of the image.
    spacing_mm
        The calibration's pixel size ``(x, y)``.
    reference
        The name of the frame that poses lead to, such as ``Reference`` or ``Tracker``.
    depth_setting
        What the scanner says of its depth or zoom, in any form. It is only compared.

    Examples
    --------
    >>> setup = ProbeSetup((640, 480), (0.3, 0.3), "Reference")
    >>> setup.conflict(ProbeSetup((640, 480), (0.3, 0.3), "Tracker"))
    'Poses now lead to Tracker, and before to Reference.'
    """

    size: tuple[int, int]
    spacing_mm: tuple[float, float]
    reference: str | None = None
    depth_setting: str | None = None

    def conflict(self, later: "ProbeSetup") -> str | None:
        """Why what was found with this set-up does not hold for a later one; ``None`` if it does.

        The scanner's picture and the calibration must change together, or not at all. Where the
        scanner does not state its depth, a new pixel size is taken to follow a change of it.
        """
        if self.reference and later.reference and self.reference != later.reference:
            return f"Poses now lead to {later.reference}, and before to {self.reference}."
        stated = bool(self.depth_setting and later.depth_setting)
        rescanned = self.size != later.size or (
            stated and self.depth_setting != later.depth_setting
        )
        recalibrated = any(
            abs(new / old - 1) > _SAME_SCALE
            for old, new in zip(self.spacing_mm, later.spacing_mm, strict=True)
        )
        before = f"It was for {self.size[0]}×{self.size[1]} pixels of {self.spacing_mm[1]:.3f} mm."
        if rescanned and not recalibrated:
            return (
                f"The depth or image size has changed, so the calibration no longer holds. {before}"
            )
        if recalibrated and stated and not rescanned:
            return f"The calibration has changed, though the scanner's depth has not. {before}"
        return None

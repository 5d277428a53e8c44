"""What a search proposes: a pose, with the measures by which it is scored."""

from dataclasses import dataclass

from intraop.geometry import Array


@dataclass(frozen=True, eq=False)
class Match:
    """
    Attributes
    ----------
    pose
        ``ct_from_reference``, 4×4.
    motion
        From the search's start: a rotation vector about the pivot in radians, then a shift in mm.
    information
        What the outlines alone know of that motion, as a 6×6 inverse covariance.
    correlation
        Of the band-passed vessel maps of the ultrasound and the CT.
    outside
        The share of the liver seen that falls well outside the CT's.
    vessel_fit, surface_fit
        The shares of the vessels' and of the liver's outline that lie on the CT's.
    vessel_mm, surface_mm
        The lengths of those outlines.
    score
        All of these in one number, by which poses are ranked.
    peak_ratio
        The score over that of the best rival, or over what chance gives.
    scale_gain
        By how much the score rises at the best other size. Only a search everywhere asks.
    """

    pose: Array
    motion: Array
    information: Array
    correlation: float
    outside: float
    vessel_fit: float
    surface_fit: float
    vessel_mm: float
    surface_mm: float
    score: float
    peak_ratio: float
    scale_gain: float | None = None

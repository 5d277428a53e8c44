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
    surface_fit
        The share of the liver's outline that lies on the CT's.
    score
        All of these in one number, by which poses are ranked.
    peak_ratio
        The score over that of the best rival, or over what chance gives.
    wrong_scale
        Whether the features fit clearly better at another size. Only a search everywhere asks.
    """

    pose: Array
    motion: Array
    information: Array
    correlation: float
    outside: float
    surface_fit: float
    score: float
    peak_ratio: float
    wrong_scale: bool = False

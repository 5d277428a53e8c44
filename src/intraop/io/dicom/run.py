"""X-ray runs and ultrasound clips in DICOM: grey values, time, scale and the visible field."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydicom import uid
from pydicom.multival import MultiValue
from pydicom.valuerep import DT, TM

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.dicom.file import DicomFile, reading_dicom
from intraop.io.dicom.index import Series, Slice
from intraop.io.images.video import open_video
from intraop.io.read_ahead import ReadAhead
from intraop.io.run import Images, Run, Scale, Spacing

_PIXELS = "FramePixelDataPropertiesSequence"
_DETECTOR_SPACED = (
    uid.XRayAngiographicImageStorage,
    uid.XRayRadiofluoroscopicImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
)
_BORDERS = {
    "FrameDisplayShutterSequence": (
        "ShutterShape",
        "Shutter{}Edge",
        "CenterOfCircularShutter",
        "RadiusOfCircularShutter",
        "VerticesOfThePolygonalShutter",
    ),
    "CollimatorShapeSequence": (
        "CollimatorShape",
        "Collimator{}Edge",
        "CenterOfCircularCollimator",
        "RadiusOfCircularCollimator",
        "VerticesOfThePolygonalCollimator",
    ),
}


def open_dicom_run(path: Path, series: Series, notes: list[str]) -> Run:
    slices, first = series.slices, series.first
    video = open_video(first.path, first.stored(0)) if first.is_video else None
    if video is not None:
        if len(video) < first.frames:
            raise InputError(
                f"{path} is cut short: it holds {len(video)} of {first.frames} frames."
            )
        slices = [(first, frame) for frame in range(len(video))]
    with reading_dicom(first.path):
        varies = slices[-1][0] is not first or "PerFrameFunctionalGroupsSequence" in first.header
        stated = slices if varies else slices[:1]
        spacings = [_spacing(file, frame, notes) for file, frame in stated]
        borders = [_borders(file, frame) for file, frame in stated]
        inverted = [_is_inverted(file, frame) for file, frame in stated]
        times_s, slicer_spacings = _times(slices), _slicer_spacings(first)
        if first.header.get("BurnedInAnnotation") == "YES":
            notes.append("The file says that text is burned into its images.")
        if len({spacing for spacing, _ in spacings}) > 1:
            notes.append("The pixel size changes during the run.")

    def load(index: int) -> Array:
        file, frame = slices[index]
        image = file.pixels(frame) if video is None else video.images.load(index)
        if not inverted[index if varies else 0]:
            return image
        return ~image if image.dtype.kind == "i" else image ^ (2**file.header.BitsStored - 1)

    def field(index: int) -> Array | None:
        return _field(size, borders[index if varies else 0])

    size, (spacing, source) = first.size if video is None else video.size, spacings[0]
    per_frame = [each for each, _ in spacings] if varies else None
    ahead = ReadAhead(load, len(slices)) if first.is_slow_to_decode else load
    return Run(
        path,
        f"DICOM {first.modality}".strip(),
        Images(len(slices), size, ahead, field, slicer_spacings=slicer_spacings),
        video.times_s if video is not None and times_s is None else times_s,
        Scale(spacing, source, per_frame) if spacing and source else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _is_inverted(file: DicomFile, frame: int) -> bool:
    """Whether higher stored values mean fewer X-rays, or are shown darker."""
    header = file.header
    if not header.PhotometricInterpretation.startswith("MONOCHROME"):
        return False
    if sign := file.value("PixelIntensityRelationshipSign", _PIXELS, frame):
        return sign < 0
    # MONOCHROME1 with INVERSE is one inversion, said twice.
    shape = header.get("PresentationLUTShape")
    turns = [header.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"]
    turns += [(file.value("RescaleSlope", "PixelValueTransformationSequence", frame) or 1) < 0]
    for stage in ("Modality", "VOI", "Presentation"):
        for table in (header.get(f"{stage}LUTSequence") or [])[:1]:
            data = table.get("LUTData") or [0]
            values = np.frombuffer(data, "<u2") if isinstance(data, bytes) else _listed(data)
            turns += [values[0] > values[-1]]
    return sum(turns) % 2 == 1


def _times(slices: list[Slice]) -> Array | None:
    """Seconds from the first frame."""
    first = slices[0][0]
    header = first.header
    if slices[-1][0] is first:
        steps = _listed(header.get("FrameTimeVector"))
        constant = header.get("FrameTime")
        pointed = header["FrameTimeVector"].tag if steps else None
        if len(steps) == len(slices) and (
            not constant or pointed in _listed(header.get("FrameIncrementPointer"))
        ):
            return (np.cumsum(np.array(steps, float)) - float(steps[0])) / 1000
        if constant and float(constant) > 0:
            return np.arange(len(slices)) * float(constant) / 1000
    for keyword in ("FrameAcquisitionDateTime", "AcquisitionDateTime", "ContentTime"):
        stamps = [file.value(keyword, "FrameContentSequence", frame) for file, frame in slices]
        if None not in stamps and len(set(map(str, stamps))) == len(slices) > 1:
            day = "" if keyword.endswith("DateTime") else "20000101"
            moments = [DT(day + str(TM(stamp) if day else stamp)) for stamp in stamps]
            return np.array([(moment - moments[0]).total_seconds() for moment in moments])
    rate = float(header.get("CineRate") or 0)
    return np.arange(len(slices)) / rate if rate > 0 else None


def _pair(value: Any, scale: float = 1.0) -> Spacing | None:
    """DICOM's (between rows, between columns) as (x, y)."""
    numbers = [float(number) * scale for number in _listed(value)]
    sound = len(numbers) == 2 and all(0 < number < np.inf for number in numbers)
    return (numbers[1], numbers[0]) if sound else None


def _spacing(file: DicomFile, frame: int, notes: list[str]) -> tuple[Spacing | None, str | None]:
    if regions := file.header.get("SequenceOfUltrasoundRegions"):
        return _region_spacing(regions, file.size, notes)
    calibration = "ProjectionPixelCalibrationSequence"
    if spacing := _pair(file.value("ObjectPixelSpacingInCenterOfBeam", calibration, frame)):
        return spacing, "ObjectPixelSpacingInCenterOfBeam, at the object's depth"
    detector = _pair(file.value("ImagerPixelSpacing", _PIXELS, frame))
    stated = _pair(file.value("PixelSpacing", "PixelMeasuresSequence", frame))
    if stated and detector is None:
        return stated, "PixelSpacing, which may or may not allow for magnification"
    if detector is None:
        return None, None
    if stated and not np.allclose(stated, detector, rtol=1e-4):
        return stated, "PixelSpacing, calibrated to the patient"
    factor = float(file.header.get("EstimatedRadiographicMagnificationFactor") or 0)
    far, near, isocentre = (
        float(file.value(f"DistanceSourceTo{end}", "XRayGeometrySequence", frame) or 0)
        for end in ("Detector", "Patient", "Isocenter")
    )
    if factor < 1 and (near or isocentre):
        factor = far / (near or isocentre)
    if 1 <= factor < 10:
        source = f"ImagerPixelSpacing over a magnification of {factor:.2f}, at the isocentre"
        return (detector[0] / factor, detector[1] / factor), source
    return detector, "ImagerPixelSpacing, at the detector: lengths in the patient are shorter"


def _region_spacing(
    regions: Any, size: tuple[int, int], notes: list[str]
) -> tuple[Spacing | None, str | None]:
    codes = (
        "RegionSpatialFormat",
        "RegionDataType",
        "PhysicalUnitsXDirection",
        "PhysicalUnitsYDirection",
    )
    tissue = [each for each in regions if [each.get(code) for code in codes] == [1, 1, 3, 3]]
    spacings = {_pair([abs(each.PhysicalDeltaY), abs(each.PhysicalDeltaX)], 10) for each in tissue}
    if any(e.RegionLocationMaxX1 > size[0] or e.RegionLocationMaxY1 > size[1] for e in tissue):
        notes.append("The ultrasound region does not fit the image, so its scale is not used.")
    elif len(spacings) > 1:
        notes.append("The ultrasound regions differ in scale, so none is used.")
    elif spacings and (spacing := spacings.pop()):
        return spacing, "SequenceOfUltrasoundRegions"
    return None, None


def _slicer_spacings(file: DicomFile) -> tuple[tuple[float, ...], ...]:
    """For a classic X-ray image it is the detector's spacing or none.

    Slicer's DICOM browser applies an ultrasound region's scale if there is just one region. As a
    plain volume, the same file has pixels of 1 mm.
    """
    header, step = file.header, float(file.header.get("FrameTime") or 1)
    if header.get("SOPClassUID") in _DETECTOR_SPACED:
        stated = _pair(header.get("ImagerPixelSpacing"))
    elif regions := header.get("SequenceOfUltrasoundRegions"):
        scale = _pair([regions[0].get(f"PhysicalDelta{axis}") or 0 for axis in "YX"], 10)
        usual = [scale] if scale and len(regions) == 1 else []
        ways = [*usual, (1.0, 1.0), scale or (1.0, 1.0)]
        return tuple(dict.fromkeys((*way, z) for way in ways for z in (step, 1.0)))
    else:
        single = header.get("SOPClassUID") == uid.SecondaryCaptureImageStorage
        stated = _pair(header.get("PixelSpacing")) if single else None
    return ((*(stated or (1.0, 1.0)), step),)


def _borders(file: DicomFile, frame: int) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Each shutter and collimator shape with its numbers, which count from 1."""
    found = []
    for group, (shape, edge, centre, radius, vertices) in _BORDERS.items():
        sides = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
        keywords = {
            "RECTANGULAR": [edge.format(side) for side in sides],
            "CIRCULAR": [centre, radius],
            "POLYGONAL": [vertices],
        }
        for name in _listed(file.value(shape, group, frame)):
            values = [file.value(keyword, group, frame) for keyword in keywords.get(name, [])]
            if values and None not in values:
                found.append((name, tuple(int(n) for value in values for n in _listed(value))))
    return tuple(found)


@lru_cache(maxsize=2)
def _field(size: tuple[int, int], borders: tuple[tuple[str, tuple[int, ...]], ...]) -> Array | None:
    y, x = np.ogrid[1 : size[1] + 1, 1 : size[0] + 1]
    inside = np.ones(size[::-1], bool)
    for shape, numbers in borders:
        if shape == "RECTANGULAR" and len(numbers) == 4:
            left, right, upper, lower = numbers
            inside &= (left <= x) & (x <= right) & (upper <= y) & (y <= lower)
        elif shape == "CIRCULAR" and len(numbers) == 3:
            inside &= np.hypot(y - numbers[0], x - numbers[1]) <= numbers[2]
        elif shape == "POLYGONAL" and len(numbers) >= 6 and len(numbers) % 2 == 0:
            corners = (np.reshape(numbers, (-1, 2))[:, ::-1] - 1).astype(np.int32)
            inside &= cv2.fillPoly(np.zeros(size[::-1], np.uint8), [corners], (1,)) > 0
    inside.flags.writeable = False  # Frames share it.
    return inside if inside.any() and not inside.all() else None


def _listed(value: Any) -> list[Any]:
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value in (None, "") else [value]

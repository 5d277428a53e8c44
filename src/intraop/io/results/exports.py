"""A result in the formats of other programs."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import tee, zip_longest
from pathlib import Path

import numpy as np

from intraop.geometry import Curve, LiverEstimate, Registration, Status, WireEstimate
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io.annotations.cvat import cvat_text
from intraop.io.annotations.markups import curve_markups_text
from intraop.io.plus.writer import write_transform_sequence
from intraop.io.results.folder import ResultFolder
from intraop.io.results.transforms import write_itk_transform
from intraop.io.run import Run
from intraop.io.sources import Format, PathLike, format_of
from intraop.io.tables import format_rows, write_table

_TARGET_COLUMNS = (
    "reference_x_mm",
    "reference_y_mm",
    "reference_z_mm",
    "x_px",
    "y_px",
    "plane_distance_mm",
    "error_mm",
)


def export_wire(out: ResultFolder, run: Run) -> None:
    """``wire.csv``, and the frames that are ``ok`` as ``wire.mrk.json`` and ``wire.cvat.xml``."""

    def measured(estimates: Iterator[WireEstimate]) -> Iterator[tuple[int, Curve | None]]:
        return ((e.frame, e.curve if e.status is Status.OK else None) for e in estimates)

    # Each gives a piece of text a frame, so in step they need one reading and no memory.
    first, second, third = tee((e for e in out.estimates() if isinstance(e, WireEstimate)), 3)
    texts = {
        "wire.csv": _wire_table(first, run),
        "wire.mrk.json": curve_markups_text(measured(second), run.layout),
        "wire.cvat.xml": cvat_text(measured(third), run),
    }
    with ExitStack() as stack:
        paths = [stack.enter_context(out.file(name)) for name in texts]
        streams = [stack.enter_context(path.open("w", encoding="utf-8")) for path in paths]
        for pieces in zip_longest(*texts.values(), fillvalue=""):
            for stream, piece in zip(streams, pieces, strict=True):
                stream.write(piece)


def export_registration(
    out: ResultFolder,
    registration: Registration,
    *,
    ct: PathLike | None = None,
    series: str | None = None,
    identity: bool = False,
) -> None:
    """``registration.json`` and, unless it failed, ``.tfm`` and for a DICOM ``ct`` ``.dcm``.

    ``identity`` copies the patient's name, id and dates from the CT into the DICOM object.
    """
    out.write_registration(registration)
    if not registration.ok or registration.ct_from_reference is None:
        return
    with out.file("registration.tfm") as partial:
        write_itk_transform(partial, registration.ct_from_reference)
    if ct is not None and format_of(Path(ct)) in (Format.FOLDER, Format.DICOM):
        from intraop.io.dicom.index import find_series
        from intraop.io.dicom.registration import write_spatial_registration

        chosen = find_series(Path(ct), "volume", series)[0]
        if all(chosen.first.header.get(k) for k in ("StudyInstanceUID", "FrameOfReferenceUID")):
            with out.file("registration.dcm") as partial:
                write_spatial_registration(
                    partial, chosen, registration.ct_from_reference, identity
                )


def export_liver(out: ResultFolder) -> None:
    """``liver.csv``, and ``transforms.igs.mha`` with the CtToReference of each ``ok`` frame."""
    targets = max((len(estimate.targets) for estimate in _liver(out)), default=0)
    header = ["frame", "time_s", "status", "confidence", "latency_ms"]
    header += [f"m{row}{column}" for row in range(3) for column in range(4)]
    header += [f"target{n + 1}_{name}" for n in range(targets) for name in _TARGET_COLUMNS]
    with out.file("liver.csv") as partial:
        write_table(partial, header, (_liver_row(e, len(header)) for e in _liver(out)))
    with out.file("transforms.igs.mha") as partial:
        frames = (
            (
                e.frame,
                e.time_s,
                np.linalg.inv(e.ct_from_reference) @ LPS_FROM_RAS
                if e.status is Status.OK and e.ct_from_reference is not None
                else None,
            )
            for e in _liver(out)
        )
        write_transform_sequence(partial, "CtToReference", frames)


def _liver(out: ResultFolder) -> Iterator[LiverEstimate]:
    return (each for each in out.estimates() if isinstance(each, LiverEstimate))


def _wire_table(estimates: Iterator[WireEstimate], run: Run) -> Iterator[str]:
    millimetres = ",x_mm,y_mm" if run.spacing_mm else ""
    yield f"frame,time_s,status,confidence,point,x_px,y_px{millimetres}\n"
    yield from (_wire_rows(estimate, run) for estimate in estimates)


def _wire_rows(estimate: WireEstimate, run: Run) -> str:
    time_s = "" if estimate.time_s is None else estimate.time_s
    start = f"{estimate.frame},{time_s},{estimate.status},{estimate.confidence}"
    if estimate.curve is None:
        return start + "," * (5 if run.spacing_mm else 3) + "\n"
    points = estimate.curve.points
    columns, row = [np.arange(len(points)), points], start + ",%d,%.2f,%.2f"
    if run.spacing_mm:
        spacing = (run.spacings_mm and run.spacings_mm[estimate.frame]) or run.spacing_mm
        columns, row = [*columns, points * spacing], row + ",%.3f,%.3f"
    return format_rows(row, "\n", np.column_stack(columns)) + "\n"


def _liver_row(estimate: LiverEstimate, length: int) -> list[object]:
    row: list[object] = [estimate.frame, estimate.time_s, estimate.status]
    row += [estimate.confidence, estimate.latency_ms]
    if estimate.ct_from_reference is not None:
        row += estimate.ct_from_reference[:3].ravel().tolist()
        for target in estimate.targets:
            pixel = [None, None] if target.image_px is None else target.image_px.tolist()
            row += [*target.reference_mm.tolist(), *pixel]
            row += [target.plane_distance_mm, target.error_mm]
    return row + [None] * (length - len(row))

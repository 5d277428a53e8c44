"""A result in the formats of other programs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import tee, zip_longest

import numpy as np

from intraop.geometry import Array, Curve, LiverEstimate, Registration, Status, Volume, WireEstimate
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io.annotations.cvat import cvat_text
from intraop.io.annotations.markups import curve_markups_text
from intraop.io.plus.writer import write_transform_sequence
from intraop.io.results.estimates import rounded
from intraop.io.results.folder import ResultFolder
from intraop.io.results.itk_transform import write_itk_deformation, write_itk_transform
from intraop.io.results.registration import write_registration
from intraop.io.results.rows import estimate_row
from intraop.io.run import PLUS_IN_SLICER, Layout, Run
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


def export_wire(out: ResultFolder, run: Run, estimates: Iterable[WireEstimate]) -> None:
    """``wire.csv``, and the frames that are ``ok`` as ``wire.mrk.json`` and ``wire.cvat.xml``."""

    def measured(estimates: Iterator[WireEstimate]) -> Iterator[tuple[int, Curve | None]]:
        return ((e.frame, e.curve if e.status is Status.OK else None) for e in estimates)

    # Each gives a piece of text a frame, so in step they need one reading and no memory.
    plus = run.layout.slicer_spacing == PLUS_IN_SLICER
    first, second, third, *fourth = tee(estimates, 3 + plus)
    texts = {
        "wire.csv": _wire_table(first, run),
        "wire.mrk.json": curve_markups_text(measured(second), run.layout),
        "wire.cvat.xml": cvat_text(measured(third), run),
    }
    if plus:  # Without SlicerIGSIO, Slicer loads a PLUS recording as a volume, the other way up.
        stack_of_frames = Layout(len(run), run.size)
        texts["wire-on-volume.mrk.json"] = curve_markups_text(
            measured(*fourth), stack_of_frames, on_slices=True
        )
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
    ct: Volume | None = None,
    identity: bool = False,
) -> None:
    """``registration.json`` and, unless it failed, the rigid and the deformable ``.tfm``.

    With ``identity``, a ``ct`` that was read from DICOM gets ``registration.dcm`` too. That holds
    the patient's name, id and dates: without them a PACS would file it under a second patient.
    """
    with out.file("registration.json") as partial:
        write_registration(partial, registration)
    if not registration.ok or registration.ct_from_reference is None:
        return
    with out.file("registration.tfm") as partial:
        write_itk_transform(partial, registration.ct_from_reference)
    if registration.warp:
        with out.file("registration-deformable.tfm") as partial:
            write_itk_deformation(partial, registration.warp)
    headers = getattr(ct, "headers", None) if identity else None
    if headers and all(key in headers[0] for key in ("StudyInstanceUID", "FrameOfReferenceUID")):
        from intraop.io.dicom.registration import write_spatial_registration

        with out.file("registration.dcm") as partial:
            write_spatial_registration(partial, headers, registration.ct_from_reference)


def export_liver(out: ResultFolder, estimates: Sequence[LiverEstimate]) -> None:
    """``liver.csv``, and ``transforms.igs.mha`` with the CtToReference of each ``ok`` frame."""
    targets, columns = 0, dict[str, object]()
    for estimate in estimates:
        targets, columns = max(targets, len(estimate.targets)), columns | estimate_row(estimate)
    header = ["frame", "time_s", "status", "confidence", "latency_ms"]
    header += [f"m{row}{column}" for row in range(3) for column in range(4)]
    header += [f"target{n + 1}_{name}" for n in range(targets) for name in _TARGET_COLUMNS]
    header = list(dict.fromkeys([*header, *columns]))
    with out.file("liver.csv") as partial:
        rows = ([*map(estimate_row(e).get, header)] for e in estimates)
        write_table(partial, header, rows)
    # Until a frame is ok, the CT waits where it first is or, if none ever is, at the first guess.
    placed = (e for e in estimates if e.ct_from_reference is not None)
    first = min(placed, key=lambda e: e.status is not Status.OK, default=None)
    with out.file("transforms.igs.mha") as partial:
        frames = (
            (e.frame, rounded(e.time_s, 6), _shown(e) if e.status is Status.OK else None)
            for e in estimates
        )
        write_transform_sequence(partial, "CtToReference", frames, _shown(first))


def _shown(estimate: LiverEstimate | None) -> Array:
    """CtToReference, as Slicer applies it."""
    if estimate is None or estimate.ct_from_reference is None:
        return np.eye(4)
    return np.linalg.inv(estimate.ct_from_reference) @ LPS_FROM_RAS


def _wire_table(estimates: Iterator[WireEstimate], run: Run) -> Iterator[str]:
    millimetres = ",x_mm,y_mm" if run.spacing_mm else ""
    yield f"frame,time_s,status,confidence,point,x_px,y_px{millimetres}\n"
    yield from (_wire_rows(estimate, run) for estimate in estimates)


def _wire_rows(estimate: WireEstimate, run: Run) -> str:
    time_s = "" if estimate.time_s is None else rounded(estimate.time_s, 6)
    start = f"{estimate.frame},{time_s},{estimate.status},{rounded(estimate.confidence, 4)}"
    if estimate.curve is None:
        return start + "," * (5 if run.spacing_mm else 3) + "\n"
    points = estimate.curve.points
    columns, row = [np.arange(len(points)), points], start + ",%d,%.2f,%.2f"
    if run.spacing_mm:
        spacing = run.spacing_at(estimate.frame) or run.spacing_mm
        columns, row = [*columns, points * spacing], row + ",%.3f,%.3f"
    return format_rows(row, "\n", np.column_stack(columns)) + "\n"

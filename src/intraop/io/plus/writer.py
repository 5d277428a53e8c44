"""Writes PLUS sequence files: recordings of a stream, and sequences of transforms alone."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from intraop.geometry import Array, Frame
from intraop.io.metaimage_nrrd import meta_type
from intraop.io.outputs import writing
from intraop.io.sources import PathLike, stem_of

_START = "ObjectType = Image\nNDims = 3\nDimSize = "


class SequenceRecorder:
    """Records frames as ``NAME.igs.mhd`` and ``NAME.igs.raw``, which open after a kill too.

    With ``tracked``, each frame's pose is stored as ImageToReference (or to whichever frame it
    leads), and its tools' likewise. A sequence has one image size,
    so a change starts ``NAME-2.igs.mhd``. No existing file is replaced. ``claim`` turns
    each file's name into its path, for an owner that keeps a list of them.
    """

    def __init__(
        self, path: PathLike, tracked: bool, claim: Callable[[str], Path] | None = None
    ) -> None:
        self.path, self.tracked = Path(path), tracked
        self._parts = 0
        self._claim = claim or self.path.with_name
        self._files = ExitStack()
        self._form: object = None
        self._held: dict[str, Array] = {}
        self._reference: str | None = None

    def add(self, frame: Frame) -> None:
        image = frame.image.astype(frame.image.dtype.newbyteorder("<"), order="C", copy=False)
        form = image.shape, image.dtype, None if self.tracked else frame.spacing_mm
        poses = self._poses(frame) if self.tracked else {}
        depth = {"Depth": frame.depth_setting} if frame.depth_setting else {}
        with writing(self.path):
            if form != self._form:
                self._begin(image, form[2])
                self._form = form
            self._pixels.write(image.data)
            self._pixels.flush()
            # Every state on the way is a whole file: readers stop at the first ending, which
            # stands until all that replaces it is there, and count frames by DimSize.
            entry = _frame_fields(self._count, frame.index, frame.time_s, poses, **depth).encode()
            block, kept = entry + self._ending, len(self._ending)
            self._put(self._end + kept, block[kept:])
            self._put(self._end, block[:kept])
            self._end += len(entry)
            self._count += 1
            self._put(len(_START), _dimensions(image.shape, self._count).encode())

    def close(self) -> None:
        self._form = None
        with writing(self.path):
            self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _poses(self, frame: Frame) -> dict[str, tuple[Array, bool]]:
        """There are none before the first pose, which tells the name of the reference frame."""
        if frame.reference_from_image is not None:
            self._reference = frame.reference or "Reference"
        poses = {"Image": frame.reference_from_image, **frame.tools} if self._reference else {}
        # Slicer shows a pose whatever its status, so what is hidden stays where it was.
        self._held |= {name: pose for name, pose in poses.items() if pose is not None}
        return {
            f"{name}To{self._reference}": (self._held.get(name, np.eye(4)), pose is not None)
            for name, pose in poses.items()
        }

    def _begin(self, image: Array, spacing_mm: tuple[float, float] | None) -> None:
        self._files.close()
        self._parts += 1
        part = f"-{self._parts}" if self._parts > 1 else ""
        name = f"{stem_of(self.path)}{part}.igs"
        header, pixels = self._claim(f"{name}.mhd"), self._claim(f"{name}.raw")
        self._header = self._files.enter_context(header.open("xb"))
        self._pixels = self._files.enter_context(pixels.open("xb"))
        start = _header(image.shape, 0, meta_type(image), "MF", "BRIGHTNESS")
        if spacing_mm is not None:
            start += f"PixelSpacingMm = {spacing_mm[0]} {spacing_mm[1]}\n"
        self._ending = f"ElementDataFile = {pixels.name}\n".encode()
        self._count, self._end = 0, len(start)
        self._put(0, start.encode() + self._ending)

    def _put(self, place: int, data: bytes) -> None:
        self._header.seek(place)
        self._header.write(data)
        self._header.flush()


def write_transform_sequence(
    path: Path, name: str, frames: Iterable[tuple[int, float | None, Array | None]], before: Array
) -> None:
    """A sequence without images, from each frame's number, time and matrix (``None``: invalid).

    Slicer shows a matrix whatever its status, so an invalid frame holds the last valid one or,
    if there has been none, ``before``.
    """
    count, held = 0, before
    with path.open("w", encoding="ascii", newline="\n") as stream:
        stream.write(_header((0, 0), 0, "MET_OTHER", "XX", "XX"))
        for count, (number, time_s, matrix) in enumerate(frames, 1):
            held = held if matrix is None else matrix
            # PLUS and Slicer drop a frame that has no time.
            stamp = number if time_s is None else time_s
            transforms = {name: (held, matrix is not None)}
            stream.write(_frame_fields(count - 1, number, stamp, transforms, "INVALID"))
        stream.write("ElementDataFile = LOCAL\n")
        stream.seek(len(_START))
        stream.write(_dimensions((0, 0), count))


def _dimensions(shape: tuple[int, ...], count: int) -> str:
    """Padded, so that a later count takes the same room."""
    return f"{shape[1]} {shape[0]} {count:<10}"


def _header(shape: tuple[int, ...], count: int, element: str, orientation: str, kind: str) -> str:
    return (
        f"{_START}{_dimensions(shape, count)}\n"
        "Kinds = domain domain list\nAnatomicalOrientation = RAI\nBinaryData = True\n"
        "BinaryDataByteOrderMSB = False\nCompressedData = False\nCenterOfRotation = 0 0 0\n"
        "ElementSpacing = 1 1 1\nOffset = 0 0 0\nTransformMatrix = 1 0 0 0 1 0 0 0 1\n"
        f"ElementType = {element}\nUltrasoundImageOrientation = {orientation}\n"
        f"UltrasoundImageType = {kind}\n"
    )


def _frame_fields(
    place: int,
    number: int,
    time_s: float | None,
    transforms: Mapping[str, tuple[Array, bool]],
    image_status: str = "OK",
    **others: str,
) -> str:
    fields: dict[str, object] = {"FrameNumber": number, **others}
    for name, (matrix, valid) in transforms.items():
        fields[f"{name}Transform"] = " ".join(map(str, matrix.ravel().tolist()))
        fields[f"{name}TransformStatus"] = "OK" if valid else "INVALID"
    if time_s is not None:
        fields["Timestamp"] = time_s
    fields["ImageStatus"] = image_status
    return "".join(f"Seq_Frame{place:04d}_{key} = {value}\n" for key, value in fields.items())

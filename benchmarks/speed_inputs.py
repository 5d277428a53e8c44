"""The files that the speed and soak benchmarks read, simulated from a seed used nowhere else."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from pydicom import encaps, uid

from intraop import io
from intraop.geometry import Array, Frame, Volume
from intraop.geometry.transforms import affine
from intraop.io.outputs import atomic
from intraop.simulate.ultrasound import Body, Exam, liver_case
from intraop.simulate.xray import wire_case
from tests.io import builders

SEED = 70_001
WIRE_FRAMES, LIVER_FRAMES = 60, 100
"""The usual lengths. A longer run plays the same frames back and forth."""


def _jpeg_ls(image: Array) -> bytes:
    import jpeg_ls

    return bytes(jpeg_ls.encode(image))


CODECS = {
    "lossless JPEG": (uid.JPEGLosslessSV1, lambda image: builders.lossless_jpeg(image, 8)),
    "JPEG-LS": (uid.JPEGLSLossless, _jpeg_ls),
    "lossless JPEG 2000": (
        uid.JPEG2000Lossless,
        lambda image: builders.encoded(image, "JPEG2000", no_jp2=True),
    ),
}


def back_and_forth(index: int, count: int) -> int:
    return count - 1 - abs(index % (2 * count - 2) - (count - 1))


def lengthened(frames: Sequence[Frame], count: int) -> list[Frame]:
    step_s = frames[1].time_s - frames[0].time_s
    return [
        replace(frames[back_and_forth(n, len(frames))], index=n, time_s=n * step_s)
        for n in range(count)
    ]


def _save_played(
    path: Path, run: pydicom.Dataset, syntax: uid.UID, frames: list[bytes], times: int
) -> None:
    run.NumberOfFrames = count = times * WIRE_FRAMES
    played = [frames[back_and_forth(n, len(frames))] for n in range(count)]
    builders.compress(run, syntax, played).save_as(path)


class Inputs:
    """Makes each file in ``folder`` unless it is there. The CT is real if ``data`` has ircad17."""

    def __init__(self, folder: Path, data: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.data, self._patient = folder, data, data / "ct" / "ircad17"
        self.real_ct = self._patient.is_dir()

    def xray(self, size: int = 512, times: int = 1) -> Path:
        """An uncompressed DICOM run, ``times`` the usual length."""

        def write(path: Path) -> None:
            frames = wire_case(SEED, WIRE_FRAMES, size=size).frames
            if times > 1:
                frames = lengthened(list(io.read(self.xray(size))), times * WIRE_FRAMES)
            run = pydicom.Dataset()
            run.SOPClassUID = pydicom.uid.XRayAngiographicImageStorage
            run.Modality, run.FrameTime = "XA", round(1000 * frames[1].time_s, 3)
            run.set_pixel_data(np.stack([frame.image for frame in frames]), "MONOCHROME2", 8)
            run.save_as(path, enforce_file_format=True)

        return self._file(f"xray-{size}-{times}.dcm", write)

    def compressed(self, codec: str) -> Path:
        """A DICOM run of 1024² in one of the `CODECS`: a few frames, back and forth."""

        def write(path: Path) -> None:
            run, (syntax, encode) = pydicom.dcmread(self.xray(1024)), CODECS[codec]
            _save_played(path, run, syntax, [encode(image) for image in run.pixel_array[:12]], 2)

        return self._file(f"xray-1024-{codec.replace(' ', '-')}.dcm", write)

    def real_wire(self, name: str, times: int) -> tuple[Path, Path]:
        """A real run, back and forth in its own compression, and its first label."""
        source = self.data / "xray" / "wire" / name

        def write(path: Path) -> None:
            run = pydicom.dcmread(source.with_suffix(".dcm"))
            stored = encaps.generate_frames(run.PixelData, number_of_frames=run.NumberOfFrames)
            _save_played(path, run, run.file_meta.TransferSyntaxUID, list(stored), times)

        first = source.with_suffix(".jsonl").read_text().partition("\n")[0]
        label = self._file(f"{name}.jsonl", lambda path: path.write_text(first))
        return self._file(f"{name}-{times}.dcm", write), label

    def first_wire(self, size: int = 512) -> Path:
        def write(path: Path) -> None:
            points = wire_case(SEED, WIRE_FRAMES, size=size).truth[0].points
            path.write_text(json.dumps({"frame": 0, "points": points.tolist()}))

        return self._file(f"wire-{size}.jsonl", write)

    def breathing(self, size: tuple[int, int] = (640, 480), times: int = 1) -> Path:
        def frames() -> Sequence[Frame]:
            if times == 1:
                return self._exam(size).frames
            return lengthened(list(io.read(self.breathing(size))), times * LIVER_FRAMES)

        return self._sequence(f"breathing-{size[0]}-{times}", frames)

    def sweep(self) -> Path:
        return self._sequence("sweep", lambda: self._exam().sweep)

    def start(self, size: tuple[int, int] = (640, 480)) -> Path:
        def write(path: Path) -> None:
            path.write_text(
                json.dumps({"ct_from_reference": self._exam(size).sweep_truth.tolist()})
            )

        return self._file(f"start-{size[0]}.json", write)

    def volume(self, name: str, large: bool = False) -> Path:
        """The ``ct``, ``liver`` or ``vessels``; if ``large``, on a grid of 512×512×400."""

        def write(path: Path) -> None:
            volume = getattr(self._body, name)
            if large:
                size, spacing = np.array([512, 512, 400]), np.array([0.75, 0.75, 1.0])
                origin = self._body.liver.cropped().corners().mean(axis=0) - spacing * size / 2
                grid = Volume(np.empty(size[::-1], bool), affine(np.diag(spacing), origin))
                values = volume.resampled(grid, -1000 if name == "ct" else 0).array
                if name == "ct":  # Noise, so that it is as slow to unpack as a real one.
                    noise = np.random.default_rng(0).integers(-12, 12, values.shape, np.int16)
                    volume = grid.with_array(values.astype(np.int16) + noise)
                else:
                    volume = grid.with_array(values > 0.5)
            io.write_volume(path, volume)

        return self._file(f"{name}{'-large' * large}.nii.gz", write)

    def anatomy(
        self, large: bool = False, names: Sequence[str] = ("ct", "liver", "vessels")
    ) -> list:
        """As options of a command."""
        return [part for name in names for part in (f"--{name}", self.volume(name, large))]

    @cached_property
    def _body(self) -> Body:
        if not self.real_ct:
            case = liver_case(SEED, 2)
            return Body(case.liver, case.vessels, case.ct)
        masks = (io.read_mask(self._patient / f"{r}.nii.gz", r) for r in ("liver", "vessels"))
        return Body(*masks, io.read_volume(self._patient / "ct.nii.gz"))

    def _exam(self, size: tuple[int, int] = (640, 480)) -> Exam:
        return Exam(self._body, SEED, LIVER_FRAMES, size=size)

    def _file(self, name: str, write: Callable[[Path], None]) -> Path:
        if not (self.folder / name).exists():
            with atomic(self.folder / name) as partial:
                write(partial)
        return self.folder / name

    def _sequence(self, stem: str, frames: Callable[[], Sequence[Frame]]) -> Path:
        path = self.folder / f"{stem}.igs.mhd"
        if not path.exists():
            with io.SequenceRecorder(path, tracked=True) as recorder:
                for frame in frames():
                    recorder.add(frame)
        return path

"""Labelled ultrasound for training: a lab's own, the public AUL set, and simulated."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.transforms import apply, rigid
from intraop.liver.segment import Label
from intraop.simulate.ultrasound import RIGID, Body, Exam, generate_liver
from intraop.simulate.ultrasound.body import Ellipsoid

Key = TypeVar("Key")
Made = TypeVar("Made")

UNKNOWN = -1

_MOST_THREADS = 5
_AUL_FAN_MM = 165.0
"""AUL states no pixel size, so lengths assume a fan of this height."""
_AUL_PATIENTS = [
    ("Normal", (6, 61)),
    *(("Benign", same) for same in [(20, 66), (51, 115, 133), (94, 126), (63, 79, 88)]),
    *(("Benign", same) for same in [(5, 22, 89, 97), (14, 83)]),
]
"""Images that seem to show one patient. AUL has no patient ids."""
AUL_LEFT_OUT_SCANNER = (768, 576)
"""The shipped model has seen no image of this size."""


@dataclass(frozen=True, eq=False)
class Example:
    """An image and int8 ``truth[row, column, class]``: per cent of the pixel, or `UNKNOWN`."""

    image: Array
    truth: Array
    patient: str
    has_vessel_labels: bool = True
    """If not, the truth says only where there is no vessel, which cannot be scored."""

    @classmethod
    def from_labels(cls, image: Array, labels: Array, patient: str) -> "Example":
        """From a map of `Label` values, as ``liver segment`` writes it. Others are unknown.

        A map without boundary pixels, or without liver, teaches nothing about that class.
        """
        truth = 100 * np.dstack([labels == each for each in list(Label)[1:]]).astype(np.int8)
        truth[..., 0][(labels == Label.VESSEL) | (labels == Label.BOUNDARY)] = UNKNOWN
        if truth[..., 1].any() and truth[..., 0].max() <= 0:
            truth[..., 0] = UNKNOWN
        if truth.max() > 0 and not truth[..., 2].any():
            truth[..., 2] = UNKNOWN
        truth[labels > max(Label)] = UNKNOWN
        return cls(image, truth, patient)


def aul_patients(folder: Path, held_out: bool) -> dict[str, str]:
    """The patient of each image that the shipped model trained on, or of all the others.

    Held out of Annotated Ultrasound Liver are one whole scanner and one patient in seven.
    """
    known = {f"{kind}_{n}": f"{kind}_{same[0]}" for kind, same in _AUL_PATIENTS for n in same}
    patients = {name: known.get(name, name) for name in _aul_outlines(folder)}
    left_out = tuple(side // 8 for side in AUL_LEFT_OUT_SCANNER[::-1])
    unseen = {
        patient
        for name, patient in patients.items()
        if _picture(folder / "images" / f"{name}.jpg", cv2.IMREAD_REDUCED_GRAYSCALE_8).shape
        == left_out
    }
    return {
        name: patient
        for name, patient in patients.items()
        if held_out == (patient in unseen or zlib.crc32(patient.encode()) % 7 == 0)
    }


def aul_examples(folder: Path, held_out: bool) -> Iterator[Example]:
    """The images of `aul_patients`, with their truth."""
    outlines, patients = _aul_outlines(folder), aul_patients(folder, held_out)

    def example(name: str) -> Example:
        image = _picture(folder / "images" / f"{name}.jpg")
        path = folder / "vessels" / f"{name}.png"
        vessels = _picture(path) if path.exists() else None
        truth = _aul_truth(image, outlines[name], vessels)
        return Example(image, truth, patients[name], vessels is not None)

    return _on_threads(example, list(patients))


def simulated_examples(
    anatomies: Sequence[tuple[Volume, Volume]], count: int, seed: int
) -> Iterator[Example]:
    """Frames of these (liver, vessels) masks and of generated livers, each on its own scanner.

    One in ten shows other organs or the air.
    """
    bodies = len(anatomies) + max(len(anatomies) * 2 // 3, min(count // 200, 6), 1)

    def of_body(number: int) -> list[Example]:
        rng = np.random.default_rng([seed, 3, number])
        body = Body(*(anatomies[number] if number < len(anatomies) else generate_liver(rng)))
        return [_simulated(body, f"simulated {number}", rng) for _ in range(number, count, bodies)]

    return chain.from_iterable(_on_threads(of_body, range(bodies)))


def _on_threads(make: Callable[[Key], Made], keys: Sequence[Key]) -> Iterator[Made]:
    """In order, and only a few ahead of their use, so that little memory is held."""
    threads = min(max(cv2.getNumThreads(), 1), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(keys), threads):
            yield from pool.map(make, keys[first : first + threads])


def _simulated(body: Body, patient: str, rng: np.random.Generator) -> Example:
    exam = Exam(body, int(rng.integers(10**6, 2**31)), 1, size=(448, 352), realism=RIGID)
    frame, labels = exam.view(_varied(exam, rng), exam.breathing.held(0), 0, 0)
    shares = [labels.liver, labels.vessel, labels.boundary, labels.visible]
    *shares, visible = (exam.scanner.scan_convert(np.float32(each)) for each in shares)  # type: ignore[arg-type]
    truth = np.rint(100 * np.dstack(shares)).astype(np.int8)
    if (shares[0] * visible).mean() < 0.01:
        truth[:] = 0
    truth[..., 0][(visible < 0.5) & (truth[..., 0] > 0)] = UNKNOWN
    return Example(frame.image, truth, patient)


def _varied(exam: Exam, rng: np.random.Generator) -> Array:
    """Take the exam beyond a usual liver study, and give a move of the probe."""
    elsewhere = rng.random() < 0.1
    if rng.random() < (0.5 if elsewhere else 0.15):  # Phased arrays, flat probes, other depths.
        radius_mm = np.exp(rng.uniform(np.log(5), np.log(200)))
        half_angle = min(rng.uniform(0.55, 0.8), 45 / radius_mm)
        shape = {"radius_mm": radius_mm, "half_angle": half_angle, "depth_mm": rng.uniform(90, 230)}
        exam.scanner = replace(exam.scanner, **shape)
    if rng.random() < 0.25:  # A ligament or a stone casts a narrow shadow from within the liver.
        narrow = rng.uniform((-0.7, 0.01, 30, 10), (0.7, 0.09, 100, 30))
        exam.look = replace(exam.look, shadows=np.vstack([exam.look.shadows, narrow]))
    if rng.random() < 0.02:
        exam.look = replace(exam.look, shadows=np.array([[0, 9, rng.uniform(2, 15), 70]]))
    if not elsewhere:
        return rigid(rng.normal(0, (0.2, 0.3, 0.1)), rng.normal(0, (5, 2, 5)))

    def organ(smallest_mm: float, largest_mm: float) -> Ellipsoid:
        centre = apply(exam.ct_from_probe @ hand, rng.uniform((-35, 35, -8), (35, 115, 8)))
        axes = rigid(rng.normal(0, 2, 3))[:3, :3]
        return Ellipsoid(centre, rng.uniform(smallest_mm, largest_mm, 3), axes)

    hand = rigid((0, 0, np.pi), (0, -40, 0))
    pools = tuple(organ(14, 50) for _ in range(rng.integers(0, 5)))  # A heart, or a bladder.
    kidney = organ(20, 55) if rng.random() < 0.6 else exam.organs.kidney
    exam.organs = replace(exam.organs, cava=None, fluid=pools, kidney=kidney, lung_z=1e6)
    if len(pools) < 2:  # Even tissue with nothing in it might as well be liver.
        exam.look = replace(exam.look, clutter_db=rng.uniform(3, 7))
    return hand


def _aul_outlines(folder: Path) -> dict[str, dict[str, list[list[float]]]]:
    return json.loads((folder / "polygons.json").read_bytes())


def _aul_truth(
    image: Array, outlines: dict[str, list[list[float]]], vessels: Array | None
) -> Array:
    """Truth from the authors' coarse outlines and, for some images, model-labelled vessels."""
    liver, mass, fan = (np.zeros(image.shape, np.uint8) for _ in range(3))
    for mask, name in ((liver, "liver"), (mass, "mass"), (fan, "outline")):
        if outlines.get(name):
            cv2.fillPoly(mask, [np.rint(outlines[name]).astype(np.int32)], 1)
    mm = _AUL_FAN_MM / fan.any(axis=1).sum()
    to_liver, in_liver, in_fan = (
        cv2.distanceTransform(mask, cv2.DIST_L2, 3) * mm for mask in (1 - liver, liver, fan)
    )
    grey = cv2.GaussianBlur(image, (0, 0), 0.7 / mm)
    around = cv2.blur(image, (int(10 / mm),) * 2)
    low, typical = np.percentile(image[::3, ::3][fan[::3, ::3] > 0], (1, 65))

    # The outline is a boundary only away from the fan's edge and from shadows.
    to_outline = to_liver + in_liver
    shown = (in_fan > 7) & (around > low + 0.6 * (typical - low))
    boundary = np.where(to_outline < 2, np.where(shown, 100, 0), 0)
    boundary[shown & (to_outline > 2) & (to_outline < 3.5)] = UNKNOWN
    if vessels is None:  # Any dark spot in or near the liver may be a vessel.
        dark = cv2.dilate((grey < 0.97 * around + 1).view(np.uint8), np.ones((3, 3)))
        vessel = np.where((dark > 0) & (mass == 0) & (to_liver < 25) & (fan > 0), UNKNOWN, 0)
    else:
        vessel = np.array([0, 100, UNKNOWN])[vessels]
    truth = np.dstack([100 * (liver | mass), vessel, boundary]).astype(np.int8)
    if not liver.any():
        truth[:] = UNKNOWN
    return truth


def _picture(path: Path, mode: int = cv2.IMREAD_GRAYSCALE) -> Array:
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), mode))

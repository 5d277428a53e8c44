"""The liver measurements on real images. None pairs an ultrasound with the same patient's CT."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.transform import Rotation

from intraop.geometry import Array, Status, Volume
from intraop.geometry.fields import blurred, signed_distance
from intraop.geometry.transforms import affine, apply, rigid, rms_distance, translation
from intraop.io import read, read_volume
from intraop.liver import Anatomy, LiverTracker, Segmenter, compound, register_sweep
from intraop.liver.fan import Canvas
from intraop.liver.features import Features
from intraop.liver.search import searches
from intraop.liver.segment import Segmentation
from intraop.liver.sweep import judged
from intraop.train.liver import score_liver
from intraop.train.liver_examples import AUL_LEFT_OUT_SCANNER, Example, aul_examples


def dice(data: Path) -> None:
    examples = list(aul_examples(data / "ultrasound" / "aul", held_out=True))
    print("| Held-out real images | Images (with vessel labels) | Vessels | Liver | Boundary |")
    print("|---|---|---|---|---|")
    unseen = [each for each in examples if _from_left_out_scanner(each)]
    for name, chosen in (("All", examples), ("Of the scanner left out", unseen)):
        print(f"| {name} | {_dice_cells(chosen)} |")


def even_and_odd(data: Path, trials: int = 5) -> None:
    """Ultrasound against ultrasound: the even frames of the real sweep stand in for a CT."""
    frames = list(read(data / "ultrasound" / "liver_sweep.igs.mha"))
    anatomy = _anatomy_of(frames[::2])
    region = anatomy.centre + 10 * np.vstack([np.eye(3), -np.eye(3)])
    rng = np.random.default_rng(0)
    sweeps, errors, statuses = [], [], []

    def error_mm(found: Array, reference_from_ct: Array) -> float:
        return rms_distance(apply(found @ reference_from_ct, region), region)

    def placed(frame, reference_from_ct):
        return replace(frame, reference_from_image=reference_from_ct @ frame.reference_from_image)

    for _ in range(trials):
        away = _random_pose(rng)
        registration = register_sweep([placed(frame, away) for frame in frames[1::2]], anatomy)
        sweeps.append((registration.ok, error_mm(registration.ct_from_reference, away)))
        tracker, last = (
            LiverTracker(anatomy, registration.ct_from_reference),
            registration.ct_from_reference,
        )
        way, phase = rng.normal((0, -5, -17), 3), rng.uniform(0, np.pi)
        for frame in frames[1::2]:
            depth = np.sin(np.pi * frame.time_s / 4 + phase) ** 2
            breathed = away @ rigid(
                depth * np.radians([1.0, 0.5, 1.0]), depth * way, anatomy.centre
            )
            estimate = tracker.update(placed(frame, breathed))
            last = last if estimate.ct_from_reference is None else estimate.ct_from_reference
            errors.append(error_mm(last, breathed))
            statuses.append(estimate.status == Status.OK)
    errors, ok = np.array(errors), np.array(statuses)
    print(
        f"Sweeps: {sum(s[0] for s in sweeps)} of {trials} ok, "
        f"worst {max(s[1] for s in sweeps):.2f} mm."
    )
    print(
        f"Frames: mean {errors.mean():.2f} mm and median {np.median(errors):.2f} mm over all; "
        f"{ok.mean():.0%} ok, at a mean of {errors[ok].mean():.2f} mm "
        f"and at worst {errors[ok].max():.2f} mm."
    )


def ultrasound_and_mr(data: Path, trials: int = 20) -> None:
    """One volunteer's vessel surfaces, filled. The ultrasound's are sliced into a sweep."""
    folder = data / "ultrasound" / "us_mr_pair"
    seen, mr = (np.loadtxt(folder / f"{name}_surface.txt") for name in ("ultrasound", "mr"))
    anatomy = Anatomy(_hull(mr, 15.0), _filled(mr))
    vessels = _filled(seen)
    tissue = _hull(seen, 5.0).resampled(vessels)
    rng, tree = np.random.default_rng(0), KDTree(mr)
    placed, ok = [], 0
    for _ in range(trials):
        away, parts = _random_pose(rng), []
        for k, (lumen, liver) in enumerate(zip(vessels.array, tissue.array, strict=True)):
            lumen = cv2.GaussianBlur(lumen.astype(np.float32), (0, 0), 0.7)
            canvas = Canvas(np.uint8(liver), np.uint8(liver), np.ones(2), np.zeros(2))
            masks = Segmentation(canvas, liver, liver, lumen, 0 * liver)
            parts.append(
                Features.of(masks, away @ vessels.world_from_voxel @ translation((0, 0, k)))
            )
        registration = judged(searches("default").sweep(anatomy, parts, None, "cpu"))
        placed.append(apply(registration.ct_from_reference @ away, seen[::10]))
        ok += registration.ok
    together = [[rms_distance(a, b) < 3 for a in placed] for b in placed]
    usual = int(np.argmax(np.sum(together, axis=1)))
    print(
        f"{sum(together[usual])} of {trials} random poses land within 3 mm of one place, "
        f"{ok} as ok; "
        f"the surfaces are then a median {np.median(tree.query(placed[usual])[0]):.2f} mm apart."
    )


def phantoms(data: Path) -> None:
    """`compound` against PLUS's own reconstructions of its phantom sweeps."""
    folder = data / "ultrasound" / "plus"
    for name, configuration in (("Spine", "*SpinePhantom*.xml"), ("Nwire", "*NwirePhantom*.xml")):
        run = read(
            folder / f"{name}PhantomFreehand.igs.mha", calibration=next(folder.glob(configuration))
        )
        theirs = read_volume(folder / f"{name}PhantomFreehandReconstructed.mha")
        ours = blurred(compound(run), 0.5)
        points, values = theirs.points(), theirs.array[theirs.array != 0]
        shifts = (np.array(list(np.ndindex(5, 5, 5))) - 2) * 0.5
        match = [np.corrcoef(ours.sample(points + shift), values)[0, 1] for shift in shifts]
        best = np.linalg.norm(shifts[np.argmax(match)])
        print(
            f"{name}: correlation {match[len(shifts) // 2]:.2f} in place; "
            f"best at a shift of {best:.1f} mm."
        )


def _from_left_out_scanner(example: Example) -> bool:
    return example.image.shape[::-1] == AUL_LEFT_OUT_SCANNER


def _dice_cells(examples: list[Example]) -> str:
    labelled = [each for each in examples if each.has_vessel_labels]
    scores = score_liver(examples)
    cells = " | ".join(f"{scores[name]:.3f}" for name in ("vessel", "liver", "boundary"))
    return f"{len(examples)} ({len(labelled)}) | {cells}"


def _anatomy_of(frames) -> Anatomy:
    segmenter = Segmenter()
    seen = [segmenter.segment(frame.image) for frame in frames]
    liver, vessels = (
        compound(
            [
                replace(
                    frame,
                    image=each.canvas.to_image(getattr(each, name), frame.image.shape)
                    + 1e-6 * frame.index,
                )
                for frame, each in zip(frames, seen, strict=True)
            ],
            spacing_mm,
        )
        for name, spacing_mm in (("liver", 2.0), ("vessel", 1.0))
    )
    return Anatomy(liver.with_array(liver.array > 0.5), vessels.with_array(vessels.array > 0.4))


def _random_pose(rng: np.random.Generator) -> Array:
    return affine(Rotation.random(rng=rng).as_matrix(), rng.uniform(-200, 200, 3))


def _filled(surface: Array) -> Volume:
    grid = Volume.around(surface, 1.0, 8.0)
    gaps = KDTree(surface).query(grid.with_array(grid.array + 1).points(), distance_upper_bound=3)[
        0
    ]
    swollen = ndimage.binary_fill_holes(gaps.reshape(grid.array.shape) < 2)
    return grid.with_array(signed_distance(grid.with_array(swollen), 4).array < -1.8)


def _hull(points: Array, margin_mm: float) -> Volume:
    grid = Volume.around(points, 3.0, margin_mm + 6)
    inside = Delaunay(points[::20]).find_simplex(grid.with_array(grid.array + 1).points()) >= 0
    distance = signed_distance(grid.with_array(inside.reshape(grid.array.shape)), margin_mm + 3)
    return grid.with_array(distance.array < margin_mm)

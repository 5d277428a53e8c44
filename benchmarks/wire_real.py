"""The wire tracker on real X-ray: how often it is right, and how often `ok` is wrong.

python -m benchmarks.wire_real DATA [SECTION ...] [--quick] [--sheets FOLDER]

A curve is right if it is 90% within 3 px of the label both ways, runs the right way round, and
has any tip that it claims within 15 px. Pixels are those of an image 512 on its shorter side, or
a smaller image's own. The labels in `wire_stills.jsonl` are model-labelled. A curve may start
anywhere along a label's `in_catheter`, the stretch of wire that shows through a catheter.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame, Method, Status, WireEstimate
from intraop.io import read, read_curves
from intraop.wire import WireTracker, compare
from intraop.wire.analysis.metrics import is_found, is_reversed

LABELS = Path(__file__).with_name("wire_stills.jsonl")
_NEAR_PX, _TIP_PX, _CLICK_PX, _NOISE = 3.0, 15.0, 3.0, 12.0
_SCREENS = {
    "Runs, as a negative": ((512, 512), (0, 0), True),
    "Runs, at 256 px": ((256, 256), (0, 0), False),
    "Runs, at 2,048 px": ((2048, 2048), (0, 0), False),
    "Runs, with pixels twice as tall as wide": ((512, 256), (0, 0), False),
    "Runs, 400 px on a full-HD screen": ((400, 400), (203, 301), False),
    "Runs, 900 px on a full-HD screen": ((900, 900), (411, 97), False),
}
_TILE = 320
_COLOURS = {Status.OK: (0, 220, 0), Status.UNCERTAIN: (0, 190, 255)}


@dataclass(frozen=True)
class Label:
    """The wire from catheter to tip, and whether that is `seen`, `outside` or `hidden`."""

    curve: Curve
    tip: str
    in_catheter: Curve | None = None

    def moved(self, move: Callable[[Array], Array]) -> "Label":
        inside = self.in_catheter and Curve(move(self.in_catheter.points))
        return Label(Curve(move(self.curve.points)), self.tip, inside)


@dataclass(frozen=True)
class Trial:
    """One frame's estimate. ``label`` is ``None`` where there is no wire."""

    row: str
    case: str
    image: Array
    label: Label | None
    estimate: WireEstimate

    @property
    def ok(self) -> bool:
        return self.estimate.status is Status.OK

    def fault(self) -> str:
        """Why the estimate is not right; empty if it is."""
        curve, label = self.estimate.curve, self.label
        if label is None or curve is None:
            return "" if label is None and not self.ok else "lost" if label else "no wire"
        unit = _unit(self.image)
        errors = compare(curve, label.curve, _NEAR_PX * unit)
        if label.in_catheter:
            whole = Curve(np.vstack([label.in_catheter.points, label.curve.points]))
            errors["false_pct"] = compare(curve, whole, _NEAR_PX * unit)["false_pct"]
        if not is_found(errors):
            return f"missed {errors['missed_pct']:.0f}% false {errors['false_pct']:.0f}%"
        if is_reversed(curve, label.curve):
            return "reversed"
        tip = self.estimate.tip or label.tip
        claimed = tip == "seen" or (tip, label.tip) == ("outside", "seen")
        far = errors["wire_tip_px"] / unit
        return f"tip {far:.0f} px" if claimed and far > _TIP_PX else ""


@dataclass(frozen=True)
class Bench:
    """``quick`` takes two orientations of the eight, and fewer frames without a wire."""

    xray: Path
    tracker: WireTracker
    quick: bool = False

    def stills(self) -> Iterator[Trial]:
        for name, image, label in self._stills():
            self.tracker.reset()
            yield Trial("Stills, unaided", name, image, label, self.tracker.update(Frame(image)))

    def clicks(self) -> Iterator[Trial]:
        rng = np.random.default_rng(0)
        for name, image, label in self._stills():
            ends = rng.normal(label.curve.points[[0, -1]], _CLICK_PX * min(image.shape) / 512)
            self.tracker.reset(ends=ends.clip(0, np.array(image.shape[::-1]) - 1))
            yield Trial("Stills, two clicks", name, image, label, self.tracker.update(Frame(image)))

    def runs(self) -> Iterator[Trial]:
        """A frame that was given is not counted, nor is a blank one."""
        for noise in 0, _NOISE:
            for drawn in False, True:
                row = f"Runs, {'from one frame' if drawn else 'unaided'}"
                row += f", noise of {noise:g} grey levels" if noise else ""
                for path in sorted((self.xray / "wire").glob("*.dcm")):
                    truth = read_curves(path.with_suffix(".jsonl"))
                    first = min(truth) if drawn else 0
                    self.tracker.reset(truth[first] if drawn else None)
                    for frame in _noisy(read(path)[first:], noise):
                        estimate = self.tracker.update(frame)
                        if frame.index in truth and not (drawn and frame.index == first):
                            label = Label(truth[frame.index], "outside")
                            yield Trial(row, path.stem, frame.image, label, estimate)

    def screens(self) -> Iterator[Trial]:
        """The runs, unaided, as other screens would show them."""
        for row, (size, corner, negative) in _SCREENS.items():
            for path in sorted((self.xray / "wire").glob("*.dcm")):
                truth = read_curves(path.with_suffix(".jsonl"))
                self.tracker.reset()
                for frame in read(path):
                    image = cv2.resize(
                        frame.image,
                        size,
                        interpolation=cv2.INTER_AREA if min(size) < 512 else cv2.INTER_CUBIC,
                    )
                    image, zoom = 255 - image if negative else image, np.divide(size, 512)
                    image = _on_desktop(image, corner) if any(corner) else image
                    estimate = self.tracker.update(Frame(image, frame.index, None, tuple(1 / zoom)))
                    if frame.index in truth:
                        # Judged in the run's own pixels.
                        curve = estimate.curve and Curve(
                            (estimate.curve.points - corner + 0.5) / zoom - 0.5
                        )
                        label = Label(truth[frame.index], "outside")
                        yield Trial(
                            row, path.stem, frame.image, label, replace(estimate, curve=curve)
                        )

    def empty(self) -> Iterator[Trial]:
        """Some of the angiograms show thin metal, so an `ok` among them need not be wrong."""
        others = [*self.xray.glob("other_system/*"), self.xray / "formats/injection_no_wire.dcm"]
        stills = ["stills/no_wire_dark_border.png", "formats/XA1_UNC", "formats/allura_phantom.dcm"]
        for row, paths in {
            "No wire: runs of other systems": sorted(others),
            "No wire: coronary runs": sorted(self.xray.glob("backgrounds/*/*")),
            "No wire: stills": [self.xray / name for name in stills],
            "Angiograms, most with no wire": sorted(self.xray.glob("vessels/images/*")),
        }.items():
            for path in paths[:: 4 if self.quick and len(paths) > 4 else 1]:
                self.tracker.reset()
                name = "/".join(path.parts[-2:])
                for frame in read(path)[: 20 if self.quick else None]:
                    yield Trial(row, name, frame.image, None, self.tracker.update(frame))

    def _stills(self) -> Iterator[tuple[str, Array, Label]]:
        for name, image, label in labelled_stills(self.xray):
            for orientation in (0, 7) if self.quick else range(8):
                yield name, *oriented(image, label, orientation)


def labelled_stills(xray: Path) -> Iterator[tuple[str, Array, Label]]:
    for line in map(json.loads, LABELS.read_text().splitlines()):
        inside = Curve(line["in_catheter"]) if "in_catheter" in line else None
        path = xray / "stills" / line["image"]
        yield path.stem, read(path)[0].image, Label(Curve(line["points"]), line["tip"], inside)


def oriented(image: Array, label: Label, orientation: int) -> tuple[Array, Label]:
    """The three bits of ``orientation`` mirror x, mirror y, and swap them."""
    mirrored = np.array([orientation & 1, orientation & 2], bool)
    last = np.array(image.shape[::-1]) - 1
    image = np.flip(image, tuple(1 - np.flatnonzero(mirrored)))
    label = label.moved(lambda points: np.where(mirrored, last - points, points))
    if orientation & 4:
        image, label = image.T, label.moved(np.fliplr)
    return np.ascontiguousarray(image), label


def _unit(image: Array) -> float:
    return max(min(image.shape) / 512, 1)


def _on_desktop(image: Array, corner: tuple[int, int]) -> Array:
    """A full-HD screen with a title bar and writing, saved as JPEG."""
    screen = np.full((1080, 1920), 35, np.uint8)
    screen[:50] = 80
    for y in range(100, 1000, 30):
        cv2.putText(
            screen, "LAO 30  CRAN 20  78 kV", (1500, y), cv2.FONT_HERSHEY_SIMPLEX, 0.7, [230]
        )
    screen[corner[1] :, corner[0] :][: image.shape[0], : image.shape[1]] = image
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", screen)[1], cv2.IMREAD_GRAYSCALE))


def _noisy(frames: Iterable[Frame], noise: float) -> Iterator[Frame]:
    rng = np.random.default_rng(0)
    for frame in frames:
        image = rng.normal(frame.image, noise).round().clip(0, 255).astype(np.uint8)
        yield replace(frame, image=image)


def _line(name: str, trials: Sequence[Trial]) -> str:
    right, ok = np.array([(not trial.fault(), trial.ok) for trial in trials]).T
    shares = [
        f"{100 * each.mean():.0f}%" if trials[0].label else "" for each in (right, right & ok)
    ]
    wrong = ok & ~right
    cells = name, len(trials), *shares, f"{100 * wrong.mean():.1f}% ({wrong.sum()})"
    return "| " + " | ".join(map(str, cells)) + " |"


def _tile(trial: Trial) -> Array:
    """The label in blue; the estimate in green if `ok`, with a ring on its start."""
    zoom = _TILE / max(trial.image.shape)
    grey = cv2.resize(trial.image.astype(np.float32), None, None, zoom, zoom, cv2.INTER_AREA)
    grey = np.interp(grey, np.percentile(grey, [1, 99.5]), [0, 255]).astype(np.uint8)
    tile = np.zeros((_TILE, _TILE, 3), np.uint8)
    tile[: grey.shape[0], : grey.shape[1]] = grey[..., None]
    estimate = trial.estimate
    for curve, colour, width in [
        (trial.label and trial.label.curve, (255, 90, 0), 3),
        (estimate.curve, _COLOURS.get(estimate.status, (0, 0, 0)), 1),
    ]:
        if curve:
            points = np.rint(curve.points * zoom).astype(np.int32)
            cv2.polylines(tile, [points], False, colour, width, cv2.LINE_AA)
            cv2.circle(tile, points[0].tolist(), 5, colour)
    tile[-30:] //= 3
    heading = f"{trial.case} {estimate.frame} {estimate.status} {estimate.confidence:.2f}"
    for y, text, colour in (-18, heading, (255, 255, 255)), (-4, trial.fault(), (90, 90, 255)):
        cv2.putText(tile, text, (3, _TILE + y), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour)
    return tile


def _write_sheets(folder: Path, row: str, trials: Sequence[Trial]) -> None:
    """Sixteen frames a sheet. Of the frames without a wire, only those that are `ok`."""
    folder.mkdir(parents=True, exist_ok=True)
    tiles = [_tile(trial) for trial in trials if trial.label or trial.ok]
    name = "-".join(row.lower().replace(",", "").replace(":", "").split())
    for number, first in enumerate(range(0, len(tiles), 16)):
        page = (tiles[first : first + 16] + [np.zeros_like(tiles[0])] * 16)[:16]
        sheet = np.vstack([np.hstack(page[at : at + 4]) for at in range(0, 16, 4)])
        cv2.imwrite(str(folder / f"{name}-{number}.png"), sheet)


SECTIONS = {
    each.__name__: each
    for each in (Bench.stills, Bench.clicks, Bench.runs, Bench.screens, Bench.empty)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--quick", action="store_true", help=Bench.__doc__)
    parser.add_argument("--cases", action="store_true", help="add a line for each image and run")
    parser.add_argument("--sheets", type=Path, help="a folder for contact sheets of the overlays")
    parser.add_argument("--method", default="default", choices=("default", "paper"))
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    method: Method = arguments.method
    tracker = WireTracker(method=method, model=arguments.model)
    bench = Bench(arguments.data / "xray", tracker, arguments.quick)
    print("| Real | Frames | Right | Right and `ok` | `ok` but wrong |\n|---|---|---|---|---|")
    for section in arguments.sections or SECTIONS:
        rows = defaultdict(list)
        for trial in SECTIONS[section](bench):
            rows[trial.row].append(trial)
        for row, trials in rows.items():
            print(_line(row, trials), flush=True)
            for case in dict.fromkeys(t.case for t in trials if t.label or t.ok):
                if arguments.cases:
                    print(_line(f"- {case}", [trial for trial in trials if trial.case == case]))
            if arguments.sheets:
                _write_sheets(arguments.sheets, row, trials)


if __name__ == "__main__":
    main()

"""How much burned-in writing is hidden, and how much of an image without any.

    python -m benchmarks.text [--data DATA] [--strings 1000] [--seed 2] [--misses PNG]

Strings are drawn on real images, in fonts that the network has never seen: Debian's
fonts-crosextra-carlito, -crosextra-caladea, -go, -paratype, -b612, -oxygen, -hack, -anonymous-pro,
-vlgothic and -urw-base35. A string counts as hidden if none of its characters keeps half its ink.
"""

import argparse
import string
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from intraop import io
from intraop.geometry import Array, Frame
from intraop.models.text import TextFinder
from intraop.report.pictures import Window, shrink, spread
from intraop.report.redact import Redaction

FONTS = (
    *("Carlito-*", "Caladea-*", "Go-*", "PT[AFMNS]*", "B612*", "Oxygen*", "Hack-*"),
    *("Anonymous*", "VL-*", "NimbusSans*", "NimbusMono*", "URWGothic*"),
)
SOURCES = {
    "X-ray": (
        "xray/stills/*.png",
        "xray/wire/*.dcm",
        "xray/other_system/run*",
        "xray/formats/*.dcm",
    ),
    "ultrasound": ("ultrasound/abdomen", "ultrasound/liver_sweep.igs.mha"),
}
_NAMES = ("Doe", "Jane", "Müller", "Li", "Wu", "O'Neill", "Nguyen", "Kowalski", "Ali", "Иванов")
_SHOWN_SIDE = 640
_LEAST_CONTRAST = 25
_PER_IMAGE = 5


@dataclass(frozen=True, eq=False)
class Written:
    """``ink`` numbers the characters from 1, in the box at ``place``."""

    place: tuple[slice, slice]
    ink: Array
    size: int

    def readable(self, hidden: Array) -> bool:
        whole = np.bincount(self.ink.ravel())[1:]
        left = np.bincount(self.ink[~hidden[self.place]], minlength=len(whole) + 1)[1:]
        return bool(((left > whole / 2) & (whole >= 6)).any())


def images(data: Path, kind: str) -> Iterator[Array]:
    for path in sorted(path for pattern in SOURCES[kind] for path in data.glob(pattern)):
        run = io.read(path)
        for index in spread(len(run), 4 if kind == "X-ray" else 25):
            yield Window([run[index].image])(run[index].image)


def displayed(rng: Generator, image: Array) -> Array:
    """As it is, at 1024 pixels, or in a full-HD screen capture."""
    how = rng.integers(3)
    if how == 0:
        return image.copy()
    zoom = 1024 / image.shape[how - 1] if how == 1 else 1024 / max(image.shape)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    if how == 2:
        return image
    left = rng.integers(1920 - image.shape[1])
    return np.pad(image, ((28, 28), (left, 1920 - image.shape[1] - left)))


def words(rng: Generator) -> str:
    length, kind = rng.integers(2, 21), rng.integers(3)
    if kind == 0:
        name = rng.choice([" ", "^", ", "]).join(rng.choice(_NAMES, 6))
        return (name.upper() if rng.random() < 0.5 else name)[:length]
    if kind == 1:
        return "{}-{:02}-{:02} {}".format(*rng.integers((1930, 1, 1, 1e8), (2030, 13, 29, 1e9)))[
            :length
        ]
    return "".join(rng.choice(list(string.ascii_uppercase + string.digits), length))


def write(rng: Generator, image: Array, fonts: list[list[Path]], taken: Array) -> Written:
    """Burn in one string, four times in five on the anatomy, in any grey that can be read there."""
    on_anatomy = rng.random() < 0.8
    while True:
        size, text = round(9 * (48 / 9) ** rng.random()), words(rng)
        font = ImageFont.truetype(rng.choice(fonts[rng.integers(len(fonts))]), size)
        _, _, width, height = font.getbbox(text)
        if width >= image.shape[1]:
            continue
        page = Image.new("L", (width, height))
        draw = ImageDraw.Draw(page)
        draw.fontmode = rng.choice(["1", "L", "L"])
        draw.text((0, 0), text, 255, font)
        alpha, grey = np.asarray(page) / 255, rng.choice([255, *rng.integers(0, 256, 3)])
        top, left = rng.integers(np.subtract(image.shape, alpha.shape) + 1)
        place = np.s_[top : top + height, left : left + width]
        change = alpha * (grey - image[place].astype(float))
        ink = np.abs(change) >= _LEAST_CONTRAST
        if taken[place].any() or (on_anatomy and np.median(image[place]) < 10):
            continue
        if ink.any() and ink[alpha > 0.5].sum() >= 0.8 * (alpha > 0.5).sum():
            break
    image[place], taken[place] = np.rint(image[place] + change), True
    ends = [font.getlength(text[: n + 1]) for n in range(len(text))]
    numbers = np.searchsorted(ends, np.arange(width), "right") + 1
    return Written(place, ink * numbers, size)


def hidden(redaction: Redaction, image: Array, side: int) -> Array:
    """Which of the image's pixels are painted over in a picture of that size."""
    plain = redaction.window(shrink(image, side))
    changed = (redaction.picture(image, side) != plain).view(np.uint8)
    changed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return cv2.resize(changed, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def missed_by_the_glance(
    rng: Generator, real: list[Array], fonts: list[list[Path]], finder: TextFinder
) -> bool | None:
    """For a string that is alone in a picture; ``None`` if a whole search would not hide it."""
    image = displayed(rng, real[rng.integers(len(real))])
    clean, written = image.copy(), write(rng, image, fonts, np.zeros(image.shape, bool))
    if written.size * _SHOWN_SIDE / max(image.shape) < 7:
        return None
    if rng.random() < 0.3:
        image = cv2.imdecode(cv2.imencode(".jpg", image, [1, 80])[1], 0)
    # As in a stream, any writing that the image already had is covered.
    picture, standing = shrink(image, _SHOWN_SIDE), finder(shrink(clean, _SHOWN_SIDE))
    found = (finder(picture) & ~standing).view(np.uint8)
    if written.readable(cv2.resize(found, image.shape[::-1], interpolation=0) > 0):
        return None
    return not finder.may_show_writing(
        picture, np.where(standing, np.median(picture).astype("u1"), picture)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--strings", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--misses", type=Path, help="a picture of the strings that were missed")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    files = [p for p in Path("/usr/share/fonts").rglob("*") if p.suffix in (".ttf", ".otf")]
    fonts = [sorted(path for path in files if path.match(pattern)) for pattern in FONTS]
    results, misses, finder = defaultdict(list), [], TextFinder()
    for kind in SOURCES:
        real, ultrasound = list(images(options.data, kind)), kind == "ultrasound"
        for _ in range(options.strings // (2 * _PER_IMAGE)):
            clean = displayed(rng, real[rng.integers(len(real))])
            image, taken = clean.copy(), np.zeros(clean.shape, bool)
            strings = [write(rng, image, fonts, taken) for _ in range(_PER_IMAGE)]
            if rng.random() < 0.3:
                image = cv2.imdecode(cv2.imencode(".jpg", image, [1, 80])[1], 0)
            standing = hidden(Redaction([Frame(image)], ultrasound=ultrasound), image, 1920)
            brief = hidden(Redaction([Frame(clean)], ultrasound=ultrasound), image, _SHOWN_SIDE)
            for each in strings:
                results[f"{kind}, standing strings hidden"].append(not each.readable(standing))
                if each.readable(standing):
                    misses.append(np.where(standing, 128, image)[each.place])
                if each.size * _SHOWN_SIDE / max(image.shape) >= 7:
                    results[f"{kind}, strings in one frame hidden"].append(not each.readable(brief))
        for _ in range(options.strings // 2):
            if (missed := missed_by_the_glance(rng, real, fonts, finder)) is not None:
                results[f"{kind}, lone strings that the first look lets by"].append(missed)
        for image in real:
            redaction = Redaction([Frame(image)], ultrasound=ultrasound)
            covered = hidden(redaction, image, _SHOWN_SIDE) & (image > 8)
            results[f"{kind}, covered with nothing added"].append(covered.mean())
    for name, values in results.items():
        worst = f", at most {max(values):.2%}" if "covered" in name else ""
        print(f"{name}: {np.mean(values):.2%} of {len(values)}{worst}")
    run = io.read(options.data / "xray/formats/injection_no_wire.dcm")
    frames, redaction, start = list(run), Redaction(run), time.process_time()
    for frame in frames:
        redaction.picture(frame.image, 512)
    print(f"A picture of 512²: {1000 * (time.process_time() - start) / len(frames):.1f} ms")
    if options.misses and misses:
        width = max(each.shape[1] for each in misses)
        padded = [np.pad(each, ((0, 6), (0, width - each.shape[1]))) for each in misses]
        io.write_picture(options.misses, np.vstack(padded))


if __name__ == "__main__":
    main()

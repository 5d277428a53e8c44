"""Crops of X-ray and ultrasound images with writing burned in, and where that writing is."""

import string
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from intraop.geometry import Array
from intraop.liver.fan import resized
from intraop.models.text import CELL, ink_contrast

ROWS, COLUMNS = 96, 160
_PAD = 3
_COMMON = "eeeeaaaiiooonnnrrrssttllhhddmmuucgkbpwyfvzj"
_SCRIPTS = ((0xC0, 0x17F), (0x391, 0x3A1), (0x410, 0x44F), (0x4E00, 0x6FFF), (0xAC00, 0xD7A3))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _words(rng: Generator, font: ImageFont.FreeTypeFont) -> str:
    """One to thirty characters, like a name, an id, a date or a scanner's setting."""
    count, kind = round(_log_uniform(rng, 1.2, 30)), rng.random()
    if kind < 0.15:
        codes = rng.integers(*_SCRIPTS[rng.integers(len(_SCRIPTS))], count)
        text = "".join(map(chr, codes))
        if bytes(font.getmask(text[0])) != bytes(font.getmask("\uffff")):
            return text
    if kind < 0.55:
        name = "".join(rng.choice(list(_COMMON + "    ,^-."), count))
        return name.upper() if rng.random() < 0.55 else name.title()
    if kind < 0.75:
        return "".join(rng.choice(list(3 * string.digits + "-/.: "), count))
    letters = 2 * string.ascii_uppercase + 2 * string.digits + string.ascii_lowercase
    return "".join(rng.choice(list(letters + "    -/.:#%()_"), count))


def lettering(rng: Generator, families: Sequence[Sequence[Path]]) -> Array:
    """The ink of one string, from 0 to 255, with a narrow blank border."""
    while True:
        family = families[int(rng.integers(len(families)))]
        size = round(_log_uniform(rng, 8, 26) if rng.random() < 0.8 else rng.uniform(26, 64))
        path = family[int(rng.integers(len(family)))]
        font = ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
        text = _words(rng, font)[: max(600 // size, 4)]
        if not any(letter.isalnum() for letter in text):
            continue
        if rng.random() < 0.1:
            text = " ".join(text[:12])
        page = Image.new("L", (int(font.getlength(text)) + 2 * size, 3 * size))
        draw = ImageDraw.Draw(page)
        draw.fontmode = "1" if rng.random() < 0.35 else "L"
        draw.text((size, size), text, 255, font)
        ink = np.asarray(page.crop(page.getbbox()))
        if page.getbbox() and min(ink.shape) >= 2:
            return np.pad(_distorted(rng, ink, size), _PAD)


def _distorted(rng: Generator, ink: Array, size: int) -> Array:
    """As a video cable, a frame grabber or our own shrinking may leave it."""
    if rng.random() < 0.5:
        zoom = _log_uniform(rng, max(6.5 / size, 0.4), 1.8 if size < 26 else 1)
        shape = np.array(ink.shape[::-1]) * zoom * (_log_uniform(rng, 0.75, 1.3), 1)
        how = [cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_NEAREST][rng.integers(2 + (zoom > 1))]
        ink = cv2.resize(ink, np.maximum(shape.round().astype(int), 2), interpolation=how)
    if rng.random() < 0.12:
        ink = cv2.flip(ink, int(rng.integers(-1, 2)))
    if rng.random() < 0.07:
        ink = np.rot90(ink, rng.choice([1, 3]))
    elif rng.random() < 0.03:
        turned = Image.fromarray(ink[:, : 5 * size]).rotate(
            rng.uniform(-25, 25), Image.Resampling.BILINEAR, expand=True
        )
        ink = np.asarray(turned)
    return ink


def _ground(rng: Generator, image: Array) -> Array:
    """A crop at a random scale, with another system's greys, noise and sharpness."""
    for _ in range(4):
        zoom = _log_uniform(rng, 0.5, 2.2) if rng.random() < 0.75 else rng.uniform(2.2, 5)
        zoom = min(zoom, image.shape[0] / ROWS, image.shape[1] / COLUMNS)
        rows, columns = int(ROWS * zoom), int(COLUMNS * zoom)
        top, left = rng.integers(np.subtract(image.shape, (rows, columns)) + 1)
        crop = image[top : top + rows, left : left + columns]
        if crop[::8, ::8].mean() > 20:
            break
    crop = resized(crop, (COLUMNS, ROWS)) if zoom > 2 else cv2.resize(crop, (COLUMNS, ROWS))
    crop = crop[:, :: rng.choice([1, -1])].astype(np.float32)
    if rng.random() < 0.12:
        _solids(rng, crop)
    if rng.random() < 0.15:
        crop = cv2.flip(crop, 0)
    mean = float(crop.mean())
    crop = (crop - mean) * _log_uniform(rng, 0.7, 3) + mean * rng.uniform(0.6, 1.6)
    if rng.random() < 0.3:
        _clutter(rng, crop)
    if rng.random() < 0.3:
        noise = rng.standard_normal(crop.shape, np.float32) * _log_uniform(rng, 2, 25)
        crop += cv2.GaussianBlur(noise, (5, 5), rng.uniform(0.2, 1.2))
    if rng.random() < 0.15:
        crop += rng.uniform(0.3, 1.5) * (crop - cv2.blur(crop, (5, 5)))
    if rng.random() < 0.12:  # A screen's plain surround, or its edge.
        cut = rng.integers(-ROWS, ROWS), rng.integers(-COLUMNS, COLUMNS)
        crop[max(cut[0], 0) :, max(cut[1], 0) :] = rng.choice([0, rng.uniform(0, 255)])
    return (255 - crop if rng.random() < 0.08 else crop).clip(0, 255)


def _solids(rng: Generator, crop: Array) -> None:
    """Lay the shadows of plates, rods, screws and electrodes over one another."""
    for _ in range(rng.integers(2, 9)):
        centre, layer = rng.uniform((0, 0), (COLUMNS, ROWS)), np.zeros(crop.shape, np.uint8)
        sides = _log_uniform(rng, 3, 40), _log_uniform(rng, 6, 200)
        box = (tuple(centre), sides, rng.choice([0, 90, rng.uniform(0, 180)]))
        if rng.random() < 0.6:
            cv2.fillConvexPoly(layer, cv2.boxPoints(box).astype(np.int32), [255], cv2.LINE_AA)
        else:
            cv2.circle(
                layer, centre.astype(int).tolist(), int(sides[0] / 2), [255], -1, cv2.LINE_AA
            )
        crop *= 1 - cv2.GaussianBlur(layer, (3, 3), 0.6) * np.float32(rng.uniform(0.1, 0.8) / 255)


def _clutter(rng: Generator, crop: Array) -> None:
    """Draw what is sharp but is not writing: wires, coils, stents, markers and rulers."""
    layer = np.zeros(crop.shape, np.uint8)
    for _ in range(rng.integers(1, 4)):
        kind, start = rng.random(), rng.uniform((0, 0), (COLUMNS, ROWS))
        turns = np.cumsum(rng.normal(rng.normal(0, 0.05), _log_uniform(rng, 0.02, 0.2), 100))
        along = np.exp(1j * (turns + rng.uniform(0, 7)))
        path = np.cumsum(3 * along)
        path += complex(*start) - path[50]
        if kind < 0.15:
            path += 1j * along * rng.uniform(2, 8) * np.sin(np.arange(100) * rng.uniform(0.7, 3))
        points = (16 * np.column_stack([path.real, path.imag])).astype(np.int32)
        lines, width = [points], round(_log_uniform(rng, 0.8, 4))
        if kind > 0.85:
            step, tick = 16 * rng.uniform(8, 40), rng.integers(0, 100)
            marks = 16 * start + np.outer(np.arange(-9, 9), (0, step))
            lines = list(np.stack([marks, marks + np.array([tick, 0])], 1).astype(np.int32))
        elif kind > 0.7:
            lines = [points[i : i + 2] for i in range(30, 70, rng.integers(3, 12))]
        cv2.polylines(layer, lines, False, [255], width, cv2.LINE_AA, 4)
    soft = cv2.GaussianBlur(layer, (5, 5), rng.uniform(0.3, 1.2)) / np.float32(255)
    crop += soft * (rng.choice([0, 0, 0, 255]) - crop) * rng.uniform(0.2, 0.9)


def _burn(rng: Generator, crop: Array, ink: Array, corner: Array, truth: Array) -> None:
    """Write on ``crop``, and mark the string's box and where it is too faint to count."""
    low, high = np.maximum(corner, 0), np.minimum(corner + ink.shape, crop.shape)
    if (high - low <= 2 * _PAD).any():
        return
    here = np.s_[low[0] : high[0], low[1] : high[1]]
    part = np.s_[low[0] - corner[0] : high[0] - corner[0], low[1] - corner[1] : high[1] - corner[1]]
    ground, alpha, style = crop[here], ink[part] / np.float32(255), rng.random()
    if style < 0.06:
        ground[:] = rng.choice([0, rng.uniform(0, 255)])
    level, step = float(ground.mean()), _log_uniform(rng, 14, 160) + 0.7 * float(ground.std())
    greys = [grey for grey in (level + step, level + step, level - step) if 0 <= grey <= 255]
    greys += [grey for grey in (255, 0) if abs(grey - level) > 20 and rng.random() < 0.4]
    grey = rng.choice(greys or [255 * (level < 128)])
    if style > 0.88:
        edge = (
            np.roll(alpha, (1, 1), (0, 1)) if style > 0.94 else cv2.dilate(alpha, np.ones((3, 3)))
        )
        ground += edge * (255 * (grey < level) - ground)
    change = alpha * (grey - ground) * (1 if rng.random() < 0.9 else rng.uniform(0.5, 1))
    ground += change
    seen = cv2.blur(np.abs(change), (25, 25)) >= 7 * cv2.blur(alpha, (25, 25))
    truth[0][here] = np.maximum(truth[0][here], np.pad(np.ones(np.subtract(ink.shape, 4)), 2)[part])
    # A sliver of a letter at the crop's edge can't be told from anything else.
    truth[1][here] = seen * (alpha.sum() > min(ink.sum() / 510, 40))


def example(rng: Generator, image: Array, inks: Sequence[Array]) -> tuple[Array, Array]:
    """The network's input, and per cell the share that is writing and the weight of that label."""
    crop = _ground(rng, image)
    truth = np.stack([np.zeros_like(crop), np.ones_like(crop)])
    top = rng.integers(-6, 50)
    for _ in range(rng.choice([0, 1, 2, 3, 4], p=[0.25, 0.25, 0.25, 0.15, 0.1])):
        ink = inks[int(rng.integers(len(inks)))]
        ends = sorted((-ink.shape[1] // 6, COLUMNS - 5 * ink.shape[1] // 6))
        _burn(rng, crop, ink, np.array([top, rng.integers(ends[0], ends[1] + 1)]), truth)
        top += ink.shape[0] + rng.integers(-3, 20)
    if rng.random() < 0.15:
        crop = cv2.GaussianBlur(crop, (5, 5), rng.uniform(0.4, 0.9))
    if rng.random() < 0.15:
        crop += rng.standard_normal(crop.shape, np.float32) * rng.uniform(1, 5)
    grey = crop.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))])[1]
        grey = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    cells = (COLUMNS // CELL, ROWS // CELL)
    small = [cv2.resize(plane, cells, interpolation=cv2.INTER_AREA) for plane in truth]
    return ink_contrast(grey)[None], np.stack(small)

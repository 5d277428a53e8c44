"""Keeps burned-in names and dates out of the pictures that we write.

Only the imaging field is shown, and inside it whatever the text network takes for writing is
covered. Every picture is searched as it is shown, so writing that appears in one frame is covered
too. The run's average is also searched at full size, since the eye reads standing writing through
noise that hides it in any one frame.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

import cv2
import numpy as np

from intraop.geometry import Array, Frame
from intraop.models.text import TextFinder
from intraop.report import field
from intraop.report.pictures import Window, shrink, spread

_SAMPLES = 12
_SEARCH_SIDE = 2048

_finder = cache(TextFinder)


class _Screen:
    """What the frames of one size share: the field's outlines, and the standing writing."""

    def __init__(self, fields: list[Array], writing: Array, thumbnail: Array) -> None:
        self.writing, self.thumbnail = writing, thumbnail
        self.outside = cache(partial(field.outside, fields))


class Redaction:
    """Makes a run's frames fit to show. Several threads may use one.

    Parameters
    ----------
    frames
        The run, or as much of a stream as there is. Later frames may have other sizes.
    keep_text
        Hide nothing.
    ultrasound
        The field is a fan, and not an X-ray panel.
    """

    def __init__(
        self, frames: Sequence[Frame], keep_text: bool = False, ultrasound: bool = False
    ) -> None:
        images = [frames[i].image for i in spread(len(frames), _SAMPLES)]
        self.window = Window(images)
        self._keep_text, self._fields = keep_text, field.fans if ultrasound else field.panels
        self._covered = self._cropped = False
        by_size = defaultdict(list)
        for image in [] if keep_text else images:
            by_size[image.shape].append(image)
        self._screens = {shape: self._screen(alike) for shape, alike in by_size.items()}

    @property
    def notes(self) -> list[str]:
        """What has been hidden in the pictures made so far."""
        hidden = ["the screen around the imaging field"] * self._cropped
        hidden += ["patches that may hold writing"] * self._covered
        return [f"Covered: {', and '.join(hidden)}. --keep-text shows them."] if hidden else []

    def picture(self, image: Array, longest_side: int) -> Array:
        """The image as it may be shown: no larger than that, in 0..255, with writing covered."""
        picture = self.window(shrink(image, longest_side))
        return picture if self._keep_text else self._hide(picture, picture, image, 0)

    def cover(self, image: Array) -> Array:
        """A copy of the image, in its own size and grey values, with writing covered."""
        if self._keep_text:
            return image.copy()
        black = np.nan_to_num(image, neginf=0).min()
        return self._hide(image, self._in_full(image), image, black)

    def _in_full(self, image: Array) -> Array:
        return self.window(shrink(image, _SEARCH_SIDE))

    def _screen(self, images: Sequence[Array]) -> _Screen:
        pictures = [self._in_full(image) for image in images]
        average = np.rint(sum(p.astype(np.uint16) for p in pictures) / len(images)).astype(np.uint8)
        writing = _finder()(average).view(np.uint8)
        self._covered |= bool(writing.any())
        fields = [outline for picture in pictures for outline in self._fields(picture)]
        return _Screen(fields, writing, _thumbnail(average))

    def _hide(self, target: Array, picture: Array, image: Array, black: float) -> Array:
        """A covered copy of ``target``: ``image`` in any size, as the 8-bit ``picture`` is."""
        if image.shape not in self._screens:
            self._screens[image.shape] = self._screen([image])
        screen = self._screens[image.shape]
        outside = screen.outside(target.shape)
        if outside.any():
            changed = cv2.absdiff(_thumbnail(picture), screen.thumbnail) > 8
            if np.mean(changed & screen.outside(changed.shape)) > 0.005:
                # The field grows when a collimator opens, or the scanner's depth is changed.
                outside = outside & field.outside(self._fields(self._in_full(image)), target.shape)
            self._cropped = self._cropped or bool(
                outside.any() and np.ptp(target[outside]) > 0.02 * np.ptp(target)
            )
        writing = screen.writing
        shown = _covered(picture, writing, outside, 0)
        if _finder().may_show_writing(picture, shown):
            own = _finder()(picture).view(np.uint8)
            writing = np.maximum(_fitted(writing, target), _fitted(own, target))
            self._covered |= bool(own.any())
        elif target is picture:
            return shown
        return _covered(target, writing, outside, black)


def _covered(image: Array, writing: Array, outside: Array, black: float) -> Array:
    """A copy that is black outside, with each patch of writing in the median of what it covers."""
    image = image.copy()
    if writing.any():
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(_fitted(writing, image))
        for number, (left, top, width, height, _) in enumerate(boxes[1:], start=1):
            box = np.s_[top : top + height, left : left + width]
            patch = numbers[box] == number
            image[box][patch] = np.median(image[box][patch][::5])
    np.copyto(
        image, black, where=_fitted(outside.view(np.uint8), image).view(bool), casting="unsafe"
    )
    return image


def _fitted(mask: Array, image: Array) -> Array:
    if mask.shape == image.shape:
        return mask
    return cv2.resize(mask, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _thumbnail(picture: Array) -> Array:
    return cv2.resize(shrink(picture, 128), (64, 64), interpolation=cv2.INTER_AREA)

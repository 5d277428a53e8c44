"""Grey JPEG 2000 through OpenCV, which unlike Pillow lets other threads run meanwhile."""

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.io.images.boxes import box, words

_START = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 ", words(0), b"jp2 ")
_GREY = box(b"colr", b"\1\0\0", words(17))


def decode_grey_jpeg2000(data: bytes, size: tuple[int, int], bits: int) -> Array | None:
    """``None`` unless the codestream is one unsigned plane of that size and depth, and sound."""
    plane = bytes([0, 1, bits - 1])
    stated = data[:4], data[8:24], data[40:45]
    if not 8 <= bits <= 16 or stated != (b"\xff\x4f\xff\x51", words(*size, 0, 0), plane + b"\1\1"):
        return None
    # Of a bare codestream, OpenCV would print that it has no colour space.
    header = box(b"jp2h", box(b"ihdr", words(*size[::-1]), plane, b"\7\0\0"), _GREY)
    file = np.frombuffer(_START + header + box(b"jp2c", data), np.uint8)
    return cv2.imdecode(file, cv2.IMREAD_UNCHANGED)

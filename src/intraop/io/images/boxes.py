"""The nested boxes that MP4, AVIF and JP2 files are made of."""

import struct


def words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def box(kind: bytes, *parts: bytes) -> bytes:
    return words(8 + sum(map(len, parts))) + kind + b"".join(parts)


def find(boxes: bytes, *kinds: bytes) -> bytes:
    """The content of a box, each of ``kinds`` inside the one before."""
    for kind in kinds:
        while (head := struct.unpack_from(">I4s", boxes))[1] != kind:
            boxes = boxes[head[0] :]
        boxes = boxes[8 : head[0]]
    return boxes

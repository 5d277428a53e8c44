"""The nested boxes that MP4 and JP2 files are made of."""

import struct


def words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def box(kind: bytes, *parts: bytes) -> bytes:
    return words(8 + sum(map(len, parts))) + kind + b"".join(parts)

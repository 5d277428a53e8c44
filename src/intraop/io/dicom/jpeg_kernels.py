"""The entropy decoders of lossless JPEG, 12-bit JPEG and JPEG-LS. Names follow the standards.

Each takes unstuffed bytes followed by `PADDING` zeros, and returns the number of bits that it
used, or -1 for damage. Reading beyond the end gives zeros.
"""

import numpy as np
from numba import njit

from intraop.geometry import Array

PADDING = 5
_RUN_BITS = np.array([*np.repeat([0, 1, 2, 3], 4), *np.repeat([4, 5, 6, 7], 2), *range(8, 16)])
_LEADING_ZEROS = np.array([8 - byte.bit_length() for byte in range(256)])
_RUN_CONTEXT = 365


@njit(inline="always")
def _peek(data: Array, at: int, count: int) -> int:
    """Up to 32 bits."""
    byte, word = np.uint64(min(at >> 3, len(data) - PADDING)), 0  # Unsigned, to index directly.
    for n in range(PADDING):
        word = word << 8 | data[byte + np.uint64(n)]
    return word >> (40 - (at & 7) - count) & ((1 << count) - 1)


@njit(inline="always")
def _huffman(data: Array, at: int, lookup: Array, mask: int) -> tuple[int, int, int]:
    """A symbol, the signed number that follows it, and the next place; symbol -1 for no code.

    ``lookup`` gives the length and symbol of the code that any 16 bits begin with.
    """
    word = _peek(data, at, 32)
    code = lookup[word >> 16] + 0  # As a signed number.
    length, size = code >> 8, code & mask
    if length == 0 or size > 16:
        return -1, 0, at
    if size == 16:
        return 16, 32768, at + length
    value = word >> (32 - length - size) & ((1 << size) - 1)
    if 2 * value < 1 << size:
        value -= (1 << size) - 1
    return code & 255, value, at + length + size


@njit(cache=True, nogil=True, error_model="numpy")
def lossless(data: Array, lookups: Array, image: Array, predictor: int, first: int) -> int:
    """T.81 annex H, into ``image[row, column, component]``."""
    at = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for n in range(image.shape[2]):
                a, b = np.int64(image[y, x - 1, n]), np.int64(image[y - 1, x, n])
                if y == 0:
                    predicted = a if x else first
                elif x == 0 or predictor == 2:
                    predicted = b
                elif predictor == 1:
                    predicted = a
                else:
                    c = np.int64(image[y - 1, x - 1, n])
                    others = c, a + b - c, a + (b - c >> 1), b + (a - c >> 1), a + b >> 1
                    predicted = others[min(max(predictor - 3, 0), 4)]
                symbol, difference, at = _huffman(data, at, lookups[n], 255)
                if symbol < 0:
                    return -1
                image[y, x, n] = (predicted + difference) & 0xFFFF
    return at


@njit(cache=True, nogil=True, error_model="numpy")
def coefficients(data: Array, lookups: Array, blocks: Array) -> int:
    """T.81 F.2.2, into ``blocks[block, 64]`` in zigzag order. ``lookups`` are the DC's and AC's."""
    at = level = 0
    for block in blocks:
        symbol, difference, at = _huffman(data, at, lookups[0], 255)
        level += difference
        block[0], k = level, 0
        while k < 63 and symbol >= 0:
            symbol, value, at = _huffman(data, at, lookups[1], 15)
            if symbol <= 0:
                break
            k += (symbol >> 4) + 1
            if k > 63:
                return -1
            block[k] = value
        if symbol < 0:
            return -1
    return at


@njit(inline="always")
def _golomb(data: Array, at: int, n: int, a: int, limit: int, qbpp: int) -> tuple[int, int, int]:
    """A mapped error, the code's order for ``n`` errors of total size ``a``, and the next place."""
    k = zeros = 0
    while n << k < a and k < 24:
        k += 1
    byte = _peek(data, at, 8)
    while byte == 0 and zeros < limit:
        zeros += 8
        byte = _peek(data, at + zeros, 8)
    zeros += _LEADING_ZEROS[byte]
    at += zeros + 1
    if zeros < limit - qbpp - 1:
        return zeros << k | _peek(data, at, k), k, at + k
    return _peek(data, at, qbpp) + 1, k, at + qbpp


@njit(inline="always")
def _level(gradient: int, near: int, t1: int, t2: int, t3: int) -> int:
    size = abs(gradient)
    level = int(size > near) + int(size >= t1) + int(size >= t2) + int(size >= t3)
    return -level if gradient < 0 else level


@njit(inline="always")
def _sample(value: int, near: int, period: int, top: int) -> int:
    if value < -near:
        value += period
    elif value > top + near:
        value -= period
    return min(max(value, 0), top)


@njit(cache=True, nogil=True, error_model="numpy")
def jpeg_ls(
    data: Array,
    image: Array,
    by_pixel: bool,
    near: int,
    top: int,
    t1: int,
    t2: int,
    t3: int,
    reset: int,
) -> int:
    """T.87 annexes A and B. Components alternate by line or, with ``by_pixel``, by sample."""
    rows, columns, components = image.shape
    step, together = 2 * near + 1, components if by_pixel else 1
    span = (top + 2 * near) // step + 1
    qbpp, bpp = int(np.ceil(np.log2(span))), max(2, int(np.ceil(np.log2(top + 1))))
    limit = 2 * (bpp + max(8, bpp))
    # For each context: the sum of the errors' sizes, their bias, its correction, and their count.
    # The two contexts that end a run count their negative errors in place of the bias.
    sizes = np.full(_RUN_CONTEXT + 2, max(2, (span + 32) // 64))
    biases, corrections, counts = np.zeros_like(sizes), np.zeros_like(sizes), np.ones_like(sizes)
    lines = np.zeros((2, components, columns + 2), np.int64)
    run_orders, contexts = np.zeros(components, np.int64), np.zeros(components, np.int64)
    at = 0
    for y in range(rows):
        above, line = lines[y & 1], lines[1 - (y & 1)]
        for n in range(components):
            above[n, columns + 1], line[n, 0] = above[n, columns], above[n, 1]
        for first in range(0, components, together):
            x = 1
            while x <= columns:
                flat = True
                for n in range(first, first + together):
                    contexts[n] = (
                        81 * _level(above[n, x + 1] - above[n, x], near, t1, t2, t3)
                        + 9 * _level(above[n, x] - above[n, x - 1], near, t1, t2, t3)
                        + _level(above[n, x - 1] - line[n, x - 1], near, t1, t2, t3)
                    )
                    flat &= contexts[n] == 0
                going_on = flat
                while going_on and x <= columns:  # A run of the value to the left (A.7.1).
                    bits = _RUN_BITS[run_orders[first]]
                    going_on, at = _peek(data, at, 1) == 1, at + 1
                    length = 1 << bits if going_on else _peek(data, at, bits)
                    at += 0 if going_on else bits
                    if going_on and x + length <= columns + 1:
                        run_orders[first] = min(run_orders[first] + 1, 31)
                    for _ in range(min(length, columns + 1 - x)):
                        for n in range(first, first + together):
                            line[n, x] = line[n, x - 1]
                        x += 1
                if x > columns:
                    break
                for n in range(first, first + together):
                    a, b, c = line[n, x - 1], above[n, x], above[n, x - 1]
                    if flat:  # The sample that ends the run (A.7.2).
                        same = int(together == 1 and abs(a - b) <= near)
                        q, sign = _RUN_CONTEXT + same, -1 if a > b and not same else 1
                        predicted, total = a if same else b, sizes[q] + same * (counts[q] >> 1)
                        shorter = limit - _RUN_BITS[run_orders[first]] - 1
                        mapped, k, at = _golomb(data, at, counts[q], total, shorter, qbpp)
                        error = (mapped + same + 1) >> 1
                        if (k > 0 or 2 * biases[q] >= counts[q]) == bool((mapped + same) & 1):
                            error = -error
                        sizes[q] += (mapped + 1 - same) >> 1
                        biases[q] += error < 0
                    else:
                        q, sign = abs(contexts[n]), -1 if contexts[n] < 0 else 1
                        median = min(max(a + b - c, min(a, b)), max(a, b))
                        predicted = min(max(median + sign * corrections[q], 0), top)
                        mapped, k, at = _golomb(data, at, counts[q], sizes[q], limit, qbpp)
                        error = -((mapped + 1) >> 1) if mapped & 1 else mapped >> 1
                        if near == 0 and k == 0 and 2 * biases[q] <= -counts[q]:
                            error = -error - 1
                        sizes[q] += abs(error)
                        biases[q] += error * step
                    line[n, x] = _sample(predicted + sign * error * step, near, span * step, top)
                    if counts[q] == reset:
                        sizes[q], biases[q], counts[q] = sizes[q] >> 1, biases[q] >> 1, reset >> 1
                    counts[q] += 1
                    if not flat and biases[q] <= -counts[q]:
                        biases[q] = max(biases[q] + counts[q], 1 - counts[q])
                        corrections[q] = max(corrections[q] - 1, -128)
                    elif not flat and biases[q] > 0:
                        biases[q] = min(biases[q] - counts[q], 0)
                        corrections[q] = min(corrections[q] + 1, 127)
                if flat:
                    run_orders[first] = max(run_orders[first] - 1, 0)
                x += 1
        for n in range(components):
            for x in range(columns):
                image[y, x, n] = line[n, x + 1]
    return at

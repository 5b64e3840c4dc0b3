"""Sorting strings by their bytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.jit import kernel
from corpusmill.base.strings import padded_bytes


def byte_order(strings: pa.Array) -> np.ndarray:
    """The permutation that sorts distinct strings by their bytes, which for UTF-8 is by code point.

    Each pass sorts plain integers that pack a string's group of equals so far, its next bytes and its position.
    NumPy does that with vector instructions, several times faster than any sort that compares strings.
    """
    data, offsets = padded_bytes(strings)
    order = np.arange(len(strings))
    places, groups, depth = order.copy(), np.zeros(len(order), np.int64), 0
    while len(places) > 1:
        position_bits = len(places).bit_length()
        width = min(7, (60 - position_bits - int(groups[-1]).bit_length()) // 8)
        if width < 2 or len(places) < 64:
            rest = order[places]
            order[places] = rest[pc.sort_indices(strings.take(rest)).to_numpy()]
            break
        keys, rows = np.empty(len(places), np.int64), order[places]
        _sort_keys(data, offsets, rows, groups, depth, width, position_bits, keys)
        keys.sort()
        tied = _keep_ties(keys, rows, position_bits, order, places, groups)
        places, groups, depth = places[:tied], groups[:tied], depth + width
    return order


@kernel
def _sort_keys(
    data: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    depth: int,
    width: int,
    position_bits: int,
    keys: np.ndarray,
) -> None:
    for position in range(len(rows)):
        start = offsets[rows[position]] + depth
        left = min(max(offsets[rows[position] + 1] - start, 0), width)
        key = groups[position]
        for step in range(width):
            key = (key << 8) | (data[start + step] if step < left else 0)
        # The length tells a string that has ended from one that goes on with NUL bytes.
        keys[position] = (((key << 3) | left) << position_bits) | position


@kernel
def _keep_ties(
    keys: np.ndarray, rows: np.ndarray, position_bits: int, order: np.ndarray, places: np.ndarray, groups: np.ndarray
) -> int:
    """Write sorted rows into `order`, then shrink `places` and `groups` to the rows that still tie."""
    tied, group = 0, -1
    for at in range(len(keys)):
        key = keys[at] >> position_bits
        order[places[at]] = rows[keys[at] & ((1 << position_bits) - 1)]
        ties_before = at > 0 and keys[at - 1] >> position_bits == key
        if key & 7 and (ties_before or (at + 1 < len(keys) and keys[at + 1] >> position_bits == key)):
            group += not ties_before
            places[tied], groups[tied] = places[at], group
            tied += 1
    return tied

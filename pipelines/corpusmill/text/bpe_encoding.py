"""Applying merges to pieces: always the earliest merge first, and at its leftmost place."""

import numpy as np
from numba import int32, int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import fold
from corpusmill.base.ragged import Ragged
from corpusmill.text.bpe_pieces import LONGEST_PIECE

_NO_MERGE = 2**31 - 1


class Merger:
    """`merges` has rows of (left, right, result). Any number of threads may use one."""

    def __init__(self, merges: np.ndarray) -> None:
        self._results = merges[:, 2].copy()
        # Rows of (left << 32 | right, rank).
        self._slots = np.full((1 << (4 * len(merges) + 1).bit_length(), 2), -1, np.int64)
        _fill(merges[:, 0].astype(np.int64) << 32 | merges[:, 1], self._slots)

    def merge(self, pieces: Ragged) -> Ragged:
        """From each piece's int32 symbols of the alphabet to its tokens."""
        values, offsets = np.empty(len(pieces.values), np.int32), np.zeros_like(pieces.offsets)
        ranks = np.empty(LONGEST_PIECE, np.int32)
        _merge_pieces(*pieces, self._slots, self._results, ranks, values, offsets)
        return Ragged(values[: offsets[-1]], offsets)


@inline
def _slot(slots: np.ndarray, key: int) -> int:
    """Where the key is, or would go."""
    mask = uint64(len(slots) - 1)
    slot = fold(uint64(key + 1), uint64(0x9E3779B97F4A7C15)) & mask
    while (slots[slot, 0] != key) & (slots[slot, 0] >= 0):
        slot = (slot + uint64(1)) & mask
    return slot


@kernel
def _fill(keys: np.ndarray, slots: np.ndarray) -> None:
    for rank in range(len(keys)):
        slot = _slot(slots, keys[rank])
        slots[slot, 0], slots[slot, 1] = keys[rank], rank


@inline
def _rank(slots: np.ndarray, left: int, right: int) -> int:
    return int32(slots[_slot(slots, int64(left) << 32 | right), 1] & _NO_MERGE)


@kernel
def _merge_pieces(
    symbols: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    results: np.ndarray,
    ranks: np.ndarray,
    tokens: np.ndarray,
    new_offsets: np.ndarray,
) -> None:
    """ranks[i] is that of the merge of tokens i and i + 1 of the piece at hand."""
    for piece in range(len(offsets) - 1):
        size, word = offsets[piece + 1] - offsets[piece], tokens[new_offsets[piece] :]
        for at in range(size):
            word[at] = symbols[offsets[piece] + at]
        for at in range(size - 1):
            ranks[at] = _rank(slots, word[at], word[at + 1])
        while True:
            lowest = int32(_NO_MERGE)
            for at in range(size - 1):
                lowest = min(lowest, ranks[uint64(at)])
            if lowest == _NO_MERGE:
                break
            place = 0
            while ranks[uint64(place)] != lowest:
                place += 1
            word[place], size = results[lowest], size - 1
            for at in range(place + 1, size):
                word[uint64(at)], ranks[uint64(at - 1)] = word[uint64(at + 1)], ranks[uint64(at)]
            if place:
                ranks[place - 1] = _rank(slots, word[place - 1], word[place])
            if place + 1 < size:
                ranks[place] = _rank(slots, word[place], word[place + 1])
        new_offsets[piece + 1] = new_offsets[piece] + size

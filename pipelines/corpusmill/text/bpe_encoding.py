"""Applying merges to pieces: always the earliest merge first, and at its leftmost place."""

import numpy as np
from numba import int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import fold, least_of_eight
from corpusmill.base.ragged import Ragged
from corpusmill.text.bpe_pieces import LONGEST_PIECE

_NO_MERGE = 0x7FFFFFFF << 16
_TOKEN, _BEFORE, _AFTER = range(3)


class Merger:
    """`merges` has rows of (left, right, result). Any number of threads may use one."""

    def __init__(self, merges: np.ndarray) -> None:
        self._merges = np.array(merges, np.int32, order="C")
        # A slot holds a rank over 7 bits of its pair's hash, or -1. So small a table stays in the cache.
        self._slots = np.full(1 << (4 * len(merges) + 1).bit_length(), -1, np.int32)
        _fill(self._merges, self._slots)

    def merge(self, pieces: Ragged) -> Ragged:
        """From each piece's int32 symbols of the alphabet to its tokens."""
        values, offsets = np.empty(len(pieces.values), np.int32), np.zeros_like(pieces.offsets)
        keys, links = np.full(LONGEST_PIECE + 8, _NO_MERGE), np.empty((LONGEST_PIECE + 1, 4), np.int32)
        _merge_pieces(*pieces, self._slots, self._merges, keys, links, values, offsets)
        return Ragged(values[: offsets[-1]], offsets)


@inline
def _find(slots: np.ndarray, merges: np.ndarray, left: int, right: int) -> tuple[int, int]:
    """The slot where the pair is or would go, and the bits of its hash."""
    mixed = fold(uint64(int64(left) << 32 | right) + uint64(1), uint64(0x9E3779B97F4A7C15))
    mask = uint64(len(slots) - 1)
    slot, mark = mixed & mask, int64(mixed >> uint64(57))
    while slots[slot] >= 0:
        rank = uint64(slots[slot] >> 7)
        if slots[slot] & 127 == mark and (merges[rank, 0] == left) & (merges[rank, 1] == right):
            break
        slot = (slot + uint64(1)) & mask
    return slot, mark


@kernel
def _fill(merges: np.ndarray, slots: np.ndarray) -> None:
    for rank in range(len(merges)):
        slot, mark = _find(slots, merges, merges[rank, 0], merges[rank, 1])
        slots[slot] = rank << 7 | mark


@inline
def _key(slots: np.ndarray, merges: np.ndarray, left: int, right: int, place: int) -> int:
    """The merge's rank over its place, so that the least key is the merge to do. With no merge, _NO_MERGE or more."""
    return (int64(slots[_find(slots, merges, left, right)[0]]) >> 7 & 0x7FFFFFFF) << 16 | place


@kernel
def _merge_pieces(
    symbols: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    merges: np.ndarray,
    keys: np.ndarray,
    links: np.ndarray,
    tokens: np.ndarray,
    new_offsets: np.ndarray,
) -> None:
    """A token stays at the place of its first symbol. links[p] holds the token, and the places before and after it."""
    count = uint64(0)
    for piece in range(len(offsets) - 1):
        word = symbols[offsets[piece] : offsets[piece + 1]]
        size = len(word)
        for at in range(size):
            links[at, _TOKEN], links[at, _BEFORE], links[at, _AFTER] = word[at], at - 1, at + 1
        for at in range(size - 1):
            keys[at] = _key(slots, merges, word[at], word[uint64(at + 1)], at)
        while True:
            lowest = least_of_eight(keys, 0)
            for at in range(8, size - 1, 8):
                lowest = min(lowest, least_of_eight(keys, at))
            if lowest >= _NO_MERGE:
                break
            place, token = uint64(lowest & 0xFFFF), merges[uint64(lowest >> 16), 2]
            before, joined = int64(links[place, _BEFORE]), uint64(links[place, _AFTER])
            after = int64(links[joined, _AFTER])
            links[place, _TOKEN], links[place, _AFTER], links[uint64(after), _BEFORE] = token, after, place
            keys[place] = keys[joined] = _NO_MERGE
            if before >= 0:
                keys[uint64(before)] = _key(slots, merges, links[uint64(before), _TOKEN], token, before)
            if after < size:
                keys[place] = _key(slots, merges, token, links[uint64(after), _TOKEN], int64(place))
        at = 0
        while at < size:
            tokens[count], count, at = links[uint64(at), _TOKEN], count + uint64(1), links[uint64(at), _AFTER]
        new_offsets[piece + 1] = count

"""Kernels that find where the pieces of UTF-8 documents start and end."""

import numpy as np
from numba import uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import bytes_between, count_ones, trailing_zeros
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans


def word_runs(text: Ragged) -> Spans:
    """Runs of ASCII letters, digits and underscores and of any other character beyond ASCII."""
    return _runs(text, True)


def unspaced_runs(text: Ragged) -> Spans:
    """Runs of anything but ASCII whitespace."""
    return _runs(text, False)


def _runs(text: Ragged, words_only: bool) -> Spans:
    room = int(text.offsets[-1] - text.offsets[0]) // 2 + text.rows + 64
    starts, ends, offsets = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(text.rows + 1, np.int64)
    _find_runs(text.values, text.offsets, words_only, starts, ends, offsets)
    return Spans(text.values, starts[: offsets[-1]], ends[: offsets[-1]], offsets)


@inline
def write_positions(bits: int, base: int, positions: np.ndarray, at: int) -> int:
    """Append the positions of set bits. Writing 16 at once, needed or not, avoids a branch that nothing predicts."""
    end = at + count_ones(bits)
    while True:
        for step in range(16):
            positions[uint64(at + step)] = base + trailing_zeros(bits)
            bits &= bits - uint64(1)
        at += 16
        if at >= end:
            return end


@inline
def ascii_letters(data: np.ndarray, at: int) -> int:
    return bytes_between(data, at, 97, 122) | bytes_between(data, at, 65, 90)


@inline
def ascii_spaces(data: np.ndarray, at: int) -> int:
    return bytes_between(data, at, 9, 13) | bytes_between(data, at, 32, 32)


@inline
def low_bits(count: int) -> int:
    return (uint64(1) << uint64(count)) - uint64(1) if count < 64 else uint64(0xFFFFFFFFFFFFFFFF)


@kernel
def _find_runs(
    data: np.ndarray, documents: np.ndarray, words_only: bool, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray
) -> None:
    """Classify 64 bytes at a time into a mask; runs start and end where it differs from itself shifted by one."""
    started = ended = offsets[0] = 0
    for document in range(len(documents) - 1):
        carry, last = uint64(0), documents[document + 1]
        for at in range(documents[document], last + 1, 64):
            if words_only:
                inside = ascii_letters(data, at) | bytes_between(data, at, 48, 57) | bytes_between(data, at, 95, 95)
                inside |= bytes_between(data, at, 128, 255)
            else:
                inside = ~ascii_spaces(data, at)
            inside &= low_bits(last - at)
            before, carry = (inside << uint64(1)) | carry, inside >> uint64(63)
            started = write_positions(inside & ~before, at, starts, started)
            ended = write_positions(~inside & before, at, ends, ended)
        offsets[document + 1] = started

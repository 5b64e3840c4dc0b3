"""Strings as UTF-8 bytes in one buffer, and a hash table that numbers the distinct ones."""

import secrets
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import fold, load_eight, prefetch, store_eight
from corpusmill.base.ragged import Ragged, grown

# Kernels read and write whole blocks, so every byte buffer ends with this much slack.
PADDING = 128
_INLINE_BYTES = 11
_BATCH = 256


class Spans(NamedTuple):
    """String i is `data[starts[i]:ends[i]]`; `data` is padded. Document d has the strings in `offsets[d:d + 2]`."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    offsets: np.ndarray


def string_offsets(strings: pa.Array) -> np.ndarray:
    """A view of an Arrow string array's own offsets, which may not start at 0."""
    is_large = pa.types.is_large_string(strings.type) or pa.types.is_large_binary(strings.type)
    return np.frombuffer(strings.buffers()[1], np.int64 if is_large else np.int32)[strings.offset :][: len(strings) + 1]


def padded_bytes(strings: pa.Array) -> Ragged:
    """A copy of the bytes of Arrow strings, with PADDING zeros after the last. A null is an empty string."""
    if len(strings) == 0:
        return Ragged(np.zeros(PADDING, np.uint8), np.zeros(1, np.int64))
    if strings.null_count:
        strings = strings.fill_null("")
    offsets = string_offsets(strings)
    first, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    data = np.empty(size + PADDING, np.uint8)
    data[size:] = 0
    if size:
        data[:size] = np.frombuffer(strings.buffers()[2], np.uint8, size, first)
    return Ragged(data, np.subtract(offsets, first, dtype=np.int64))


def whole_strings(strings: pa.Array) -> Spans:
    data, offsets = padded_bytes(strings)
    return Spans(data, offsets[:-1], offsets[1:], np.arange(len(offsets)))


def as_strings(text: Ragged, kind: pa.DataType | None = None) -> pa.Array:
    buffers = [None, pa.py_buffer(text.offsets), pa.py_buffer(text.values)]
    return pa.Array.from_buffers(kind or pa.large_string(), text.rows, buffers)


class StringTable:
    """Gives each distinct string the next free id. Any number of threads may `find`; only one may `intern`."""

    def __init__(self, strings: pa.Array | None = None) -> None:
        self._size = 0
        self._data = np.zeros(1024, np.uint8)
        self._offsets = np.zeros(64, np.int64)
        self._slots = np.zeros((256, 2), np.uint64)
        # Ids do not depend on the hash, so a secret seed costs nothing and nobody can choose words that collide.
        self._seed = np.frombuffer(secrets.token_bytes(16), np.uint64).copy()
        if strings is not None:
            self.reserve(len(strings))
            self.intern(whole_strings(strings))

    def __len__(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        return int(self._offsets[self._size]) + 8 * self._size + self._slots.nbytes

    def text(self, start: int = 0) -> Ragged:
        """The bytes of the strings from id `start` on, not copied, and followed by padding."""
        offsets = self._offsets[start : self._size + 1]
        return Ragged(self._data[offsets[0] :], offsets - offsets[0])

    def strings(self, start: int = 0) -> pa.Array:
        return as_strings(self.text(start))

    def reserve(self, size: int) -> None:
        """Make room for `size` strings, keeping the table at most half full."""
        self._offsets = grown(self._offsets, size + 1)
        if 2 * size > len(self._slots):
            slots = np.zeros((1 << (2 * size - 1).bit_length(), 2), np.uint64)
            _rehash(self._slots, slots, self._seed)
            self._slots = slots

    def intern(self, spans: Spans) -> np.ndarray:
        """The int32 id of each span, adding those that are new."""
        ids, done = np.empty(len(spans.starts), np.int32), 0
        while (done := self._look_up(spans, ids, done, True)) < len(ids):
            self.reserve(self._size + self._size // 2 + _BATCH)
            needed = self._offsets[self._size] + spans.ends[done] - spans.starts[done] + PADDING
            self._data = grown(self._data, needed)
        return ids

    def find(self, spans: Spans) -> np.ndarray:
        """The int32 id of each span, or -1."""
        ids = np.empty(len(spans.starts), np.int32)
        self._look_up(spans, ids, 0, False)
        return ids

    def _look_up(self, spans: Spans, ids: np.ndarray, done: int, add: bool) -> int:
        table = self._slots, self._seed, self._data, self._offsets, self._size
        done, self._size = _look_up(
            spans.data, spans.starts, spans.ends, ids, done, add, np.empty((_BATCH, 3), "u8"), *table
        )
        return done


@inline
def _first_bytes(data: np.ndarray, start: int, count: int) -> int:
    """Up to eight bytes as a number; two shifts, since one of 64 bits is undefined."""
    half = uint64(4 * min(max(count, 0), 8))
    return load_eight(data, start) & ~((uint64(0xFFFFFFFFFFFFFFFF) << half) << half)


@inline
def hash_bytes(data: np.ndarray, start: int, end: int, seed: int) -> int:
    state = uint64(seed) + uint64(end - start)
    for at in range(start, end, 8):
        state = fold(state ^ _first_bytes(data, at, end - at), uint64(0x9E3779B97F4A7C15)) + uint64(seed)
    return state


@inline
def copy_bytes(source: np.ndarray, start: int, end: int, target: np.ndarray, at: int) -> int:
    """Copy in blocks of eight, overrunning by up to seven bytes. Returns the end in `target`."""
    for step in range(0, end - start, 8):
        store_eight(target, at + step, load_eight(source, start + step))
    return at + end - start


@inline
def _home(head: int, tail: int, seed: np.ndarray, slots: np.ndarray) -> int:
    mixed = fold(fold(head ^ seed[0], tail ^ seed[1]), uint64(0x9E3779B97F4A7C15))
    return mixed & uint64(len(slots) - 1)


@inline
def _equal(a: np.ndarray, start: int, end: int, b: np.ndarray, other_start: int, other_end: int) -> bool:
    if end - start != other_end - other_start:
        return False
    difference = uint64(0)
    for step in range(0, end - start, 8):
        left = end - start - step
        difference |= _first_bytes(a, start + step, left) ^ _first_bytes(b, other_start + step, left)
    return difference == 0


@kernel
def _look_up(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    done: int,
    add: bool,
    keys: np.ndarray,
    slots: np.ndarray,
    seed: np.ndarray,
    stored: np.ndarray,
    offsets: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Fill ids[done:], stopping early where a new string does not fit. Returns (spans done, strings stored).

    A slot is two uint64: a head, and a 32-bit tail under the id. They hold a short string whole, with its length,
    so most words cost one cache line. For a long string they hold a hash, and the stored bytes are compared.
    Keys are made a batch ahead, so that their slots are already on the way from memory.
    """
    for first in range(done, len(starts), _BATCH):
        count = min(_BATCH, len(starts) - first)
        for k in range(uint64(count)):
            start, end = starts[uint64(first) + k], ends[uint64(first) + k]
            if end - start <= _INLINE_BYTES:
                head = _first_bytes(data, start, end - start)
                tail = _first_bytes(data, start + 8, end - start - 8) | uint64((end - start + 1) << 24)
            else:
                head, tail = hash_bytes(data, start, end, seed[0]), uint64(0xFFFFFFFF)
            slot = _home(head, tail, seed, slots)
            prefetch(slots, 2 * int64(slot))
            keys[k, 0], keys[k, 1], keys[k, 2] = head, tail, slot
        for k in range(uint64(count)):
            at, head, tail, slot = uint64(first) + k, keys[k, 0], keys[k, 1], keys[k, 2]
            while True:
                entry = slots[slot, 1]
                found = int64(entry >> uint64(32))
                if (slots[slot, 0] == head) & (entry & uint64(0xFFFFFFFF) == tail) and (
                    tail != uint64(0xFFFFFFFF)
                    or _equal(data, starts[at], ends[at], stored, offsets[found], offsets[found + 1])
                ):
                    break
                if entry == 0:
                    found = -1
                    if add:
                        is_full = 2 * size >= len(slots) or size + 1 >= len(offsets)
                        if is_full or offsets[size] + ends[at] - starts[at] + PADDING > len(stored):
                            return int64(at), size
                        offsets[size + 1] = copy_bytes(data, starts[at], ends[at], stored, offsets[size])
                        slots[slot, 0], slots[slot, 1] = head, tail | (uint64(size) << uint64(32))
                        found, size = size, size + 1
                    break
                slot = (slot + uint64(1)) & uint64(len(slots) - 1)
            ids[at] = found
    return len(starts), size


@kernel
def _rehash(old: np.ndarray, new: np.ndarray, seed: np.ndarray) -> None:
    for index in range(len(old)):
        head, entry = old[index, 0], old[index, 1]
        if entry:
            slot = _home(head, entry & uint64(0xFFFFFFFF), seed, new)
            while new[slot, 1]:
                slot = (slot + uint64(1)) & uint64(len(new) - 1)
            new[slot, 0], new[slot, 1] = head, entry


def stable_hashes(strings: Ragged, seed: int = 0) -> np.ndarray:
    """A uint64 for each row of padded bytes, the same on every machine."""
    hashes = np.empty(strings.rows, np.uint64)
    _hash_rows(strings.values, strings.offsets, seed, hashes)
    return hashes


@kernel
def _hash_rows(data: np.ndarray, offsets: np.ndarray, seed: int, hashes: np.ndarray) -> None:
    mixed_seed = fold(uint64(seed) + uint64(0x632BE59BD9B4E019), uint64(0xD1342543DE82EF95))
    for row in range(len(hashes)):
        hashes[row] = fold(hash_bytes(data, offsets[row], offsets[row + 1], mixed_seed), uint64(0xD1342543DE82EF95))

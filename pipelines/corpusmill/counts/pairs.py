"""The map-reduce that sums pairs of nearby words, for co-occurrence matrices, GloVe and phrases.

A partition gathers tokens up to a budget, sums their pairs one row at a time in a dense scratch row, and flushes a
packed block for each band of rows. Sums are integers, so they depend on no order and lose nothing past 2^24.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import uint64

from corpusmill.base.corpus import Corpus, Pair, Pairs
from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import prefetch, trailing_zeros
from corpusmill.base.partials import gathered
from corpusmill.base.ragged import Ragged

# Opens, in a task, a function from documents to their word ids.
OpenReader = Callable[[], Callable[[pa.Array], Ragged]]

# What a buffered token costs: its id, twice while the buffer is joined, and its entry in the index.
_BYTES_A_TOKEN = 16
_BAND_CELLS = 3_000_000
_MOST_BANDS = 4096
_BLOCKS_AT_ONCE = 8
_AHEAD = 8


class Block(NamedTuple):
    """Rows `first` and up of a sparse matrix, as CSR with ascending columns."""

    first: int
    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The row of each cell."""
        return np.repeat(
            np.arange(self.first, self.first + len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Nearly all sums are small, so a shuffle carries the low halves and a list of the exceptions.
        large = np.flatnonzero(self.values >= 2**16)
        return _unpack, (*self[:3], self.values.astype(np.uint16), large, self.values[large])


def _unpack(first: int, offsets: np.ndarray, columns: np.ndarray, low: np.ndarray, at: np.ndarray, large: Any) -> Block:
    values = low.astype(np.int64)
    values[at] = large
    return Block(first, offsets, columns, values)


class Window(NamedTuple):
    """`weights[d]` is what a pair at distance d adds, in units of 1 / `unit`."""

    backward: int
    forward: int
    weights: np.ndarray
    unit: int

    @classmethod
    def of(cls, sides: tuple[int, int], is_harmonic: bool) -> "Window":
        reach = max(sides)
        # Exact up to a distance of 16, and within 4e-6 beyond.
        unit = 1 if not is_harmonic else math.lcm(*range(1, reach + 1)) if reach <= 16 else reach << 17
        distances = np.maximum(np.arange(reach + 1), 1) if is_harmonic else np.ones(reach + 1, np.int64)
        return cls(*sides, (unit + distances // 2) // distances, unit)


def sum_pairs(
    corpus: Corpus,
    open_reader: OpenReader,
    counts: np.ndarray,
    window: Window,
    buffer_bytes: int,
    finish: Callable[[int, Block], Iterator[Pair]],
) -> Pairs:
    """What `finish` makes of each band's number and its summed block. `counts` has each word's, to balance bands."""
    # A word's pairs repeat more and more as it gets commoner.
    cells = np.cumsum(np.minimum((counts * float(window.backward + window.forward)) ** 0.85, len(counts)))
    bands = int(np.clip(cells[-1] // _BAND_CELLS + 1, 2 * corpus.slots, _MOST_BANDS))
    edges = np.unique([0, *np.searchsorted(cells, np.linspace(0, cells[-1], bands + 1)[1:-1]), len(counts)])
    partials = corpus.map(partial(_sum_partition, open_reader, window, edges, buffer_bytes // _BYTES_A_TOKEN))
    # With one key the driver would do the summing.
    return partials.shuffle(max(2, len(edges) - 1)).reduce(partial(_sum_band, finish))


def _sum_partition(
    open_reader: OpenReader,
    window: Window,
    edges: np.ndarray,
    budget: int,
    batches: Iterator[pa.Array],
) -> Iterator[Pair]:
    for waiting in gathered(map(open_reader(), batches), lambda documents: len(documents.values), budget):
        yield from _blocks(Ragged.concatenate(waiting), window, edges)


class _Row(NamedTuple):
    """One row's sums, the columns that it has touched, and two levels of bits that put those in order."""

    sums: np.ndarray
    touched: np.ndarray
    bits: np.ndarray
    summary: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "_Row":
        bits = (np.zeros(width // size + 1, np.uint64) for size in (64, 4096))
        return cls(np.zeros(width, np.int64), np.empty(width + 1, np.uint32), *bits)


def _blocks(documents: Ragged, window: Window, edges: np.ndarray) -> Iterator[Pair]:
    width = int(edges[-1])
    starts, places = np.zeros(width + 2, np.int64), np.zeros(len(documents.values) + _AHEAD, np.int64)
    _index(*documents, window.backward, window.forward, starts, places)
    row, most = _Row.empty(width), np.minimum(np.diff(starts[:-1]) * (window.backward + window.forward), width)
    for band, (first, last) in enumerate(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)):
        if room := int(most[first:last].sum()):
            block = _room(first, last - first, room)
            _sum_windows(documents.values, starts[first : last + 1], places, window.weights, row, *block[1:])
            yield band, _trimmed(block)


def _room(first: int, rows: int, cells: int) -> Block:
    return Block(first, np.zeros(rows + 1, np.int64), np.empty(cells, np.int32), np.empty(cells, np.int64))


def _trimmed(block: Block) -> Block:
    return Block(block.first, block.offsets, block.columns[: block.offsets[-1]], block.values[: block.offsets[-1]])


def _sum_band(finish: Callable[[int, Block], Iterator[Pair]], band: int, blocks: Iterator[Block]) -> Iterator[Pair]:
    waiting: list[Block] = []
    for block in blocks:
        waiting = [_sum(waiting), block] if len(waiting) == _BLOCKS_AT_ONCE else [*waiting, block]
    return finish(band, _sum(waiting))


def _sum(blocks: Sequence[Block]) -> Block:
    """In pairs, so that each cell is copied a few times at most."""
    if len(blocks) == 1:
        return blocks[0]
    a, b = _sum(blocks[::2]), _sum(blocks[1::2])
    total = _room(a.first, len(a.offsets) - 1, len(a.columns) + len(b.columns))
    _add_blocks(*a[1:], *b[1:], *total[1:])
    return _trimmed(total)


@kernel
def _index(
    ids: np.ndarray, documents: np.ndarray, backward: int, forward: int, starts: np.ndarray, places: np.ndarray
) -> None:
    """Word w occurs at places[starts[w]:starts[w + 1]], each packed as position << 32 | reach back << 16 | forward."""
    for word in ids:
        starts[np.uint32(word + 2)] += 1
    for word in range(1, len(starts)):
        starts[word] += starts[word - 1]
    for document in range(len(documents) - 1):
        first, last = documents[document], documents[document + 1] - 1
        for at in range(first, last + 1):
            slot = np.uint32(ids[uint64(at)] + 1)
            places[uint64(starts[slot])] = at << 32 | min(backward, at - first) << 16 | min(forward, last - at)
            starts[slot] += 1


@inline
def _add(row: _Row, touched: int, column: int, value: int) -> int:
    """Returns how many columns are touched. It does so without a branch, which could not be predicted."""
    before = row.sums[np.uint32(column)]
    row.sums[np.uint32(column)], row.touched[uint64(touched)] = before + value, column
    return touched + (before == 0)


@inline
def _flush(row: _Row, touched: int, columns: np.ndarray, values: np.ndarray, at: int) -> int:
    """Append the row's cells in order, and clear it."""
    for column in row.touched[:touched]:
        row.bits[column >> np.uint32(6)] |= uint64(1) << uint64(column & 63)
        row.summary[column >> np.uint32(12)] |= uint64(1) << uint64(column >> 6 & 63)
    for upper in range(len(row.summary) if touched else 0):
        words, row.summary[upper] = row.summary[upper], 0
        while words:
            word = uint64(upper << 6 | trailing_zeros(words))
            words &= words - uint64(1)
            bits, row.bits[word] = row.bits[word], 0
            while bits:
                place = word << uint64(6) | uint64(trailing_zeros(bits))
                bits &= bits - uint64(1)
                columns[uint64(at)], values[uint64(at)], row.sums[place] = place, row.sums[place], 0
                at += 1
    return at


@kernel
def _sum_windows(
    ids: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    row: _Row,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    for word in range(len(starts) - 1):
        touched = 0
        for entry in range(starts[word], starts[word + 1]):
            coming = places[uint64(entry + _AHEAD)]
            prefetch(ids, (coming >> 32) - (coming >> 16 & 0xFFFF))
            prefetch(ids, coming >> 32)
            prefetch(ids, (coming >> 32) + (coming & 0xFFFF))
            place = places[uint64(entry)]
            for distance in range(1, (place >> 16 & 0xFFFF) + 1):
                touched = _add(row, touched, ids[uint64((place >> 32) - distance)], weights[uint64(distance)])
            for distance in range(1, (place & 0xFFFF) + 1):
                touched = _add(row, touched, ids[uint64((place >> 32) + distance)], weights[uint64(distance)])
        offsets[word + 1] = _flush(row, touched, columns, values, offsets[word])


@kernel
def _add_blocks(
    a_offsets: np.ndarray,
    a_columns: np.ndarray,
    a_values: np.ndarray,
    b_offsets: np.ndarray,
    b_columns: np.ndarray,
    b_values: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Merge each row's two sorted lists, without branches."""
    at, one = uint64(0), uint64(1)
    for row in range(len(offsets) - 1):
        a, a_end, b, b_end = (
            uint64(a_offsets[row]),
            uint64(a_offsets[row + 1]),
            uint64(b_offsets[row]),
            uint64(b_offsets[row + 1]),
        )
        while (a < a_end) & (b < b_end):
            takes_a, takes_b = a_columns[a] <= b_columns[b], b_columns[b] <= a_columns[a]
            columns[at], values[at] = min(a_columns[a], b_columns[b]), a_values[a] * takes_a + b_values[b] * takes_b
            a, b, at = a + uint64(takes_a), b + uint64(takes_b), at + one
        for rest in range(a, a_end):
            columns[at], values[at], at = a_columns[rest], a_values[rest], at + one
        for rest in range(b, b_end):
            columns[at], values[at], at = b_columns[rest], b_values[rest], at + one
        offsets[row + 1] = at

"""The merge loop of BPE, over distinct pieces and their 64-bit counts.

All pieces lie in one array of places, linked to their neighbours. A place knows the pair that starts at it, so no
pair is ever looked up by hash. A merge makes pairs only with its new symbol, so each pair's list of places is written
once, and its count can then only fall: the heap need not hear of it until that pair comes to the top.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64

from corpusmill.base.errors import SettingsError
from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import prefetch
from corpusmill.base.ragged import Ragged, frozen

# The columns of `places`. A place with no pair, or no neighbour, has -1.
_PAIR, _PREVIOUS, _NEXT, _WEIGHT = range(4)
# The columns of `pairs`. Its places are `lists[first:first + size]`.
_COUNT, _SYMBOLS, _FIRST, _SIZE = range(4)
_AHEAD = 12


class _State(NamedTuple):
    places: np.ndarray
    weights: np.ndarray
    pairs: np.ndarray
    lists: np.ndarray
    # Rows of (count when pushed, pair).
    heap: np.ndarray
    # The pairs that the newest symbol makes: [0, x] is that of (x, new) and [1, y] that of (new, y).
    newest: np.ndarray
    # Rows of (pair, place) that one merge has made.
    made: np.ndarray
    # Each symbol's two halves, or for one of the alphabet its row in `spelling`; and its length in bytes.
    symbols: np.ndarray
    spelling: Ragged


def learn_merges(
    pieces: Ragged, counts: np.ndarray, alphabet: int, most: int, min_count: int, spelling: Ragged | None = None
) -> np.ndarray:
    """Rows of (left, right); merge m makes symbol `alphabet + m`. `pieces` holds int32 symbols below `alphabet`.

    Of pairs with one count the smallest ids win, as in Hugging Face's trainer. Given the alphabet's `spelling`, the
    greatest strings win, as in subword-nmt.
    """
    size = len(pieces.values)
    if size >= 2**31 // 4:
        raise SettingsError(f"The distinct pieces hold {size:,} symbols, too many to merge. Lower max_pieces.")
    most = min(most, size)
    if alphabet <= 256:
        symbols = np.arange(65536) >> 8 << 32 | np.arange(65536) & 255
        first_pairs = pieces.values[:-1] << 8 | pieces.values[1:]
    else:
        encoded = pa.array(pieces.values[:-1].astype(np.int64) << 32 | pieces.values[1:]).dictionary_encode()
        symbols, first_pairs = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    weights = pa.array(counts).dictionary_encode()
    # Pages that are never written cost nothing, so each array is as large as it could ever need to be.
    room = len(symbols) + 2 * size
    state = _State(
        np.empty((size, 4), np.int32),
        weights.dictionary.to_numpy().copy(),
        np.zeros((room, 4), np.int64),
        np.zeros(3 * size + _AHEAD, np.int32),
        np.empty((room, 2), np.int64),
        np.zeros((2, alphabet + most), np.int32),
        np.empty((size + 1, 2), np.int32),
        np.zeros((alphabet + most, 3), np.int64),
        spelling or Ragged(np.zeros(0, np.uint8), np.zeros(1, np.int64)),
    )
    state.pairs[: len(symbols), _SYMBOLS] = symbols
    state.symbols[: state.spelling.rows, 2] = state.spelling.lengths
    _link(frozen(first_pairs), pieces.offsets, frozen(weights.indices.to_numpy()), len(symbols), state)
    return state.symbols[alphabet : _merge_all(state, len(symbols), alphabet, min_count), :2].astype(np.int32)


@kernel
def _link(first_pairs: np.ndarray, offsets: np.ndarray, weights: np.ndarray, pair_count: int, state: _State) -> None:
    places, pairs = state.places, state.pairs
    for piece in range(len(offsets) - 1):
        start, last, weight = offsets[piece], offsets[piece + 1] - 1, state.weights[weights[piece]]
        for at in range(start, last + 1):
            place = places[np.uint64(at)]
            place[_PAIR], place[_PREVIOUS], place[_NEXT], place[_WEIGHT] = -1, at - 1, at + 1, weights[piece]
            if at < last:
                pair = place[_PAIR] = first_pairs[np.uint64(at)]
                pairs[np.uint32(pair), _COUNT] += weight
                pairs[np.uint32(pair), _SIZE] += 1
        if start <= last:
            places[start, _PREVIOUS] = places[last, _NEXT] = -1
    _allot(pairs, 0, pair_count, 0)
    for at in range(len(places)):
        if places[at, _PAIR] >= 0:
            _enlist(state, places[at, _PAIR], at)


@inline
def _allot(pairs: np.ndarray, first: int, last: int, used: int) -> int:
    """Give these pairs room for their places, and empty them."""
    for pair in range(first, last):
        pairs[pair, _FIRST], used, pairs[pair, _SIZE] = used, used + pairs[pair, _SIZE], 0
    return used


@inline
def _enlist(state: _State, pair: int, place: int) -> None:
    row = state.pairs[np.uint32(pair)]
    state.lists[np.uint64(row[_FIRST] + row[_SIZE])] = place
    row[_SIZE] += 1


@inline
def _byte(state: _State, whole: int, place: int) -> int:
    symbol, at = int64(whole), int64(place)
    while symbol >= len(state.spelling.offsets) - 1:
        left_length = state.symbols[state.symbols[symbol, 0], 2]
        side = int64(at >= left_length)
        at -= side * left_length
        symbol = state.symbols[symbol, side]
    return int64(state.spelling.values[state.spelling.offsets[symbol] + at])


@kernel
def _compare_spellings(state: _State, a: int, b: int) -> int:
    for at in range(min(state.symbols[a, 2], state.symbols[b, 2]) * (a != b)):
        difference = _byte(state, a, at) - _byte(state, b, at)
        if difference:
            return difference
    return state.symbols[a, 2] - state.symbols[b, 2]


@inline
def _wins(state: _State, count: int, pair: int, other_count: int, other: int) -> bool:
    if count != other_count:
        return count > other_count
    a, b = state.pairs[pair, _SYMBOLS], state.pairs[other, _SYMBOLS]
    if len(state.spelling.values) == 0:
        return a < b
    order = _compare_spellings(state, a >> 32, b >> 32)
    return (order if order else _compare_spellings(state, a & 0xFFFFFFFF, b & 0xFFFFFFFF)) > 0


@kernel
def _push(state: _State, size: int, first: int, last: int, min_count: int) -> int:
    """Add these pairs to the heap. Returns its size."""
    heap = state.heap
    for pair in range(first, last):
        count, at = state.pairs[pair, _COUNT], size
        if count >= min_count:
            while at and _wins(state, count, pair, heap[(at - 1) >> 1, 0], heap[(at - 1) >> 1, 1]):
                heap[at, 0], heap[at, 1], at = heap[(at - 1) >> 1, 0], heap[(at - 1) >> 1, 1], (at - 1) >> 1
            heap[at, 0], heap[at, 1], size = count, pair, size + 1
    return size


@kernel
def _replace_top(state: _State, size: int, count: int, pair: int) -> None:
    heap, at = state.heap, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _wins(
            state, heap[child + 1, 0], heap[child + 1, 1], heap[child, 0], heap[child, 1]
        )
        if not _wins(state, heap[child, 0], heap[child, 1], count, pair):
            break
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    heap[at, 0], heap[at, 1] = count, pair


@kernel
def _merge_all(state: _State, pair_count: int, symbol: int, min_count: int) -> int:
    """Returns the number of symbols."""
    pairs, heap = state.pairs, state.heap
    used, size = len(state.places), _push(state, 0, 0, pair_count, min_count)
    while size and symbol < len(state.symbols):
        best = heap[0, 1]
        if min_count <= pairs[best, _COUNT] < heap[0, 0]:
            _replace_top(state, size, pairs[best, _COUNT], best)
            continue
        size -= 1
        _replace_top(state, size, heap[size, 0], heap[size, 1])
        if pairs[best, _COUNT] < min_count:
            continue
        left, right = pairs[best, _SYMBOLS] >> 32, pairs[best, _SYMBOLS] & 0xFFFFFFFF
        row = state.symbols[symbol]
        row[0], row[1], row[2] = left, right, state.symbols[left, 2] + state.symbols[right, 2]
        known = pair_count
        pair_count, made = _merge(state, best, symbol, known)
        used = _allot(pairs, known, pair_count, used)
        for at in range(made):
            _enlist(state, state.made[at, 0], state.made[at, 1])
        size, symbol = _push(state, size, known, pair_count, min_count), symbol + 1
    return symbol


@kernel
def _merge(state: _State, best: int, symbol: int, known: int) -> tuple[int, int]:
    """Join `best` into `symbol` at each of its places, left to right. Returns the counts of pairs and new places."""
    places, pairs, pair_count, made = state.places, state.pairs, known, 0
    for entry in range(pairs[best, _FIRST], pairs[best, _FIRST] + pairs[best, _SIZE]):
        prefetch(places, 4 * int64(state.lists[np.uint64(entry + _AHEAD)]))
        at = state.lists[np.uint64(entry)]
        place = places[np.uint32(at)]
        if place[_PAIR] != best:
            continue
        joined, weight = places[np.uint32(place[_NEXT])], state.weights[np.uint32(place[_WEIGHT])]
        place[_PAIR], place[_NEXT] = -1, joined[_NEXT]
        for side in range(2):
            # On the left the old pair starts at the previous place, and on the right at the one that is joined.
            holder, old = (at, joined[_PAIR]) if side else (place[_PREVIOUS], places[place[_PREVIOUS], _PAIR])
            if (joined[_NEXT] if side else holder) < 0:
                continue
            pairs[np.uint32(old), _COUNT] -= weight
            both = pairs[np.uint32(old), _SYMBOLS]
            other = both & 0xFFFFFFFF if side else both >> 32
            if state.newest[side, other] < known:
                state.newest[side, other] = pair_count
                pairs[pair_count, _SYMBOLS] = symbol << 32 | other if side else other << 32 | symbol
                pair_count += 1
            new = places[np.uint32(holder), _PAIR] = state.newest[side, other]
            pairs[np.uint32(new), _COUNT] += weight
            pairs[np.uint32(new), _SIZE] += 1
            state.made[made, 0], state.made[made, 1], made = new, holder, made + 1
        if joined[_NEXT] >= 0:
            places[np.uint32(joined[_NEXT]), _PREVIOUS] = at
        joined[_PAIR] = -1
    return pair_count, made

"""GloVe's update: AdaGrad on f(X) (w . c + b + b' - ln X)^2 / 2, with one accumulator for each vector."""

from collections.abc import Sequence

import numpy as np

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import prefetch
from corpusmill.base.ragged import frozen
from corpusmill.base.simd import LANES, load, splat, store, totals
from corpusmill.embeddings.tiles import Tiles, Tiling, place_in_tile

# The numbers that each word has beside its vector. USE sums f(X) over its cells, for the merge of replicas.
BIAS, VECTOR_SQUARES, BIAS_SQUARES, USE = range(4)
_BATCH = 8


def train_tiles(
    matrices: Sequence[np.ndarray], tiling: Tiling, tiles: Tiles, rate: float, x_max: float, alpha: float, dim: int
) -> np.ndarray:
    """`matrices` are the word and context vectors, and the numbers of each. Returns [loss, cells]."""
    cells = frozen(tiles.cells.values)
    logarithms = np.ascontiguousarray(cells.view(np.float32)[::2])
    weights = np.exp(np.minimum(logarithms - np.float32(np.log(x_max)), 0) * np.float32(alpha))
    bands = tiles.numbers % tiling.bands
    corners = np.column_stack([bands, (bands + tiles.numbers // tiling.bands) % tiling.bands]) * tiling.band_rows
    words, contexts, word_numbers, context_numbers = matrices
    numbers = word_numbers.reshape(-1, 4), context_numbers.reshape(-1, 4)
    scales = np.float32(rate), np.float32(rate * rate / dim)
    scratch = np.empty((_BATCH, 2), np.int64), np.empty((_BATCH, LANES), np.float32)
    places = cells, frozen(tiles.cells.offsets), corners, tiling.salt
    return np.array([_train(words, contexts, *numbers, *places, logarithms, weights, *scales, *scratch), len(cells)])


@kernel
def _train(
    words: np.ndarray,
    contexts: np.ndarray,
    word_numbers: np.ndarray,
    context_numbers: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    corners: np.ndarray,
    salt: int,
    logarithms: np.ndarray,
    weights: np.ndarray,
    rate: float,
    square_rate: float,
    rows: np.ndarray,
    steps: np.ndarray,
) -> float:
    """Accumulators grow before they are used, so no single step is larger than 1.

    Each cell's square roots would keep its update waiting. So a few cells go through each phase together.
    """
    width, loss = words.shape[1], 0.0
    for tile in range(len(corners)):
        first_row, first_column, end = corners[tile, 0], corners[tile, 1], offsets[tile + 1]
        for start in range(offsets[tile], end, _BATCH):
            count = np.uint64(min(_BATCH, end - start))
            for k in range(count):
                row, column = place_in_tile(cells[np.uint64(min(start + np.int64(k) + _BATCH, end - 1))], salt)
                next_word, next_context = (first_row + row) * width, (first_column + column) * width
                row, column = place_in_tile(cells[np.uint64(start) + k], salt)
                rows[k, 0], rows[k, 1] = first_row + row, first_column + column
                word, context = rows[k, 0] * width, rows[k, 1] * width
                dot = word_square = context_square = splat(0)
                for d in range(0, width, LANES):
                    prefetch(words, next_word + d)
                    prefetch(contexts, next_context + d)
                    w, c = load(words, word + d), load(contexts, context + d)
                    dot, word_square, context_square = dot + w * c, word_square + w * w, context_square + c * c
                store(steps, np.int64(k) * LANES, totals((dot, context_square, word_square)))
            for k in range(count):
                at = np.uint64(start) + k
                ours, theirs = word_numbers[np.uint64(rows[k, 0])], context_numbers[np.uint64(rows[k, 1])]
                error = steps[k, 0] + (ours[BIAS] + theirs[BIAS] - logarithms[at])
                slope = weights[at] * error
                loss += slope * error
                steps[k, 1] = _adapt(ours, slope, steps[k, 1] * square_rate) * rate
                steps[k, 2] = _adapt(theirs, slope, steps[k, 2] * square_rate) * rate
                theirs[USE] += weights[at]
            for k in range(count):
                word, context = rows[k, 0] * width, rows[k, 1] * width
                to_word, to_context = splat(steps[k, 1]), splat(steps[k, 2])
                for d in range(0, width, LANES):
                    w, c = load(words, word + d), load(contexts, context + d)
                    store(words, word + d, w + to_word * c)
                    store(contexts, context + d, c + to_context * w)
    return loss / 2


@inline
def _adapt(numbers: np.ndarray, slope: float, other_square: float) -> float:
    """Update one side's accumulators and bias. Returns its vector's step, to be multiplied by the rate."""
    numbers[VECTOR_SQUARES] += slope * slope * other_square
    numbers[BIAS_SQUARES] += slope * slope
    numbers[BIAS] -= slope / np.sqrt(numbers[BIAS_SQUARES])
    return -slope / np.sqrt(numbers[VECTOR_SQUARES])

"""GloVe's update: AdaGrad on f(X) (w . c + b + b' - ln X)^2 / 2, with one accumulator for each vector."""

from collections.abc import Sequence

import numpy as np

from corpusmill.base.jit import kernel
from corpusmill.base.machine import prefetch
from corpusmill.base.ragged import frozen
from corpusmill.base.simd import LANES, load, splat, store, total
from corpusmill.embeddings.tiles import Tiles, Tiling, place_in_tile

# The numbers that each word has beside its vector. USE sums f(X) over its cells, for the merge of replicas.
BIAS, VECTOR_SQUARES, BIAS_SQUARES, USE = range(4)
_AHEAD = 4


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
    places = cells, frozen(tiles.cells.offsets), corners, tiling.salt
    return np.array([_train(words, contexts, *numbers, *places, logarithms, weights, *scales), len(cells)])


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
) -> float:
    """Accumulators grow before they are used, so no single step is larger than 1."""
    width, loss = words.shape[1], 0.0
    for tile in range(len(corners)):
        first_row, first_column = corners[tile, 0], corners[tile, 1]
        for at in range(np.uint64(offsets[tile]), np.uint64(offsets[tile + 1])):
            row, column = place_in_tile(cells[min(at + np.uint64(_AHEAD), np.uint64(len(cells) - 1))], salt)
            for d in range(0, width, LANES):
                prefetch(words, (first_row + row) * width + d)
                prefetch(contexts, (first_column + column) * width + d)
            row, column = place_in_tile(cells[at], salt)
            word, context = (first_row + row) * width, (first_column + column) * width
            ours, theirs = word_numbers[np.uint64(first_row + row)], context_numbers[np.uint64(first_column + column)]
            dot = word_square = context_square = splat(0)
            for d in range(0, width, LANES):
                w, c = load(words, word + d), load(contexts, context + d)
                dot, word_square, context_square = dot + w * c, word_square + w * w, context_square + c * c
            error = total(dot) + (ours[BIAS] + theirs[BIAS] - logarithms[at])
            slope = weights[at] * error
            loss += slope * error
            ours[VECTOR_SQUARES] += slope * slope * (total(context_square) * square_rate)
            theirs[VECTOR_SQUARES] += slope * slope * (total(word_square) * square_rate)
            to_word = splat(-rate * slope / np.sqrt(ours[VECTOR_SQUARES]))
            to_context = splat(-rate * slope / np.sqrt(theirs[VECTOR_SQUARES]))
            for d in range(0, width, LANES):
                w, c = load(words, word + d), load(contexts, context + d)
                store(words, word + d, w + to_word * c)
                store(contexts, context + d, c + to_context * w)
            ours[BIAS_SQUARES] += slope * slope
            theirs[BIAS_SQUARES] += slope * slope
            ours[BIAS] -= slope / np.sqrt(ours[BIAS_SQUARES])
            theirs[BIAS] -= slope / np.sqrt(theirs[BIAS_SQUARES])
            theirs[USE] += weights[at]
    return loss / 2

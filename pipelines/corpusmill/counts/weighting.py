"""From documents' tokens to weighted sparse rows."""

from typing import NamedTuple

import numpy as np
from numba import int64

from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged, cuts
from corpusmill.counts.hashing import NEGATIVE

TF = ("count", "relative", "boolean", "log", "augmented", "bm25")
NORMS = ("none", "l1", "l2")
_COUNT, _RELATIVE, _BOOLEAN, _LOG, _AUGMENTED, _BM25 = range(len(TF))
_NONE, _L1, _L2 = range(len(NORMS))
_CHUNK_TOKENS = 1 << 15


class Formula(NamedTuple):
    """Indexes into TF and NORMS, and BM25's constants."""

    tf: int = _COUNT
    norm: int = _NONE
    binary: bool = False
    k1: float = 0.0
    b: float = 0.0
    mean_length: float = 1.0


def inverse_frequencies(formula: str, frequencies: np.ndarray, documents: int) -> np.ndarray:
    """Where a formula would divide by a document frequency of 0, the weight is 0."""
    if formula in ("smooth", "spark"):
        return np.log((documents + 1) / (frequencies + 1)) + (formula == "smooth")
    if formula == "bm25":
        return np.log((documents + 1) / (frequencies + 0.5))
    ratios = (len(frequencies) if formula == "vocabulary" else documents) / np.maximum(frequencies, 1)
    weights = ratios if formula == "ratio" else np.log2(ratios) if formula == "log2" else np.log(ratios)
    return weights * (frequencies > 0)


def weighted_rows(
    tokens: Ragged, columns: np.ndarray, width: int, idf: np.ndarray, formula: Formula
) -> tuple[Ragged, np.ndarray]:
    """Each document's sorted columns, and their weights. `columns[t]` is token t's, or -1; an empty `idf` means 1.

    Sorting (document, column, sign) keys brings repeats together. It needs no scratch row as wide as the
    vocabulary, and NumPy sorts 32-bit integers faster than any loop over one document could.
    """
    indices, values = np.empty(len(tokens.values), np.int32), np.empty(len(tokens.values), np.float32)
    offsets, shift = np.zeros_like(tokens.offsets), (2 * width).bit_length()
    for start, stop in cuts(tokens.offsets, _CHUNK_TOKENS):
        documents = tokens.offsets[start : stop + 1]
        keys = np.empty(documents[-1] - documents[0], np.uint32 if (stop - start) << shift < 2**32 else np.uint64)
        _make_keys(tokens.values, documents, columns, shift, keys)
        keys.sort()
        _weigh(keys, documents, shift, idf, *formula, indices, values, offsets[start : stop + 1])
    return Ragged(indices[: offsets[-1]], offsets), values[: offsets[-1]]


@kernel
def _make_keys(ids: np.ndarray, offsets: np.ndarray, columns: np.ndarray, shift: int, keys: np.ndarray) -> None:
    """A token with no column gets the last key of its document."""
    at, unknown = np.uint64(0), (1 << shift) - 1
    for document in range(len(offsets) - 1):
        for token in ids[offsets[document] : offsets[document + 1]]:
            column = columns[np.uint32(token)]
            key = (column & (NEGATIVE - 1)) << 1 | (column >= NEGATIVE)
            keys[at] = document << shift | (key if column >= 0 else unknown)
            at += np.uint64(1)


@kernel
def _weigh(
    keys: np.ndarray,
    documents: np.ndarray,
    shift: int,
    idf: np.ndarray,
    tf: int,
    norm: int,
    binary: bool,
    k1: float,
    b: float,
    mean_length: float,
    indices: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Append rows at offsets[0]. Weights of zero are not stored."""
    unknown = (1 << shift) - 1
    for document in range(len(documents) - 1):
        first, length = offsets[document], documents[document + 1] - documents[document]
        start = documents[document] - documents[0]
        stop = start + length
        while stop > start and int64(keys[stop - 1]) & unknown == unknown:
            stop -= 1
        last, previous, count, largest = first - 1, -1, 0, 1
        for key in keys[start:stop]:
            column = (int64(key) & unknown) >> 1
            last += column != previous
            count = count * (column == previous) + 1 - 2 * (int64(key) & 1)
            indices[np.uint64(last)], values[np.uint64(last)] = column, count
            previous, largest = column, max(largest, count)
        end, size = first, 0.0
        for at in range(np.uint64(first), np.uint64(last + 1)):
            weight = 1.0 if binary or tf == _BOOLEAN else np.float64(values[at])
            if tf == _RELATIVE:
                weight /= length
            elif tf == _LOG:
                weight = 1 + np.log(weight) if weight > 1 else 1.0
            elif tf == _AUGMENTED:
                weight = 1.0 if binary else 0.5 + 0.5 * weight / largest
            elif tf == _BM25:
                weight /= weight + k1 * (1 - b + b * length / mean_length)
            if len(idf):
                weight *= idf[np.uint32(indices[at])]
            size += weight * weight if norm == _L2 else abs(weight)
            indices[np.uint64(end)], values[np.uint64(end)] = indices[at], weight
            end += weight != 0
        if norm != _NONE:
            scale = 1 / (np.sqrt(size) if norm == _L2 else size)
            for at in range(np.uint64(first), np.uint64(end)):
                values[at] *= scale
        offsets[document + 1] = end

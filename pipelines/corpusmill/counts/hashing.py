"""Columns without a vocabulary: the hash functions of scikit-learn, Spark ML and gensim."""

import numpy as np
import pyarrow as pa
from numba import int64, uint32

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import load_eight
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans, whole_strings
from corpusmill.text.streams import Rewrite, Stream

# Set in a column's number where the token counts as -1.
NEGATIVE = 1 << 30
_MURMUR, _SIGNED, _SPARK, _ADLER = range(4)
_KINDS = {"murmur": _MURMUR, "signed": _SIGNED, "spark": _SPARK, "adler": _ADLER}


def hashed_columns(kind: str, buckets: int, tokens: Spans) -> np.ndarray:
    columns = np.empty(len(tokens.starts), np.int32)
    _hash_tokens(tokens.data, tokens.starts, tokens.ends, _KINDS[kind], buckets, columns)
    return columns


class BucketStream(Rewrite):
    """Each token as its column in decimal digits, so that the usual count gives each column's document frequency."""

    def __init__(self, inner: Stream, kind: str, buckets: int) -> None:
        def column_names(tokens: pa.Array) -> pa.Array:
            return pa.array(hashed_columns(kind, buckets, whole_strings(tokens)) % NEGATIVE).cast(pa.string())

        super().__init__(inner, column_names)

    def read(self, documents: pa.Array) -> Ragged:
        return self._replace(self._inner.read(documents))


@inline
def _rotate(value: int, bits: int) -> int:
    return uint32((uint32(value) << uint32(bits)) | (uint32(value) >> uint32(32 - bits)))


@inline
def _murmur(data: np.ndarray, start: int, end: int, seed: int) -> int:
    """MurmurHash3 x86_32, signed."""
    state = uint32(seed)
    for at in range(start, end, 4):
        block = uint32(load_eight(data, at) & np.uint64((1 << 8 * min(end - at, 4)) - 1))
        state = uint32(state ^ uint32(_rotate(uint32(block * uint32(0xCC9E2D51)), 15) * uint32(0x1B873593)))
        if end - at >= 4:
            state = uint32(_rotate(state, 13) * uint32(5) + uint32(0xE6546B64))
    state = uint32(state ^ uint32(end - start))
    state = uint32((state ^ (state >> uint32(16))) * uint32(0x85EBCA6B))
    state = uint32((state ^ (state >> uint32(13))) * uint32(0xC2B2AE35))
    return int64(np.int32(state ^ (state >> uint32(16))))


@inline
def _adler(data: np.ndarray, start: int, end: int) -> int:
    low, high = 1, 0
    for at in range(start, end):
        low = (low + data[at]) % 65521
        high = (high + low) % 65521
    return high << 16 | low


@kernel
def _hash_tokens(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, kind: int, buckets: int, columns: np.ndarray
) -> None:
    for at in range(len(starts)):
        if kind == _ADLER:
            columns[at] = _adler(data, starts[at], ends[at]) % buckets
        elif kind == _SPARK:
            columns[at] = _murmur(data, starts[at], ends[at], 42) % buckets
        else:
            hashed = _murmur(data, starts[at], ends[at], 0)
            columns[at] = abs(hashed) % buckets + (NEGATIVE if kind == _SIGNED and hashed < 0 else 0)

"""Words' character n-grams, hashed into buckets exactly as fastText does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans, padded_bytes
from corpusmill.embeddings.settings import FastText
from corpusmill.text.characters import character_ngrams

# fastText's token for the end of a line, which has no n-grams.
_END_OF_LINE = "</s>"
_CHUNK_WORDS = 16_384


def _wrapped_ngrams(words: pa.Array, settings: FastText) -> Spans:
    words = words.cast(pa.string())
    wrapped = pc.if_else(pc.equal(words, _END_OF_LINE), "", pc.binary_join_element_wise("<", words, ">", ""))
    spans = character_ngrams(padded_bytes(wrapped), (settings.min_n, settings.max_n))
    if settings.min_n > 1:
        return spans
    # A bracket alone is no n-gram.
    edges = padded_bytes(wrapped).offsets
    is_kept = ~((spans.ends - spans.starts == 1) & (np.isin(spans.starts, edges) | np.isin(spans.ends, edges)))
    offsets = np.concatenate([[0], np.cumsum(is_kept)])[spans.offsets]
    return Spans(spans.data, spans.starts[is_kept], spans.ends[is_kept], offsets)


def ngrams_of(word: str, settings: FastText) -> list[str]:
    spans = _wrapped_ngrams(pa.array([word]), settings)
    return [spans.data[start:end].tobytes().decode() for start, end in zip(spans.starts, spans.ends, strict=True)]


def ngram_buckets(words: pa.Array, settings: FastText) -> Ragged:
    """Each word's buckets, in fastText's order."""
    parts = []
    for start in range(0, max(len(words), 1), _CHUNK_WORDS):
        spans = _wrapped_ngrams(words[start : start + _CHUNK_WORDS], settings)
        parts.append(Ragged(np.empty(len(spans.starts), np.int32), spans.offsets))
        _hash_ngrams(spans.data, spans.starts, spans.ends, settings.buckets, parts[-1].values)
    return Ragged.concatenate(parts)


@kernel
def _hash_ngrams(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, size: int, buckets: np.ndarray) -> None:
    """FNV-1a, except that fastText sign-extends each byte; compatible buckets depend on that."""
    for at in range(len(starts)):
        state = np.uint32(2166136261)
        for byte in data[starts[at] : ends[at]]:
            state = np.uint32((state ^ np.uint32(np.int32(np.int8(byte)))) * np.uint32(16777619))
        buckets[at] = np.int64(state) % size


def input_rows(buckets: Ragged, used: np.ndarray) -> Ragged:
    """Each word's input rows: its own, then those of its buckets, which follow the words' in the order of `used`."""
    positions = positions_in(used, buckets.values)
    rows = np.where(positions >= 0, buckets.rows + positions, -1).astype(np.int32)
    own = np.arange(buckets.rows, dtype=np.int32)
    return Ragged(np.insert(rows, buckets.offsets[:-1], own), buckets.offsets + np.arange(buckets.rows + 1))


def positions_in(used: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """Where each bucket is in `used`, or -1."""
    return pc.index_in(pa.array(buckets), pa.array(used)).fill_null(-1).to_numpy()


def compose(matrix: np.ndarray, rows: Ragged) -> np.ndarray:
    """The mean of each list of rows. Row -1, a bucket that no word uses, counts as zeros; so does an empty list."""
    means = np.zeros((rows.rows, matrix.shape[1]), np.float32)
    _compose(matrix, rows.values.astype(np.int64), rows.offsets, means)
    return means


@kernel
def _compose(matrix: np.ndarray, rows: np.ndarray, offsets: np.ndarray, means: np.ndarray) -> None:
    for word in range(len(means)):
        share = np.float32(1 / max(offsets[word + 1] - offsets[word], 1))
        for row in rows[offsets[word] : offsets[word + 1]]:
            if row >= 0:
                for d in range(means.shape[1]):
                    means[word, d] += share * matrix[row, d]

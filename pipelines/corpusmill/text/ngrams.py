"""Runs of consecutive tokens, spelled with a space between them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged, cuts
from corpusmill.base.strings import PADDING, Spans, copy_bytes
from corpusmill.text.streams import SpanStream, Stream

_CHUNK_TOKENS = 1 << 15
_SPACE = 32


class NgramStream(SpanStream):
    def __init__(self, inner: Stream, ngrams: tuple[int, int]) -> None:
        super().__init__()
        self._inner, self._ngrams = inner, ngrams

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._inner.nbytes

    def spans(self, documents: pa.Array) -> Iterator[Spans]:
        tokens, spelling = self._inner.read(documents), self._inner.table.text()
        for start, stop in cuts(tokens.offsets, _CHUNK_TOKENS):
            yield ngram_spans(tokens.slice(start, stop), spelling, self._ngrams)


def ngram_spans(tokens: Ragged, spelling: Ragged, ngrams: tuple[int, int]) -> Spans:
    """Write the tokens out with separators; every n-gram is then a span of that text."""
    places = np.empty(len(tokens.values) + 1, np.int64)
    _place_tokens(tokens.values, spelling.offsets, places)
    data = np.zeros(places[-1] + PADDING, np.uint8)
    room = len(tokens.values) * (ngrams[1] - ngrams[0] + 1)
    starts, ends, offsets = np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(tokens.rows + 1, np.int64)
    _write_ngrams(*tokens, *spelling, places, *ngrams, data, starts, ends, offsets)
    return Spans(data, starts[: offsets[-1]], ends[: offsets[-1]], offsets)


@kernel
def _place_tokens(ids: np.ndarray, spelling_offsets: np.ndarray, places: np.ndarray) -> None:
    place = places[0] = 0
    for at in range(len(ids)):
        place += spelling_offsets[ids[at] + 1] - spelling_offsets[ids[at]] + 1
        places[at + 1] = place


@kernel
def _write_ngrams(
    ids: np.ndarray,
    documents: np.ndarray,
    spelling: np.ndarray,
    spelling_offsets: np.ndarray,
    places: np.ndarray,
    shortest: int,
    longest: int,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for at in range(len(ids)):
        data[copy_bytes(spelling, spelling_offsets[ids[at]], spelling_offsets[ids[at] + 1], data, places[at])] = _SPACE
    count = np.uint64(0)
    for document in range(len(documents) - 1):
        for size in range(shortest, longest + 1):
            for at in range(documents[document], documents[document + 1] - size + 1):
                starts[count], ends[count] = places[np.uint64(at)], places[np.uint64(at + size)] - 1
                count += np.uint64(1)
        offsets[document + 1] = count

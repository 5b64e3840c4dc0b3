"""Streams turn batches of documents into token ids, and do costly work once for each distinct string.

A stream belongs to one thread. Its ids index its own `table`, in the order that it met the tokens.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.documents import is_text
from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged, cuts, grown, list_offsets
from corpusmill.base.strings import Spans, StringTable, padded_bytes, whole_strings

# Spans of this much text stay in the second-level cache until they are interned.
_CHUNK_BYTES = 256 << 10
# A stream whose tables pass this is replaced, so that memory does not grow with the corpus.
STREAM_BYTES = 256 << 20


class Stream:
    def __init__(self) -> None:
        self.table = StringTable()

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def read(self, documents: pa.Array) -> Ragged:
        """Each document's token ids. Documents that are already lists of tokens are used as they are."""
        if is_text(documents.type):
            return self.read_text(documents)
        return Ragged(self.table.intern(whole_strings(documents.flatten())), list_offsets(documents))

    def read_text(self, texts: pa.Array) -> Ragged:
        raise NotImplementedError


def split_and_intern(text: Ragged, split: Callable[[Ragged], Spans], table: StringTable) -> Ragged:
    def chunks() -> Iterator[Ragged]:
        for start, stop in cuts(text.offsets, _CHUNK_BYTES):
            spans = split(Ragged(text.values, text.offsets[start : stop + 1]))
            yield Ragged(table.intern(spans), spans.offsets)

    return Ragged.concatenate(list(chunks()))


class Split(Stream):
    """The pieces that a span kernel finds."""

    def __init__(self, split: Callable[[Ragged], Spans]) -> None:
        super().__init__()
        self._split = split

    def read_text(self, texts: pa.Array) -> Ragged:
        return split_and_intern(padded_bytes(texts), self._split, self.table)


class Expand(Stream):
    """Replaces each token of an inner stream with any number of tokens. `expand` sees each distinct one once."""

    def __init__(self, inner: Stream) -> None:
        super().__init__()
        self._inner = inner
        self._known = 0
        self._replacements = Ragged(np.zeros(8, np.int32), np.zeros(8, np.int64))
        # For each inner token, its one replacement, or -1 if it has none or several.
        self._single = np.zeros(8, np.int32)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._inner.nbytes

    def expand(self, tokens: pa.Array) -> Ragged:
        """For each token, the ids in `self.table` that replace it."""
        raise NotImplementedError

    def read_text(self, texts: pa.Array) -> Ragged:
        return self._replace(self._inner.read_text(texts))

    def _replace(self, inner: Ragged) -> Ragged:
        if len(self._inner.table) > self._known:
            self._remember(self.expand(self._inner.table.strings(self._known)))
        values, offsets, done = np.empty(len(inner.values) + 64, np.int32), np.zeros_like(inner.offsets), 0
        while (done := _expand(*inner, self._single, *self._replacements, values, offsets, done)) < inner.rows:
            values = grown(values, len(values) + 1)
        return Ragged(values[: offsets[-1]], offsets)

    def _remember(self, new: Ragged) -> None:
        start, end = self._known, self._known + new.rows
        used = self._replacements.offsets[start]
        values = grown(self._replacements.values, used + len(new.values) + 1)
        offsets = grown(self._replacements.offsets, end + 1)
        values[used : used + len(new.values)] = new.values
        offsets[start : end + 1] = used + new.offsets
        self._single = grown(self._single, end)
        self._single[start:end] = np.where(new.lengths == 1, values[offsets[start:end]], -1)
        self._replacements, self._known = Ragged(values, offsets), end


class Rewrite(Expand):
    """Replaces each token with one other, or drops it where `rewrite` gives null."""

    def __init__(self, inner: Stream, rewrite: Callable[[pa.Array], pa.Array]) -> None:
        super().__init__(inner)
        self._rewrite = rewrite

    def expand(self, tokens: pa.Array) -> Ragged:
        rewritten = self._rewrite(tokens)
        lengths = pc.is_valid(rewritten).to_numpy(zero_copy_only=False)
        return Ragged.from_lengths(self.table.intern(whole_strings(rewritten.drop_null())), lengths)


@kernel
def _expand(
    ids: np.ndarray,
    offsets: np.ndarray,
    single: np.ndarray,
    replacements: np.ndarray,
    starts: np.ndarray,
    new_ids: np.ndarray,
    new_offsets: np.ndarray,
    first: int,
) -> int:
    """Expand the documents from `first` on. Returns the first that did not fit in `new_ids`."""
    at = new_offsets[first]
    for document in range(first, len(offsets) - 1):
        spare = len(new_ids) - at - (offsets[document + 1] - offsets[document])
        if spare < 0:
            return document
        for token in ids[offsets[document] : offsets[document + 1]]:
            if single[np.uint32(token)] >= 0:
                new_ids[np.uint64(at)] = single[np.uint32(token)]
                at += 1
                continue
            spare -= starts[token + 1] - starts[token] - 1
            if spare < 0:
                return document
            for replacement in replacements[starts[token] : starts[token + 1]]:
                new_ids[np.uint64(at)] = replacement
                at += 1
        new_offsets[document + 1] = at
    return len(offsets) - 1


class Tokens(NamedTuple):
    """Documents as ids, and the table that they index."""

    ids: Ragged
    table: StringTable


class BoundedStream:
    """Reads any amount of text, starting a fresh stream whenever the last has grown too large."""

    def __init__(self, open_stream: Callable[[], Stream]) -> None:
        self._open = open_stream
        self._stream = open_stream()

    def read(self, documents: pa.Array) -> Tokens:
        if self._stream.nbytes > STREAM_BYTES:
            self._stream = self._open()
        return Tokens(self._stream.read(documents), self._stream.table)


class Numbering:
    """Turns a stream's own ids into those that `number` gives its tokens, asking once for each distinct token."""

    def __init__(
        self, open_stream: Callable[[], Stream], number: Callable[[Spans], np.ndarray], kind: type = np.int32
    ) -> None:
        self._stream, self._number = BoundedStream(open_stream), number
        self._table: StringTable | None = None
        self._numbers: np.ndarray = np.zeros(8, kind)
        self._known = 0

    def read(self, documents: pa.Array) -> tuple[Ragged, np.ndarray]:
        """The documents in the stream's ids, and the number of each such id."""
        ids, table = self._stream.read(documents)
        if table is not self._table:
            self._table, self._known = table, 0
        if len(table) > self._known:
            data, offsets = table.text(self._known)
            self._numbers = grown(self._numbers, len(table))
            self._numbers[self._known : len(table)] = self._number(Spans(data, offsets[:-1], offsets[1:], offsets[:0]))
            self._known = len(table)
        return ids, self._numbers

    def known(self, documents: pa.Array) -> Ragged:
        """The documents' numbers, without the tokens that have none."""
        ids, numbers = self.read(documents)
        return ids.renumber(numbers)

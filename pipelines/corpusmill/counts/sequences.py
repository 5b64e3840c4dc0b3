"""Encodings that keep the order of tokens: rows of ids, and one-hot rows."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from corpusmill.base.corpus import Corpus
from corpusmill.base.documents import Texts
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.jit import kernel
from corpusmill.base.matrices import SPARSE_COLUMNS, from_dense, to_csr, to_dense
from corpusmill.base.model import Contents, Encoder
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged, as_lists
from corpusmill.counts.vocabulary import WithVocabulary, numbering
from corpusmill.text.lexicon import Lexicon

UNKNOWN = "<unk>"
_MOST_PADDING = 20
_BATCH_IDS = 1 << 22


class SequencesModel(WithVocabulary):
    """0 pads, token t of the vocabulary is t + 1, and `unknown_id` follows the last."""

    columns = pa.schema([("ids", pa.list_(pa.int32()))])

    def __init__(self, settings: Any, vocabulary: Lexicon) -> None:
        super().__init__(settings, vocabulary)
        self.length: int = settings.length or vocabulary.corpus["longest_document"]
        self.unknown_id = len(vocabulary) + 1
        self.batch_rows = max(1, _BATCH_IDS // self.length)

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        model = super().learn(settings, corpus, monitor)
        mean = model.vocabulary.corpus["tokens"] / model.vocabulary.corpus["documents"]
        if settings.length is None and model.length >= _MOST_PADDING * mean:
            raise SettingsError(
                f"The longest document has {model.length:,} tokens and the mean is {mean:,.1f}, so padding would make "
                f"the data {model.length / mean:,.0f} times larger. Set length."
            )
        return model

    def encoder(self) -> Encoder:
        reader, is_pre = (
            numbering(self.settings, self.vocabulary),
            (self.settings.padding == "pre", self.settings.truncation == "pre"),
        )

        def encode(documents: pa.Array, tally: Counter[str]) -> list[pa.Array]:
            ids, numbers = reader.read(documents)
            rows = np.zeros((ids.rows, self.length), np.int32)
            _lay_out(*ids, numbers, self.unknown_id, *is_pre, rows)
            tally["truncated_documents"] += int(np.count_nonzero(ids.lengths > self.length))
            return [from_dense(rows)]

        return encode

    def transform(self, texts: Texts) -> np.ndarray:
        """An int32 row of `length` ids for each text. The number of truncated texts is logged."""
        return to_dense(self.encoded(texts)[0], self.length)

    def decode(self, rows: Iterable[Any]) -> Any:
        """Each row's tokens, without the padding; or, given one row, its tokens."""
        rows = list(rows)
        if rows and np.ndim(rows[0]) == 0:
            return self.decode([rows])[0]
        names = ["", *self.vocabulary.tokens, UNKNOWN]
        if bad := [each for row in rows for each in row if not 0 <= each <= self.unknown_id]:
            raise InputError(f"{bad[0]} is no id of this model, whose ids run from 0 to {self.unknown_id}.")
        return [[names[each] for each in row if each] for row in rows]

    def contents(self) -> Contents:
        return super().contents() | {"length": self.length}


@kernel
def _lay_out(
    ids: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    unknown: int,
    pads_first: bool,
    cuts_first: bool,
    rows: np.ndarray,
) -> None:
    for document in range(len(rows)):
        kept = min(offsets[document + 1] - offsets[document], rows.shape[1])
        source = offsets[document + 1] - kept if cuts_first else offsets[document]
        target = rows.shape[1] - kept if pads_first else 0
        for step in range(kept):
            number = numbers[np.uint32(ids[np.uint64(source + step)])]
            rows[document, np.uint64(target + step)] = number + 1 if number >= 0 else unknown


class OneHotModel(WithVocabulary):
    """A row for each token, which is empty for an unknown one."""

    columns = pa.schema([("position", pa.int32()), *SPARSE_COLUMNS])
    has_rows_per_token = True

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def encoder(self) -> Encoder:
        reader = numbering(self.settings, self.vocabulary)

        def encode(documents: pa.Array, _tally: Counter[str]) -> list[pa.Array]:
            ids, numbers = reader.read(documents)
            counting = np.arange(len(ids.values) + 1)
            indices = Ragged(ids.values, counting).renumber(numbers)
            positions = (counting[:-1] - np.repeat(ids.offsets[:-1], ids.lengths)).astype(np.int32)
            ones = Ragged(np.ones(len(indices.values), np.float32), indices.offsets)
            return [as_lists(each, ids.offsets) for each in (pa.array(positions), indices.to_arrow(), ones.to_arrow())]

        return encode

    def transform(self, texts: Texts) -> csr_matrix:
        """The rows of all the texts' tokens, one text after another."""
        return self.transform_with_offsets(texts)[0]

    def transform_with_offsets(self, texts: Texts) -> tuple[csr_matrix, np.ndarray]:
        """The same, and where each text's rows start: text i has `matrix[offsets[i]:offsets[i + 1]]`."""
        _, indices, values = self.encoded(texts)
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(chunk.offsets) for chunk in indices)]))
        return to_csr(
            [chunk.flatten() for chunk in indices], [chunk.flatten() for chunk in values], self.width
        ), offsets

    def contents(self) -> Contents:
        return super().contents() | {"width": self.width}

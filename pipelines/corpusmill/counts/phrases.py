"""Collocations by normalised pointwise mutual information (Bouma, 2009), and the tokenizer that joins them."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.corpus import Corpus, Pair, Shared
from corpusmill.base.jit import kernel
from corpusmill.base.model import Contents, require
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged, grown
from corpusmill.base.sorting import byte_order
from corpusmill.base.strings import whole_strings
from corpusmill.counts.pairs import Block, Window, sum_pairs
from corpusmill.text.counting import common_tokens
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.streams import Numbering, Stream
from corpusmill.text.token_lists import TokenizerModel

_BUFFER_BYTES = 256 << 20


class PhrasesModel(TokenizerModel):
    """`pairs` has a row for each phrase, by `left` and then `right`: its two ids in `words`, `count` and `score`."""

    def __init__(self, settings: Any, words: Lexicon, pairs: pa.Table) -> None:
        super().__init__(settings)
        self.words, self.pairs = words, pairs

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        # A pair is no commoner than either of its words.
        words = common_tokens(settings, corpus, monitor)
        words, found = words.take(byte_order(words.strings)), [_scored(settings, words, Block(0, *_NO_CELLS))]
        if len(words):
            monitor.progress("Counting pairs")
            with corpus.share((settings, words)) as shared:
                # One more word stands for all the rare ones, which keep their neighbours apart.
                counts, reader = np.append(words.counts, 1), partial(_all_words, shared)
                bands = sum_pairs(
                    corpus, reader, counts, Window.of((0, 1), False), _BUFFER_BYTES, partial(_finish, shared)
                )
                found += [table for _, table in sorted(bands.collect(), key=lambda pair: pair[0])]
        pairs = pa.concat_tables(found)
        used, places = np.unique(np.concatenate([pairs["left"], pairs["right"]]), return_inverse=True)
        left, right = places.astype(np.int32).reshape(2, -1)
        pairs = pairs.set_column(0, "left", pa.array(left)).set_column(1, "right", pa.array(right))
        return cls(settings, words.take(used.astype(np.int64)), pairs.combine_chunks())

    @cached_property
    def _spelled(self) -> pa.Array:
        left, right = (self.words.strings.take(self.pairs[side].to_numpy()) for side in ("left", "right"))
        return pc.binary_join_element_wise(left, right, pa.scalar(self.settings.joiner, pa.large_string()))

    @cached_property
    def phrases(self) -> dict[str, float]:
        """Each phrase and its score, the highest first."""
        scored = zip(self._spelled.to_pylist(), self.pairs["score"].to_pylist(), strict=True)
        return dict(sorted(scored, key=lambda phrase: -phrase[1]))

    def stream(self) -> Stream:
        return _Joined(self)

    def contents(self) -> Contents:
        return self.words.contents() | {"phrases": self.pairs}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        model = cls(settings, Lexicon.restore(contents), contents["phrases"])
        left, right = (model.pairs[side].to_numpy().astype(np.int64) for side in ("left", "right"))
        require(
            ((np.minimum(left, right) >= 0) & (np.maximum(left, right) < len(model.words))).all(),
            "a phrase has no word",
        )
        require((np.diff(left << 32 | right) > 0).all(), "the phrases are out of order")
        return model

    def summary(self) -> dict[str, float]:
        return {**self.words.corpus, "phrases": len(self.pairs)}


_NO_CELLS = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64)


def _all_words(shared: Shared) -> Callable[[pa.Array], Ragged]:
    settings, words = shared.value
    size = np.int32(len(words))
    return Numbering(settings.tokenizer.stream, lambda spans: words.index.find(spans) % (size + 1)).known


def _finish(shared: Shared, band: int, block: Block) -> Iterator[Pair]:
    settings, words = shared.value
    yield band, _scored(settings, words, block)


def _scored(settings: Any, words: Lexicon, block: Block) -> pa.Table:
    common = np.flatnonzero(block.values >= settings.min_count)
    left, right = block.first + np.searchsorted(block.offsets, common, "right") - 1, block.columns[common]
    is_known = np.maximum(left, right) < len(words)
    left, right, counts, total = left[is_known], right[is_known], block.values[common][is_known], words.corpus["tokens"]
    scores = np.log(counts / total / (words.counts[left] / total * (words.counts[right] / total))) / -np.log(
        counts / total
    )
    return pa.table({"left": left, "right": right, "count": counts, "score": scores}).filter(
        scores > settings.threshold
    )


class _Joined(Stream):
    """Joins pairs greedily from the left. This table holds the phrases first, and then the inner stream's tokens."""

    def __init__(self, model: PhrasesModel) -> None:
        super().__init__()
        self._inner, self._words, self._known = model.settings.tokenizer.stream(), model.words, 0
        left, right = (model.pairs[side].to_numpy() for side in ("left", "right"))
        self._partners = Ragged(right.copy(), np.searchsorted(left, np.arange(len(model.words) + 1)))
        self._phrases = self.table.intern(whole_strings(model._spelled))
        # For each inner token: its id here, and its id among the phrases' words or -1.
        self._meanings = np.zeros((8, 2), np.int32)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._inner.nbytes

    def read(self, documents: pa.Array) -> Ragged:
        inner, size = self._inner.read(documents), len(self._inner.table)
        if size > self._known:
            new = whole_strings(self._inner.table.strings(self._known))
            self._meanings = grown(self._meanings, size)
            self._meanings[self._known : size] = np.column_stack([self.table.intern(new), self._words.index.find(new)])
            self._known = size
        values, offsets = np.empty(len(inner.values), np.int32), np.zeros_like(inner.offsets)
        _join(*inner, self._meanings, *self._partners, self._phrases, values, offsets)
        return Ragged(values[: offsets[-1]], offsets)

    def read_text(self, texts: pa.Array) -> Ragged:
        return self.read(texts)


@kernel
def _join(
    ids: np.ndarray,
    documents: np.ndarray,
    meanings: np.ndarray,
    partners: np.ndarray,
    starts: np.ndarray,
    phrases: np.ndarray,
    joined: np.ndarray,
    offsets: np.ndarray,
) -> None:
    count = 0
    for document in range(len(documents) - 1):
        at, end = documents[document], documents[document + 1]
        while at < end:
            token, left = meanings[ids[at], 0], meanings[ids[at], 1]
            if left >= 0 and at + 1 < end and meanings[ids[at + 1], 1] >= 0:
                low, high, right = starts[left], starts[left + 1], meanings[ids[at + 1], 1]
                while high - low > 1:
                    middle = (low + high) >> 1
                    low, high = (middle, high) if partners[middle] <= right else (low, middle)
                if low < high and partners[low] == right:
                    token, at = phrases[low], at + 1
            joined[count], count, at = token, count + 1, at + 1
        offsets[document + 1] = count

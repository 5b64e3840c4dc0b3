"""Bags of words and TF-IDF: one sparse row a document."""

import itertools
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from corpusmill.base.corpus import Corpus
from corpusmill.base.documents import Texts
from corpusmill.base.matrices import SPARSE_COLUMNS, to_csr
from corpusmill.base.model import Contents, Encoder, Model, require
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import as_lists
from corpusmill.base.ranking import require_top
from corpusmill.counts.hashing import BucketStream, hashed_columns
from corpusmill.counts.settings import Bag, Tfidf
from corpusmill.counts.vocabulary import learn_vocabulary, numbering, stream_opener, without_supplied
from corpusmill.counts.weighting import NORMS, TF, Formula, inverse_frequencies, weighted_rows
from corpusmill.text.counting import Pruning, count_tokens, require_tokens
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.streams import Numbering, Stream


class BagModel(Model):
    """A fitted `BagOfWords` or `Tfidf`. With hashing, `vocabulary` is None."""

    columns = SPARSE_COLUMNS

    def __init__(self, settings: Bag, counted: Lexicon) -> None:
        super().__init__(without_supplied(settings))
        # The tokens or, with hashing, the columns in use, named by their numbers.
        self._counted = counted
        self.vocabulary = None if settings.hash_buckets else counted
        self.width = settings.hash_buckets or len(counted)

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        if not settings.hash_buckets:
            return cls(settings, learn_vocabulary(settings, corpus, monitor))
        if not isinstance(settings, Tfidf) or (settings.idf == "none" and settings.tf != "bm25"):
            return cls(settings, Lexicon.uncounted(pa.array([], pa.string())))
        monitor.progress("Counting columns")
        used = count_tokens(corpus, partial(_bucket_stream, settings), Pruning()).lexicon
        require_tokens(used)
        return cls(settings, used.take(np.argsort(_column_numbers(used))))

    @cached_property
    def idf(self) -> np.ndarray:
        """Each column's inverse document frequency; empty where none is applied."""
        if getattr(self.settings, "idf", "none") == "none":
            return np.empty(0)
        frequencies = self._counted.document_frequencies
        if self.vocabulary is None:
            frequencies = np.zeros(self.width, np.int64)
            frequencies[_column_numbers(self._counted)] = self._counted.document_frequencies
        return inverse_frequencies(self.settings.idf, frequencies, self._counted.corpus["documents"])

    def encoder(self) -> Encoder:
        settings, corpus = self.settings, self._counted.corpus
        formula = Formula(binary=settings.binary)
        if isinstance(settings, Tfidf):
            mean_length = corpus["tokens"] / max(corpus["documents"], 1)
            tf, norm = TF.index(settings.tf), NORMS.index(settings.norm)
            formula = Formula(tf, norm, settings.binary, settings.k1, settings.b, mean_length)
        if self.vocabulary is None:
            reader = Numbering(stream_opener(settings), partial(hashed_columns, settings.hash, self.width))
        else:
            reader = numbering(settings, self.vocabulary)

        def encode(documents: pa.Array, _tally: Counter[str]) -> list[pa.Array]:
            indices, values = weighted_rows(*reader.read(documents), self.width, self.idf, formula)
            return [indices.to_arrow(), as_lists(pa.array(values), indices.offsets)]

        return encode

    def transform(self, texts: Texts) -> csr_matrix:
        """A float32 row for each text."""
        indices, values = self.encoded(texts)
        return to_csr(indices, values, self.width)

    @cached_property
    def _query_model(self) -> "BagModel":
        if getattr(self.settings, "tf", None) != "bm25":
            return self
        return BagModel(self.settings.replace(tf="count", idf="none", norm="none"), self._counted)

    def transform_queries(self, texts: Texts) -> csr_matrix:
        """Rows to multiply documents' by. BM25 puts all its weights on the documents' side."""
        return self._query_model.transform(texts)

    def terms(self, columns: Iterable[int] | None = None) -> list[str]:
        """The names of these columns, or of all: tokens, or with hashing `#` and the number."""
        wanted = np.arange(self.width) if columns is None else np.fromiter(columns, np.int64)
        if self.vocabulary is None:
            return [f"#{column}" for column in wanted]
        return self.vocabulary.strings.take(wanted).to_pylist()

    def top_terms(self, texts: Texts, top: int = 10) -> list[list[tuple[str, float]]]:
        """Each text's heaviest terms, with their weights."""
        return self.top_terms_of_rows(self.transform(texts), top)

    def top_terms_of_rows(self, matrix: csr_matrix, top: int = 10) -> list[list[tuple[str, float]]]:
        require_top(top)
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        best = np.lexsort((-matrix.data, rows))[np.arange(matrix.nnz) - matrix.indptr[rows] < top]
        terms = list(zip(self.terms(matrix.indices[best]), matrix.data[best].tolist(), strict=True))
        edges = np.searchsorted(rows[best], np.arange(matrix.shape[0] + 1)).tolist()
        return [terms[start:end] for start, end in itertools.pairwise(edges)]

    def contents(self) -> Contents:
        return {"width": self.width, **self._counted.contents("columns" if self.vocabulary is None else "vocabulary")}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        model = cls(settings, Lexicon.restore(contents, "columns" if settings.hash_buckets else "vocabulary"))
        require(model.width == contents["width"], "its width is not the size of its vocabulary")
        return model

    def summary(self) -> dict[str, float]:
        corpus = self._counted.corpus if self._counted.corpus["documents"] else {}
        return {**corpus, "columns" if self.vocabulary is None else "vocabulary_size": self.width}


def _bucket_stream(settings: Any) -> Stream:
    return BucketStream(stream_opener(settings)(), settings.hash, settings.hash_buckets)


def _column_numbers(used: Lexicon) -> np.ndarray:
    return used.strings.cast(pa.int64()).to_numpy()

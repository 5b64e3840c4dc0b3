"""Word vectors and the questions that they answer. No question needs Numba, so a query starts quickly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import UnknownWordError
from corpusmill.base.matrices import DENSE_COLUMNS, from_dense, to_dense, unit
from corpusmill.base.model import Contents, Encoder, require
from corpusmill.base.ranking import best_columns, products
from corpusmill.counts.settings import Vocabulary
from corpusmill.counts.vocabulary import WithVocabulary, numbering
from corpusmill.embeddings.settings import Word2Vec
from corpusmill.text.lexicon import Lexicon

if TYPE_CHECKING:
    from corpusmill.base.documents import Texts
    from corpusmill.base.ragged import Ragged

Word = str | int
Neighbours = list[tuple[str, float]]

_NUMBERS_IN_A_FILE = 1 << 25


class WordVectors(WithVocabulary):
    """`vectors[i]` belongs to `vocabulary.tokens[i]`. `losses` holds each epoch's mean loss."""

    columns = DENSE_COLUMNS

    def __init__(self, settings: Any, vocabulary: Lexicon, vectors: np.ndarray, losses: Sequence[float] = ()) -> None:
        require(vectors.shape == (len(vocabulary), settings.dim), "the vectors do not fit the vocabulary and dim")
        super().__init__(settings, vocabulary)
        self.vectors, self.losses, self.dim = vectors, list(losses), settings.dim
        # How it reads text. A model that is made from another has other settings, and keeps these.
        self.tokenizer = settings.tokenizer
        self.pooling: Any = getattr(settings, "pooling", "mean")

    def plain_settings(self, dim: int | None = None) -> Word2Vec:
        """The settings of bare vectors that read text as these do."""
        return Word2Vec(dim=dim or self.dim, tokenizer=self.tokenizer, pooling=self.pooling)

    @property
    def is_trained(self) -> bool:
        return bool(self.losses)

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __iter__(self) -> Iterator[str]:
        return iter(self.vocabulary)

    def __contains__(self, word: Word) -> bool:
        return self.token(word) in self.vocabulary

    def __getitem__(self, words: Word | Sequence[Word]) -> np.ndarray:
        """A word's vector, or a row for each of several words."""
        if isinstance(words, str | int | np.integer):
            return self[[words]][0]
        ids = self._rows(tokens := self._tokens(words))
        found = self.vectors[ids]
        if (ids < 0).any():
            found[ids < 0] = self._unseen([tokens[at] for at in np.flatnonzero(ids < 0)])
        return found

    def token(self, word: Word) -> str:
        """The word as the tokenizer spells it, so that `River` finds `river`."""
        return self._tokens([word])[0]

    def _tokens(self, words: Sequence[Word]) -> list[str]:
        typed = list(map(str, words))
        # Loading a tokenizer's kernels takes longer than a query, and most words need only this of it.
        if getattr(self.tokenizer, "lowercase", False):
            typed = [word if word in self.vocabulary or not word.isascii() else word.lower() for word in typed]
        unknown = [word for word in typed if word not in self.vocabulary]
        split = zip(unknown, self.tokenizer.tokenize(unknown), strict=True) if unknown else ()
        spelled = {word: tokens[0] for word, tokens in split if len(tokens) == 1}
        return [spelled.get(word, word) for word in typed]

    def rows_of(self, words: Sequence[Word]) -> np.ndarray:
        """Each word's row of `vectors`, or -1."""
        return self._rows(self._tokens(words))

    def _rows(self, tokens: list[str]) -> np.ndarray:
        return np.array([self.vocabulary.ids.get(token, -1) for token in tokens], np.int64)

    def _unseen(self, tokens: list[str]) -> np.ndarray:
        raise UnknownWordError(f"{tokens[0]!r} is not in the vocabulary.")

    def similarity(self, first: Word, second: Word) -> float:
        a, b = unit(self[[first, second]])
        return float(a @ b)

    def most_similar(self, words: Word | Sequence[Word], top: int = 10) -> Any:
        """The nearest words by cosine, as (word, score); a list of such lists for a list of words."""
        if isinstance(words, str | int | np.integer):
            return self.most_similar([words], top)[0]
        return self.nearest(self[words], top, [[word] for word in words])

    def analogy(self, a: Word | Sequence[Word], b: Any, c: Any, top: int = 10) -> Any:
        """`a` is to `b` as `c` is to these words, by 3CosAdd. Three lists of words give a list of answers."""
        if isinstance(a, str | int | np.integer):
            return self.analogy([a], [b], [c], top)[0]
        questions = list(zip(a, b, c, strict=True))
        return self.nearest(unit(self[b]) - unit(self[a]) + unit(self[c]), top, questions)

    def nearest(self, queries: np.ndarray, top: int = 10, exclude: Sequence[Sequence[Word]] = ()) -> list[Neighbours]:
        """The words nearest to each row of `queries`, leaving out those in the matching row of `exclude`."""
        queries = unit(np.atleast_2d(queries).astype(np.float32))
        answers = []
        for rows, scores in products(queries, self.vectors):
            scores *= self._inverse_norms
            for row, words in zip(scores, exclude[rows], strict=False):
                row[(ids := self.rows_of(words))[ids >= 0]] = -np.inf
            for row in scores:
                best = best_columns(row, top)
                answers.append([(self.vocabulary.tokens[i], float(row[i])) for i in best if row[i] > -np.inf])
        return answers

    @cached_property
    def _inverse_norms(self) -> np.ndarray:
        return 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors)), 1e-12)

    @cached_property
    def _pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The vectors with no padding between them, and each word's weight."""
        from corpusmill.counts.weighting import inverse_frequencies

        frequencies = self.vocabulary.document_frequencies * (self.pooling == "tfidf")
        documents = self.vocabulary.corpus["documents"] * (self.pooling == "tfidf")
        return np.ascontiguousarray(self.vectors), inverse_frequencies("smooth", frequencies, documents)

    def _document_vectors(self, words: "Ragged") -> np.ndarray:
        from corpusmill.embeddings.pooling import weighted_means

        return weighted_means(words, *self._pooled)

    def encoder(self) -> Encoder:
        reader = numbering(Vocabulary(tokenizer=self.tokenizer), self.vocabulary)

        def encode(documents: pa.Array, tally: Counter[str]) -> list[pa.Array]:
            words = reader.known(documents)
            tally["wordless_documents"] += int(np.count_nonzero(words.lengths == 0))
            return [from_dense(self._document_vectors(words))]

        return encode

    def transform(self, texts: "Texts") -> np.ndarray:
        """A vector for each text. One with no known word gets zeros, and the number of those is logged."""
        return to_dense(self.encoded(texts)[0], self.dim)

    def rows(self) -> Iterator[pa.Table] | None:
        step, tokens = max(1, _NUMBERS_IN_A_FILE // self.dim), self.vocabulary.strings
        parts = (slice(start, start + step) for start in range(0, len(self), step))
        return (pa.table({"token": tokens[p].cast(pa.string()), "vector": from_dense(self.vectors[p])}) for p in parts)

    def contents(self) -> Contents:
        return super().contents() | {"vectors": self.vectors, "losses": self.losses}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings, Lexicon.restore(contents), contents["vectors"], contents["losses"])

"""The fitted models of word vectors. Those of Word2Vec and its relatives keep what further training needs."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import SettingsError
from corpusmill.base.model import Contents, Model, require
from corpusmill.base.monitor import Monitor
from corpusmill.counts.settings import Vocabulary
from corpusmill.counts.vocabulary import learn_vocabulary
from corpusmill.embeddings.vectors import WordVectors
from corpusmill.text.lexicon import Lexicon

if TYPE_CHECKING:
    from corpusmill.base.corpus import Corpus
    from corpusmill.base.documents import Texts
    from corpusmill.base.ragged import Ragged
    from corpusmill.embeddings.doc2vec import Inference
    from corpusmill.embeddings.word2vec import Trainer


class GloVeModel(WordVectors):
    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        from corpusmill.embeddings.glove import Trainer

        earlier = settings.cooccurrence
        vocabulary = learn_vocabulary(settings, corpus, monitor) if earlier is None else earlier.vocabulary
        return cls(
            settings.replace(cooccurrence=None), vocabulary, *Trainer(settings, vocabulary, corpus, monitor).train()
        )


class Word2VecModel(WordVectors):
    """`outputs` holds the output layer; it has no rows in a model imported without one."""

    def __init__(
        self, settings: Any, vocabulary: Lexicon, vectors: np.ndarray, losses: Sequence[float], outputs: np.ndarray
    ) -> None:
        require(outputs.shape in ((0, settings.dim), vectors.shape), "the outputs do not fit the vectors")
        super().__init__(settings.replace(start_from=None), vocabulary, vectors, losses)
        self.outputs = outputs

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        from corpusmill.embeddings.objectives import NO_ROWS
        from corpusmill.embeddings.word2vec import Trainer

        earlier = settings.start_from
        vocabulary = learn_vocabulary(settings, corpus, monitor, None if earlier is None else earlier.vocabulary)
        trainer = Trainer(settings, vocabulary, NO_ROWS, len(vocabulary), corpus, monitor)
        if earlier is not None:
            earlier._hand_over(trainer, earlier.vectors)
        losses = trainer.train()
        inputs, outputs = trainer.inputs[:, : settings.dim], trainer.outputs[:, : settings.dim]
        return cls(settings, _with_earlier_counts(vocabulary, earlier), inputs, losses, outputs)

    def _hand_over(self, trainer: "Trainer", word_rows: np.ndarray) -> None:
        trainer.inputs[: len(self), : self.settings.dim] = word_rows
        # New counts make a new Huffman tree, whose nodes start afresh.
        if self.settings.loss != "hierarchical":
            trainer.outputs[: len(self.outputs), : self.settings.dim] = self.outputs

    def train_on(self, texts: "Texts", **options: Any) -> Self:
        """A new model that has gone on training on `texts`. Known words keep their ids, and new ones follow."""
        return self.settings.replace(**options, start_from=self).fit(texts)

    def contents(self) -> Contents:
        return super().contents() | {"outputs": self.outputs}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings, Lexicon.restore(contents), contents["vectors"], contents["losses"], contents["outputs"])


class FastTextModel(Word2VecModel):
    """`inputs` has a row for each word and then one for each of `buckets`, the only buckets that any word uses."""

    def __init__(
        self, settings: Any, vocabulary: Lexicon, *word2vec: Any, inputs: np.ndarray, buckets: np.ndarray
    ) -> None:
        require(inputs.shape == (len(vocabulary) + len(buckets), settings.dim), "the inputs do not fit the buckets")
        super().__init__(settings, vocabulary, *word2vec)
        self.inputs, self.buckets = inputs, buckets

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        from corpusmill.embeddings import subwords
        from corpusmill.embeddings.word2vec import Trainer

        earlier, dim = settings.start_from, settings.dim
        vocabulary = learn_vocabulary(settings, corpus, monitor, None if earlier is None else earlier.vocabulary)
        buckets = subwords.ngram_buckets(vocabulary.strings, settings)
        known = np.zeros(0, np.int32) if earlier is None else earlier.buckets
        # In order of first use, so that common words' rows lie together and earlier rows keep their order.
        used = pa.array(np.concatenate([known, buckets.values])).unique().to_numpy()
        parts = subwords.input_rows(buckets, used)
        trainer = Trainer(settings, vocabulary, parts, len(vocabulary) + len(used), corpus, monitor)
        if earlier is not None:
            earlier._hand_over(trainer, earlier.inputs[: len(earlier)])
            trainer.inputs[len(vocabulary) : len(vocabulary) + len(known), :dim] = earlier.inputs[len(earlier) :]
        losses = trainer.train()
        vectors, vocabulary = (
            subwords.compose(trainer.inputs, parts)[:, :dim],
            _with_earlier_counts(vocabulary, earlier),
        )
        return cls(
            settings,
            vocabulary,
            vectors,
            losses,
            trainer.outputs[:, :dim],
            inputs=trainer.inputs[:, :dim],
            buckets=used,
        )

    def ngrams(self, word: str) -> list[str]:
        from corpusmill.embeddings.subwords import ngrams_of

        return ngrams_of(word, self.settings)

    def _unseen(self, tokens: list[str]) -> np.ndarray:
        from corpusmill.embeddings import subwords

        buckets = subwords.ngram_buckets(pa.array(tokens), self.settings)
        positions = subwords.positions_in(self.buckets, buckets.values)
        return subwords.compose(self.inputs[len(self) :], buckets._replace(values=positions))

    def contents(self) -> Contents:
        return super().contents() | {"inputs": self.inputs, "buckets": self.buckets}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        word2vec = (contents[name] for name in ("vectors", "losses", "outputs"))
        return cls(
            settings, Lexicon.restore(contents), *word2vec, inputs=contents["inputs"], buckets=contents["buckets"]
        )


class Doc2VecModel(Word2VecModel):
    """It holds no document's vector: `transform` infers each from its text.

    DM's `vectors` are its context words'. DBOW has none, so a word's is that of a document of this one word.
    """

    rows = Model.rows

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        from corpusmill.embeddings.doc2vec import Inference, Trainer

        earlier, dim = settings.start_from, settings.dim
        vocabulary = learn_vocabulary(settings, corpus, monitor, None if earlier is None else earlier.vocabulary)
        trainer = Trainer(settings, vocabulary, corpus, monitor)
        if earlier is not None:
            earlier._hand_over(trainer, earlier.vectors[: len(trainer.inputs)])
        losses = trainer.train()
        vectors, outputs = trainer.inputs[:, :dim], trainer.outputs[:, :dim]
        if settings.architecture == "dbow":
            vectors = Inference(settings, vocabulary.counts, vectors, outputs).of_words()
        # The counts stay those of the last training, since inference must draw its noise and build its tree from them.
        return cls(settings, vocabulary, vectors, losses, outputs)

    @cached_property
    def _inference(self) -> "Inference":
        from corpusmill.embeddings.doc2vec import Inference

        return Inference(self.settings, self.vocabulary.counts, self.vectors, self.outputs)

    def _document_vectors(self, words: "Ragged") -> np.ndarray:
        return self._inference.of_documents(words)


class PoolModel(WordVectors):
    """Another model's vectors, with a pooling of its own and the counts that this needs."""

    rows = Model.rows
    is_trained = True

    def __init__(self, settings: Any, vocabulary: Lexicon) -> None:
        super().__init__(settings.vectors.plain_settings(), vocabulary, settings.vectors.vectors)
        self.settings, self.pooling = settings, settings.pooling

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        if (source := settings.vectors) is None:
            raise SettingsError("pool needs vectors: a model of word vectors.")
        if settings.pooling == "mean" or source.vocabulary.document_frequencies.any():
            return cls(settings, source.vocabulary)
        return cls(
            settings, learn_vocabulary(Vocabulary(tokenizer=source.tokenizer, vocabulary=source), corpus, monitor)
        )

    def contents(self) -> Contents:
        return self.vocabulary.contents()

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings, Lexicon.restore(contents))


def _with_earlier_counts(vocabulary: Lexicon, earlier: WordVectors | None) -> Lexicon:
    """A model that was trained on counts all the text that it has seen."""
    if earlier is None:
        return vocabulary
    old, padding = earlier.vocabulary, (0, len(vocabulary) - len(earlier))
    totals = {
        name: (max if name == "longest_document" else sum)([value, old.corpus.get(name, 0)])
        for name, value in vocabulary.corpus.items()
    }
    frequencies = vocabulary.document_frequencies + np.pad(old.document_frequencies, padding)
    return Lexicon(vocabulary.strings, vocabulary.counts + np.pad(old.counts, padding), frequencies, totals)

"""Training Doc2Vec in Word2Vec's rounds, and inferring documents' vectors from the result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from corpusmill.base.corpus import Corpus
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged
from corpusmill.base.simd import aligned_matrix
from corpusmill.base.threads import in_threads
from corpusmill.embeddings import paragraphs, word2vec
from corpusmill.embeddings.objectives import NO_ROWS, build_objective
from corpusmill.embeddings.pooling import weighted_means
from corpusmill.embeddings.replicas import Change
from corpusmill.embeddings.rounds import randomize
from corpusmill.embeddings.sampling import keep_odds, seed_for
from corpusmill.embeddings.settings import Doc2Vec
from corpusmill.text.lexicon import Lexicon


class Trainer(word2vec.Trainer):
    def __init__(self, settings: Doc2Vec, vocabulary: Lexicon, corpus: Corpus, monitor: Monitor) -> None:
        input_rows = len(vocabulary) if settings.architecture == "dm" else 0
        step = partial(paragraphs.train_block, settings.dim)
        super().__init__(settings, vocabulary, NO_ROWS, input_rows, corpus, monitor, step)
        # With outputs of zero, no document's vector would ever leave its start.
        randomize(self.outputs[:, : settings.dim], 1 / settings.dim, settings.seed + 1)
        # The driver has no document's vector, so the workers report their second moment, which the merge needs.
        width = self.outputs.shape[1]
        self._matrices.append(aligned_matrix(width + 1 if self._run.workers > 1 else 0, width))

    def _replicate(self, *round_: Any) -> np.ndarray:
        self._matrices[2][:] = 0
        return super()._replicate(*round_)

    def _hidden_moment(self, changes: Sequence[Change], uses: float) -> np.ndarray:
        moments = changes[2].total
        return moments[:-1] / max(moments[-1, 0], 1)


class Inference:
    """A trained model, laid out for the kernel. Any number of threads may use it."""

    def __init__(self, settings: Doc2Vec, counts: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        objective, _ = build_objective(settings, counts, NO_ROWS)
        matrices = _padded(inputs if settings.architecture == "dm" else inputs[:0]), _padded(outputs)
        self._infer = partial(paragraphs.infer, settings.dim, *matrices, objective, seed=seed_for(settings.seed))
        self._passes, self._words = settings.passes, len(counts)
        self._inputs, self._odds = matrices[0], keep_odds(counts, settings.sample)

    def of_documents(self, documents: Ragged) -> np.ndarray:
        vectors = self._infer(documents, self._passes)
        if len(self._inputs):
            # DM's own vector holds only what the context words leave unexplained, so their mean is added.
            vectors += weighted_means(documents, self._inputs, self._odds)[:, : vectors.shape[1]]
        return vectors

    def of_words(self) -> np.ndarray:
        """Each word as a document, less what they all share: the push away from the noise words."""

        def infer(words: np.ndarray) -> np.ndarray:
            return self._infer(Ragged(words, np.arange(len(words) + 1)), 1)

        vectors = np.concatenate(in_threads(infer, np.array_split(np.arange(self._words, dtype=np.int32), 8)))
        vectors -= vectors.mean(axis=0)
        return vectors


def _padded(matrix: np.ndarray) -> np.ndarray:
    padded = aligned_matrix(*matrix.shape)
    padded[:, : matrix.shape[1]] = matrix
    return padded

"""Documents as the mean of their words' vectors."""

import numpy as np

from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged, frozen


def weighted_means(documents: Ragged, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each occurrence of word w weighs `weights[w]`. A document with no word gets zeros."""
    means = np.zeros((documents.rows, vectors.shape[1]), np.float32)
    _average(*documents, frozen(vectors), weights, means)
    return means


@kernel
def _average(ids: np.ndarray, offsets: np.ndarray, vectors: np.ndarray, weights: np.ndarray, means: np.ndarray) -> None:
    for document in range(len(means)):
        words, mean, total = ids[offsets[document] : offsets[document + 1]], means[document], 0.0
        for word in words:
            total += weights[np.uint32(word)]
        for word in words:
            vector, share = vectors[np.uint32(word)], np.float32(weights[np.uint32(word)] / total)
            for d in range(np.uint64(len(mean))):
                mean[d] += share * vector[d]

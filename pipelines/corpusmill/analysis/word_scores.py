"""Word vectors against judgements, as gensim scores them. Several models are scored on the words that they share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from corpusmill.analysis.judgements import Judgements
from corpusmill.analysis.scores import Score
from corpusmill.base.errors import ModelError
from corpusmill.base.matrices import unit
from corpusmill.base.ranking import products

# A transformer must embed every word that an analogy could be answered with.
_MOST_CONTEXTUAL_WORDS = 30_000


def has_word_vectors(model: Any) -> bool:
    return hasattr(model, "vectors") or hasattr(model, "words_alone")


def _rows(model: Any, words: list[str], limit: int) -> np.ndarray:
    """Each folded word's row among the first `limit`, or -1. Of words that differ in case, the commonest counts."""
    tokens = model.vocabulary.tokens[:limit]
    folded = {token.casefold(): row for row, token in reversed(list(enumerate(tokens)))}
    rows = np.array([folded.get(word, -1) for word in words], np.int64)
    # A model of stems knows a word by its stem.
    missing = np.flatnonzero(rows < 0)
    rows[missing] = model.rows_of([words[at] for at in missing])
    return np.where(rows < limit, rows, -1)


def score_words(models: Mapping[str, Any], tasks: Mapping[str, Judgements], max_words: int) -> Iterator[Score]:
    if lacking := [name for name, model in models.items() if not has_word_vectors(model)]:
        raise ModelError(f"{lacking[0]} has no word vectors to score on similarity or analogies.")
    static = {name: model for name, model in models.items() if hasattr(model, "vectors")}
    asked = {task: [[word.casefold() for word in row] for row in judged.words] for task, judged in tasks.items()}
    words = [word for rows in asked.values() for row in rows for word in row]
    if any(judged.scores is None for judged in tasks.values()):
        rivals = max_words if len(static) == len(models) else min(max_words, _MOST_CONTEXTUAL_WORDS)
        words += [token.casefold() for model in static.values() for token in model.vocabulary.tokens[:rivals]]
    words = list(dict.fromkeys(words))
    rows = {name: _rows(model, words, max_words) for name, model in static.items()}
    shared = np.flatnonzero(np.all([np.ones(len(words), bool), *(each >= 0 for each in rows.values())], axis=0))
    numbers = {words[at]: number for number, at in enumerate(shared)}
    for name, model in models.items():
        if name in static:
            used, places = np.unique(rows[name][shared], return_inverse=True)
            vectors = unit(model.vectors[used])
        else:
            vectors, places = unit(model.words_alone(list(numbers))), np.arange(len(numbers))
        for task, judged in tasks.items():
            ids = np.array([[numbers.get(word, -1) for word in row] for row in asked[task]])
            is_covered = (ids >= 0).all(axis=1)
            questions = places[ids[is_covered]]
            if judged.scores is None:
                measure, score = "accuracy", _analogies(vectors, questions)
            else:
                measure, score = "spearman", _spearman(vectors, questions, np.array(judged.scores)[is_covered])
            yield Score(name, task, measure, score, len(questions), len(ids))


def _spearman(vectors: np.ndarray, pairs: np.ndarray, judged: np.ndarray) -> float | None:
    from scipy.stats import spearmanr

    cosines = np.einsum("ij,ij->i", vectors[pairs[:, 0]], vectors[pairs[:, 1]])
    return float(spearmanr(cosines, judged).statistic) if min(len(set(cosines)), len(set(judged))) > 1 else None


def _analogies(vectors: np.ndarray, questions: np.ndarray) -> float | None:
    """3CosAdd. The three given words are no answer."""
    (a, b, c, d), right = questions.T, 0
    for rows, cosines in products(vectors[b] - vectors[a] + vectors[c], vectors):
        np.put_along_axis(cosines, questions[rows, :3], -np.inf, axis=1)
        right += int(np.count_nonzero(cosines.argmax(axis=1) == d[rows]))
    return right / len(questions) if len(questions) else None

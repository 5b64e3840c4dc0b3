"""Scoring models, on words and on documents."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from corpusmill.analysis.judgements import Judgements, read_analogies, read_similarities
from corpusmill.analysis.scores import Score, require_minimum
from corpusmill.analysis.settings import Evaluation
from corpusmill.analysis.word_scores import has_word_vectors, score_words
from corpusmill.base.documents import Texts
from corpusmill.base.errors import SettingsError
from corpusmill.base.settings import Method, load_if_path


def evaluate(
    models: Any, texts: Texts | None = None, labels: Sequence[Any] | None = None, **options: Any
) -> list[Score]:
    """Score a model, or a list or a dict of them, with the options of `Evaluation`.

    A model may be its folder, or for `texts` and `labels` a method yet to be fitted. Below `min_score`, this raises.
    """
    if (texts is None) != (labels is None):
        raise SettingsError("Give texts and labels together.")
    options.setdefault("label", None if labels is None else "label")
    settings = Evaluation(**options)
    if settings.label is not None and labels is None:
        raise SettingsError("label names a column in a job. Here, give texts and labels.")
    scores = measure(named(models), read_judgements(settings), settings, texts, labels)
    require_minimum(scores, settings)
    return scores


def named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return {name: load_if_path(model) for name, model in models.items()}
    found: dict[str, Any] = {}
    for model in models if isinstance(models, list | tuple) else [models]:
        is_path = isinstance(model, str | os.PathLike)
        name = os.fspath(model) if is_path else (model if isinstance(model, Method) else model.settings).kind
        found[f"{name} {len(found) + 1}" if name in found else name] = load_if_path(model)
    return found


def read_judgements(settings: Evaluation) -> dict[str, Judgements]:
    judged = [*map(read_similarities, settings.similarity), *map(read_analogies, settings.analogies)]
    return dict(zip(settings.tasks, judged, strict=False))


def measure(
    models: Mapping[str, Any],
    judgements: Mapping[str, Judgements],
    settings: Evaluation,
    texts: Texts | None = None,
    labels: Any = None,
    total: int | None = None,
) -> list[Score]:
    """With documents to classify, the judgements are only for the models that have word vectors."""
    scores: list[Score] = []
    if judgements:
        worded = {name: model for name, model in models.items() if texts is None or has_word_vectors(model)}
        scores += score_words(worded or models, judgements, settings.max_words)
    if texts is not None:
        from corpusmill.analysis.classification import score_documents

        scores += score_documents(models, texts, labels, settings, total)
    return scores

"""How well a linear classifier does on an encoding, measured on documents that neither it nor the encoder has seen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix, issparse

from corpusmill.analysis.scores import Score
from corpusmill.analysis.settings import Evaluation
from corpusmill.base.documents import Documents, Texts, is_text
from corpusmill.base.errors import InputError, ModelError
from corpusmill.base.matrices import unit
from corpusmill.base.settings import Fitted, Method
from corpusmill.base.strings import padded_bytes, stable_hashes
from corpusmill.counts.settings import BagOfWords
from corpusmill.text.settings import Tokenizer


def score_documents(
    encoders: Mapping[str, Any], texts: Texts, labels: Sequence[Any], settings: Evaluation, total: int | None = None
) -> Iterator[Score]:
    """`total` is the number of labelled documents, where these are a sample of them."""
    documents = Documents(texts)
    if len(documents) != len(labels):
        raise InputError(f"There are {len(documents)} texts and {len(labels)} labels.")
    if not len(documents):
        raise InputError("No document has a label.")
    batches = [batch for chunk in documents.chunks for batch in documents.read(chunk)]
    kind = pa.large_string() if is_text(batches[0].type) else batches[0].type
    column = pa.concat_arrays([batch.cast(kind) for batch in batches])
    classes = _classes(labels)
    labelled = np.flatnonzero(pc.not_equal(classes, "").fill_null(False).to_numpy(zero_copy_only=False))
    train, test = _split(column, labelled, settings)
    answers = classes.to_numpy(zero_copy_only=False)
    if len(set(answers[train])) < 2 or not len(test):
        raise InputError(f"{len(labelled)} labelled documents are too few, or have only one label between them.")
    training, held_out = column.take(train), column.take(test)
    for name, encoder in encoders.items():
        model = _fitted(encoder, training, settings.refit)
        if isinstance(model, Tokenizer):
            model = BagOfWords(tokenizer=model).fit(training)
        seen, unseen = (_features(name, model, part) for part in (training, held_out))
        score = accuracy(seen, answers[train], unseen, answers[test])
        yield Score(name, "accuracy", "accuracy", score, len(test), total or len(labelled))


def _classes(labels: Any) -> pa.Array:
    """As strings, with null for NaN."""
    try:
        given = pa.array(labels, from_pandas=True)
        return pc.if_else(given.is_null(nan_is_null=True), None, pc.utf8_trim_whitespace(given.cast(pa.string())))
    except pa.ArrowException as error:
        raise InputError(f"Labels must be all strings or all numbers, one a document: {error}") from None


def _split(documents: pa.Array, labelled: np.ndarray, settings: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """By a hash of the text, so that the order of the documents does not matter and copies land on one side."""
    texts = documents if is_text(documents.type) else pc.binary_join(documents, pa.scalar(" ", pa.large_string()))
    hashes = stable_hashes(padded_bytes(texts), settings.seed)
    order = labelled[np.argsort(hashes[labelled], kind="stable")][: settings.max_documents]
    is_test = hashes[order] < hashes[order[round(settings.test_share * len(order)) :][:1]].min(initial=2**64 - 1)
    return order[~is_test], order[is_test]


def _fitted(encoder: Any, training: pa.Array, refit: bool) -> Any:
    """A model whose words were counted in some corpus may have seen the held-out documents, as may its tokenizer."""
    if isinstance(encoder, Method):
        return encoder.fit(training)
    if not refit or not encoder.is_trained:
        return encoder
    inner = {name: _fitted(value, training, refit) for name, value in encoder.settings if isinstance(value, Fitted)}
    in_process = {"workers": 1} if "workers" in type(encoder.settings).model_fields else {}
    return encoder.settings.replace(**inner, **in_process).fit(training)


def _features(name: str, model: Any, texts: pa.Array) -> Any:
    """One row a document. Encodings that are sequences count as the bag of their ids."""
    if hasattr(model, "transform_with_offsets"):
        rows, offsets = model.transform_with_offsets(texts)
        return _bags(rows.indices, rows.indptr[offsets], model.width)
    if hasattr(model, "length"):
        ids = model.transform(texts)
        return _bags(ids.ravel(), np.arange(len(ids) + 1) * model.length, len(model.vocabulary) + 2)[:, 1:]
    if not model.has_document_vectors:
        raise ModelError(f"{name} is a {model.settings.kind} model, which gives a document no row to classify.")
    return model.transform(texts)


def _bags(ids: np.ndarray, offsets: np.ndarray, width: int) -> csr_matrix:
    bags = csr_matrix((np.ones(len(ids), np.float32), ids, offsets), (len(offsets) - 1, width))
    bags.sum_duplicates()
    return bags


def accuracy(train: Any, train_labels: np.ndarray, test: Any, test_labels: np.ndarray) -> float:
    """Of ridge regression on rows of length 1, dense ones standardised: one solve, with nothing to converge or tune."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    steps = [RidgeClassifier(solver="sparse_cg")] if issparse(train) else [StandardScaler(), RidgeClassifier(10.0)]
    return float(make_pipeline(*steps).fit(unit(train), train_labels).score(unit(test), test_labels))

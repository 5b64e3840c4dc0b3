"""The documents that best match a query, by cosine or, for a BM25 model, by BM25."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse

from corpusmill.analysis.outputs import JobOutput
from corpusmill.base.documents import Texts
from corpusmill.base.errors import InputError, ModelError
from corpusmill.base.matrices import unit
from corpusmill.base.ranking import best_columns

_BATCH_ROWS = 16_384


class Hit(NamedTuple):
    """`terms` are those that matched, the weightiest first. Dense vectors have none."""

    id: Any
    score: float
    terms: list[str]


class _Scoring:
    """The arithmetic of a model's rows, which are either sparse or dense."""

    def __init__(self, model: Any) -> None:
        if not model.has_document_vectors:
            raise ModelError(f"A {model.settings.kind} model gives documents no vectors to search. Try tfidf.")
        self._model, self._is_bm25 = model, getattr(model.settings, "tf", None) == "bm25"
        self._is_scaled = self._is_bm25 or getattr(model.settings, "norm", None) == "l2"

    def documents(self, rows: Any) -> Any:
        return rows if self._is_scaled else unit(rows)

    def query(self, text: Any) -> Any:
        return self.documents(getattr(self._model, "transform_queries", self._model.transform)([text]))

    def query_like(self, row: Any) -> Any:
        return row.sign() if self._is_bm25 else row

    def hits(self, rows: Any, query: Any, scores: np.ndarray, ids: Any, top: int) -> list[Hit]:
        """Ties go to the earlier row. A document that shares nothing with the query is no hit."""
        matched = np.flatnonzero(scores != 0)
        best = matched[best_columns(scores[matched], top)]
        return [Hit(_id(ids, row), float(scores[row]), self._terms(rows, row, query)) for row in best.tolist()]

    def _terms(self, rows: Any, row: int, query: Any) -> list[str]:
        if not issparse(rows):
            return []
        stored = slice(*rows.indptr[row : row + 2])
        shared, here, there = np.intersect1d(rows.indices[stored], query.indices, True, return_indices=True)
        return self._model.terms(shared[np.argsort(-rows.data[stored][here] * query.data[there], kind="stable")])


def _id(ids: Any, row: int) -> Any:
    return ids[row].as_py() if isinstance(ids[row], pa.Scalar) else ids[row]


class Index:
    """Texts in memory, ready to search. A hit's id is the text's position, unless `ids` are given."""

    def __init__(self, model: Any, texts: Texts, ids: Sequence[Any] | None = None) -> None:
        self._scoring = _Scoring(model)
        self._rows = self._scoring.documents(model.transform(texts))
        self._columns = self._rows.tocsc() if issparse(self._rows) else None
        count = self._rows.shape[0]
        self._ids: Any = range(count) if ids is None else ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)
        if len(self._ids) != count:
            raise InputError(f"There are {count} texts and {len(self._ids)} ids.")

    def search(self, query: Any, top: int = 10) -> list[Hit]:
        return self._hits(self._scoring.query(query), top)

    def similar(self, document: Any, top: int = 10) -> list[Hit]:
        """The other documents that are most like the one with this id."""
        if document not in self._ids:
            raise InputError(f"No document has the id {document!r}.")
        row = self._ids.index(document)
        return self._hits(self._scoring.query_like(self._rows[row : row + 1]), top, row)

    def _hits(self, query: Any, top: int, skipped: int | None = None) -> list[Hit]:
        scores = self._rows @ query[0] if self._columns is None else self._columns[:, query.indices] @ query.data
        if skipped is not None:
            scores[skipped] = 0
        return self._scoring.hits(self._rows, query, scores, self._ids, top)


def _batches(output: JobOutput) -> Iterator[tuple[Any, pa.ChunkedArray]]:
    if not output.manifest["documents_written"]:
        raise InputError(f"{output.name} holds a model, but no documents. Write some with corpusmill encode.")
    for table in output.tables(_BATCH_ROWS, ["id", *output.model.columns.names]):
        yield output.as_data(table).matrix, table["id"]


def _rows_of(ids: pa.ChunkedArray, wanted: Sequence[str]) -> np.ndarray:
    return np.flatnonzero(pc.is_in(ids.cast(pa.string()), pa.array(wanted, pa.string())).to_numpy())


def search_output(output: JobOutput, text: str, like: str | None, top: int, model: Any = None) -> list[Hit]:
    """Scan a job's data a batch at a time, for a text or for the document whose id is `like`."""
    for each in (output.model, model or output.model):
        if each.identity != output.manifest["model"]:
            raise ModelError(
                f"{output.name} was encoded by another model, so the query's columns would mean other terms."
            )
    scoring = _Scoring(output.model)
    if like is None:
        query = scoring.query(text)
    else:
        matching = (rows[row : row + 1] for rows, ids in _batches(output) for row in _rows_of(ids, [like]))
        if (found := next(matching, None)) is None:
            raise InputError(f"No document in {output.name} has the id {like!r}.")
        query = scoring.query_like(scoring.documents(found))
    dense, best = (query.toarray() if issparse(query) else query)[0], list[Hit]()
    for rows, ids in _batches(output):
        rows = scoring.documents(rows)
        scores = rows @ dense
        if like is not None:
            scores[_rows_of(ids, [like])] = 0
        best = heapq.nlargest(top, best + scoring.hits(rows, query, scores, ids, top), key=lambda hit: hit.score)
    return best


def top_terms_of_output(output: JobOutput, wanted: Sequence[str], top: int) -> Iterator[tuple[Any, Any]]:
    """Pairs of an id and that document's heaviest terms, for the wanted ids or else for all."""
    if not hasattr(output.model, "top_terms_of_rows"):
        raise ModelError(f"{output.name} is the output of {output.model.settings.kind}. Use one of tfidf or bow.")
    missing = set(wanted)
    for rows, ids in _batches(output):
        chosen = _rows_of(ids, wanted) if wanted else np.arange(len(ids))
        names = ids.take(chosen).to_pylist()
        missing -= set(map(str, names))
        yield from zip(names, output.model.top_terms_of_rows(rows[chosen], top), strict=True)
    if missing:
        raise InputError(f"No document in {output.name} has the id {min(missing)!r}.")

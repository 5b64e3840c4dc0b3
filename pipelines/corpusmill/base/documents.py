"""Users' documents, in whatever container, as Arrow batches."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import InputError, InvalidTextError
from corpusmill.base.ragged import cuts, list_offsets
from corpusmill.base.strings import string_offsets
from corpusmill.base.threads import cores

# A list, Arrow array, NumPy array or Series whose items are strings, or lists of strings or integers.
Texts = Iterable[Any]

MOST_DOCUMENT_BYTES = 256 << 20
_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 16_384


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def sizes(batch: pa.Array) -> np.ndarray:
    """Offsets that measure each document: in bytes, or in tokens."""
    return string_offsets(batch) if is_text(batch.type) else list_offsets(batch)


def count_empty(batch: pa.Array) -> int:
    return int(np.count_nonzero(np.diff(sizes(batch)) == 0))


def require_size(size: int, name: str = "A document") -> None:
    if size > MOST_DOCUMENT_BYTES:
        raise InputError(f"{name} has {size:,} bytes, and a document may have {MOST_DOCUMENT_BYTES:,}. Split it.")


def as_documents(column: pa.Array, is_valid: bool = False) -> pa.Array:
    """A column as valid strings, or lists of them. Item ids become their digits; null and NaN become empty."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        tokens = column.flatten()
        if tokens.null_count:
            raise InputError("A document's list of tokens holds a null. Remove it from the list.")
        if not (is_text(tokens.type) or pa.types.is_integer(tokens.type) or len(tokens) == 0):
            raise InputError(f"Documents that are lists must hold strings or integers, not {tokens.type}.")
        return pa.LargeListArray.from_arrays(list_offsets(column), as_documents(tokens.cast(pa.large_string())))
    if pa.types.is_string_view(kind):
        return as_documents(column.cast(pa.large_string()))
    if not is_text(kind):
        if column.is_null(nan_is_null=True).false_count:
            raise InputError(f"Documents must be strings, or lists of strings or integers, not {kind}.")
        return pa.repeat("", len(column))
    if column.nbytes > MOST_DOCUMENT_BYTES:
        require_size(np.diff(sizes(column)).max())
    try:
        column.validate(full=not is_valid)
    except pa.ArrowInvalid:
        raise InvalidTextError("A text is not valid UTF-8.") from None
    return column.fill_null("") if column.null_count else column


def batches(column: pa.Array, most_rows: int = _BATCH_ROWS, is_valid: bool = False) -> Iterator[pa.Array]:
    """Checked documents in batches of a few megabytes."""
    if len(column):
        documents = as_documents(column, is_valid)
        limit = _BATCH_BYTES if is_text(documents.type) else _BATCH_BYTES // 8
        for start, stop in cuts(sizes(documents), limit):
            yield from (documents[at : min(at + most_rows, stop)] for at in range(start, stop, most_rows))


class Documents:
    """Documents in this process, cut into chunks that threads turn into Arrow as they need them."""

    def __init__(self, texts: Texts, is_shared: bool = True) -> None:
        if isinstance(texts, str | bytes):
            raise InputError("Pass a list of texts, not one string: [text].")
        if hasattr(texts, "sparkSession"):
            raise InputError("For a Spark DataFrame, use corpusmill.spark.fit or corpusmill.spark.transform.")
        if hasattr(texts, "columns") or isinstance(texts, dict):
            raise InputError("Pass the column that holds the texts, not the whole table.")
        self._items: Any = texts if isinstance(texts, list | pa.Array | pa.ChunkedArray) else list(texts)
        self._step = min(_BATCH_ROWS, max(16, len(self._items) // (8 * cores()))) if is_shared else _BATCH_ROWS
        self.chunks = range(0, len(self._items), self._step)

    def __len__(self) -> int:
        return len(self._items)

    def read(self, chunk: int, most_rows: int = _BATCH_ROWS) -> Iterator[pa.Array]:
        items = self._items[chunk : chunk + self._step]
        if is_from_python := isinstance(items, list):
            items = _from_python(items, chunk)
        for column in items.chunks if isinstance(items, pa.ChunkedArray) else [items]:
            yield from batches(column, most_rows, is_valid=is_from_python)


def _from_python(items: list[Any], first: int) -> pa.Array:
    """Any strings in the result are valid UTF-8: Arrow checks bytes that it takes as strings."""
    try:
        return pa.array(items, pa.large_string() if isinstance(items[0], str) else None, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise InputError(f"Cannot read a document among numbers {first} to {first + len(items) - 1}: {error}") from None

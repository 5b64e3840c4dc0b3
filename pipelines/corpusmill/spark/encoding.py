"""A fitted model over a DataFrame of documents."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from corpusmill.base.corpus import Shared
from corpusmill.base.documents import batches, count_empty
from corpusmill.base.errors import InputError
from corpusmill.base.model import Model
from corpusmill.spark.columns import column, match
from corpusmill.spark.session import require_classic
from corpusmill.spark.storage import Place
from corpusmill.spark.writing import Tables, as_frame, write_parquet


def refuse_clashes(kind: str, added: pa.Schema, kept: list[str]) -> None:
    for name in added.names:
        if clash := match(name, kept):
            raise InputError(
                f"The input has a column {clash!r}, and so does the output of {kind}. "
                "Rename it, or list the columns to pass through with --columns."
            )


def applied(
    model: Model, documents: DataFrame, text: str, keep_text: bool = False, text_name: str | None = None
) -> Any:
    """What gives the model's output for these documents, as a `frame` or by `write`."""
    require_classic(documents.sparkSession)
    if not model.removes_documents:
        return Encoding(model, documents, text, keep_text)
    from corpusmill.spark.cleaning import Cleaning

    if text_name is not None:
        refuse_clashes(model.settings.kind, model.columns, [name for name in documents.columns if name != text])
    return Cleaning(model.settings, documents, text, text_name or text)


class Encoding:
    def __init__(self, model: Model, documents: DataFrame, text: str, keep_text: bool = False) -> None:
        kept = [field for field in documents.schema if keep_text or field.name != text]
        added = from_arrow_schema(model.document_columns())
        refuse_clashes(model.settings.kind, model.document_columns(), [field.name for field in kept])
        context = documents.sparkSession.sparkContext
        # mapInArrow cannot take a name with a dot.
        inputs = [column(name).alias(f"c{at}") for at, name in enumerate([*(field.name for field in kept), text])]
        schema = StructType([*kept, *added])
        task = partial(_encode, context.broadcast(model), schema.names)
        self._tables = Tables(documents.select(*inputs), task, schema)

    def frame(self) -> DataFrame:
        return as_frame(self._tables)

    def write(self, folder: Place) -> Counter[str]:
        """Write Parquet. Returns the number of documents, of empty ones, and whatever the encoder counted."""
        return write_parquet(self._tables, folder)


def _encode(
    model: Shared, names: list[str], arriving: Iterator[pa.RecordBatch], tally: Counter[str]
) -> Iterator[pa.RecordBatch]:
    gpus = TaskContext.get().resources().get("gpu")  # type: ignore[union-attr]
    model.value.gpus = gpus.addresses if gpus else []
    with model.value.borrowed_encoder() as encoder:
        for batch in arriving:
            *kept, texts = batch.columns
            start = 0
            for documents in batches(texts, model.value.batch_rows):
                tally.update(documents=len(documents), empty_documents=count_empty(documents))
                passed = [each.slice(start, len(documents)) for each in kept]
                encoded = encoder(documents, tally)
                if model.value.has_rows_per_token:
                    owners = encoded[0].value_parent_indices()
                    passed, encoded = [each.take(owners) for each in passed], [each.flatten() for each in encoded]
                yield pa.record_batch([*passed, *encoded], names)
                start += len(documents)

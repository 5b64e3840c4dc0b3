"""Fitting and encoding on Spark DataFrames. This is the only package that calls Spark, and it imports it late."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from corpusmill.base.model import Model
    from corpusmill.base.monitor import Monitor
    from corpusmill.base.settings import Method


def fit(method: Method, documents: DataFrame, *, text_column: str = "text", monitor: Monitor | None = None) -> Any:
    """Fit on a column of texts, or of lists of tokens or item ids. The model is the one that `method.fit` gives."""
    from corpusmill.base.monitor import Monitor
    from corpusmill.spark.columns import column, find_text
    from corpusmill.spark.corpus import SparkCorpus
    from corpusmill.spark.failures import plain_errors

    texts = documents.select(column(find_text(documents, text_column)).alias("text"))
    with plain_errors():
        return method.learn(SparkCorpus(texts), monitor or Monitor())


def transform(model: Model, documents: DataFrame, *, text_column: str = "text", keep_text: bool = False) -> DataFrame:
    """The other columns of `documents`, followed by the model's: the same as in a job's `data/`."""
    from corpusmill.spark.columns import find_text
    from corpusmill.spark.encoding import applied

    return applied(model, documents, find_text(documents, text_column), keep_text).frame()


def read_vectors(output: str, name: str = "features") -> DataFrame:
    """A job's `data/`, with its rows as a column of Spark ML vectors."""
    from corpusmill.spark.ml import with_vectors
    from corpusmill.spark.session import session
    from corpusmill.spark.storage import literally, locate, open_model

    return with_vectors(session().read.parquet(literally((locate(output) / "data").uri)), open_model(output), name)

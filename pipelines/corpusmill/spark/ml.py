"""Spark ML: our rows as its vectors, and any method as a stage of its Pipeline."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import ml
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructField, StructType

from corpusmill import spark
from corpusmill.base.errors import InputError
from corpusmill.base.model import Model
from corpusmill.base.model_folders import load
from corpusmill.base.settings import Method
from corpusmill.spark.columns import column, find_text
from corpusmill.spark.encoding import Encoding, refuse_clashes
from corpusmill.spark.session import require_classic
from corpusmill.spark.storage import locate


def with_vectors(encoded: DataFrame, model: Any, name: str = "features") -> DataFrame:
    """Replace the columns that `model` wrote with one of Spark ML vectors."""
    ours = _vector_columns(model)
    if not ours:
        raise InputError(f"The output of {model.settings.kind} holds no vectors.")
    kept = [field for field in encoded.schema if field.name not in ours]
    refuse_clashes("with_vectors", pa.schema([(name, pa.null())]), [field.name for field in kept])
    inputs = [column(each).alias(f"c{at}") for at, each in enumerate([*(field.name for field in kept), *ours])]
    width = model.width if len(ours) == 2 else None
    size = width or getattr(model, "length", None) or model.dim
    schema = StructType([*kept, StructField(name, VectorUDT(), metadata={"ml_attr": {"num_attrs": size}})])
    return encoded.select(*inputs).mapInArrow(partial(_as_vectors, width, schema.names), schema)


def _vector_columns(model: Any) -> list[str]:
    names = model.columns.names
    if "indices" in names:
        return ["indices", "values"]
    return ["vector"] if "vector" in names else ["ids"] if hasattr(model, "length") else []


def _as_vectors(width: int | None, names: list[str], arriving: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    fields = list(to_arrow_type(VectorUDT.sqlType()))
    for batch in arriving:
        rows, is_dense = len(batch), width is None
        indices = pa.nulls(rows, fields[2].type) if is_dense else batch.columns[-2]
        parts = [pa.array(np.full(rows, is_dense, np.int8)), pa.repeat(pa.scalar(width, pa.int32()), rows), indices]
        cast = [part.cast(field.type) for part, field in zip([*parts, batch.columns[-1]], fields, strict=True)]
        yield pa.record_batch(
            [*batch.columns[: len(names) - 1], pa.StructArray.from_arrays(cast, fields=fields)], names
        )


class _Stage(HasInputCol, HasOutputCol, MLWritable, MLReadable[Any]):
    """Holds a method or a model, which is saved as a folder beside Spark's metadata."""

    def __init__(self, held: Any, inputCol: str = "text", outputCol: str = "features") -> None:
        super().__init__()
        self._held = held
        self._set(inputCol=inputCol, outputCol=outputCol)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)


class Encoder(_Stage, ml.Estimator["EncoderModel"]):
    """`Encoder(cm.Tfidf(), inputCol="text", outputCol="features")`. Tokenizers give lists; the others give vectors."""

    def _fit(self, dataset: DataFrame) -> "EncoderModel":
        model = spark.fit(self._held, dataset, text_column=self.getInputCol())
        return EncoderModel(model, self.getInputCol(), self.getOutputCol())


class EncoderModel(_Stage, ml.Model):
    @property
    def model(self) -> Model:
        return self._held

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_classic(dataset.sparkSession)
        # Under plain names, so that an earlier stage's `tokens` or `ids` meets none of ours.
        names, plain = dataset.columns, [f"c{at}" for at in range(len(dataset.columns))]
        text = plain[names.index(find_text(dataset, self.getInputCol()))]
        encoded = Encoding(self.model, dataset.toDF(*plain), text, keep_text=True).frame()
        encoded = with_vectors(encoded, self.model) if _vector_columns(self.model) else encoded
        return encoded.toDF(*names, *encoded.columns[len(names) : -1], self.getOutputCol())


class _Writer(MLWriter):
    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self._stage, path, self.sc)
        held = self._stage._held
        with (locate(path, on_default_system=True) / "corpusmill").filled() as local:
            if isinstance(held, Model):
                return held.save(local)
            local.mkdir()
            (local / "method.json").write_text(json.dumps(held.describe()))
            for name, value in held:
                if isinstance(value, Model):
                    value.save(local / name)


class _Reader(MLReader[Any]):
    def __init__(self, stage_type: type[_Stage]) -> None:
        super().__init__()
        self._stage_type = stage_type

    def load(self, path: str) -> _Stage:
        with (locate(path, on_default_system=True) / "corpusmill").fetched() as local:
            if (local / "method.json").exists():
                options = json.loads((local / "method.json").read_text())
                options |= {folder.name: load(folder) for folder in local.iterdir() if folder.is_dir()}
                held = Method.kinds[options.pop("kind")](**options)
            else:
                held = load(local)
        stage, metadata = self._stage_type(held), DefaultParamsReader.loadMetadata(path, self.sc)
        stage._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(stage, metadata)
        return stage

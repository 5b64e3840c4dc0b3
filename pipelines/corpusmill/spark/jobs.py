"""What a job does on Spark: read, fit, and write into its attempt's folder."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from corpusmill.base.corpus import TableMapper
from corpusmill.base.model import Model
from corpusmill.base.monitor import Monitor
from corpusmill.base.settings import Method
from corpusmill.spark.corpus import SparkCorpus
from corpusmill.spark.encoding import applied, refuse_clashes
from corpusmill.spark.reading import TEXT, Reader
from corpusmill.spark.session import session
from corpusmill.spark.sources import Reading, Source
from corpusmill.spark.storage import Place
from corpusmill.spark.writing import Tables, part_name, write_file, write_parquet


class Job:
    def __init__(self, work: Any, source: Source, reading: Reading, folder: Place) -> None:
        self._source, self._folder = source, folder
        # GloVe on an earlier stage's matrix reads no corpus.
        self.reader = None if getattr(work, "cooccurrence", None) else Reader(source, reading, folder / "copies")
        if self.reader and isinstance(work, Method) and work.model_type().rows is Model.rows:
            refuse_clashes(work.kind, work.model_type().columns, self.reader.known_columns())
        session()

    def set_aside(self) -> int:
        return self.reader.set_aside(self._folder / "rejected") if self.reader else 0

    def fit(self, method: Method, monitor: Monitor) -> Model:
        corpus = SparkCorpus(self.reader.texts() if self.reader else session().range(0), self._source.size)
        model_type: Any = method.model_type()
        if not hasattr(model_type, "learn_spread"):
            return method.learn(corpus, monitor)
        with model_type.learn_spread(method, corpus, monitor) as (pairs, schema, finish):
            tables = Tables(pairs.frame, partial(_spread_rows, pairs.task), from_arrow_schema(schema))
            return finish(write_parquet(tables, self._folder / "data"))

    def write(self, model: Model, is_fitted_here: bool) -> Counter[str]:
        """Write `model/` and `data/`. Returns the tally of the documents, where `data/` holds documents."""
        with (self._folder / "model").filled() as local:
            model.save(local)
        if (self._folder / "data").exists():
            return Counter()
        if not is_fitted_here or (rows := model.rows()) is None:
            assert self.reader is not None
            return applied(model, self.reader.documents(), TEXT, text_name="text").write(self._folder / "data")
        for number, table in enumerate(rows):
            with (self._folder / "data" / part_name(number)).filled() as local:
                write_file([table], local)
        return Counter()


def _spread_rows(
    task: TableMapper, arriving: Iterator[pa.RecordBatch], tally: Counter[str]
) -> Iterator[pa.RecordBatch]:
    for _, (rows, counted) in task(arriving):
        tally.update(counted)
        yield rows

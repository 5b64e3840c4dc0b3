"""Writing what tasks compute as a folder of Parquet files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import AccumulatorParam, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from corpusmill.base.partials import gathered
from corpusmill.spark.session import is_local
from corpusmill.spark.storage import Place

_ROW_GROUP_BYTES = 16 << 20


class _ByPartition(AccumulatorParam[dict[int, Counter[str]]]):
    """A task that runs twice replaces its own tally."""

    def zero(self, value: Any) -> Any:
        return {}

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1.update(value2)
        return value1


class Tables(NamedTuple):
    """The rows that `task` makes of each partition of `frame`. It also gets a tally to count in."""

    frame: DataFrame
    task: Callable[[Iterator[pa.RecordBatch], Counter[str]], Iterator[pa.RecordBatch]]
    schema: StructType


def as_frame(tables: Tables) -> DataFrame:
    return tables.frame.mapInArrow(partial(_tallied, tables.task, None), tables.schema)


def _tallied(task: Any, tallies: Any, arriving: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    tally: Counter[str] = Counter()
    yield from task(arriving, tally)
    if tallies is not None:
        tallies.add({TaskContext.get().partitionId(): tally})  # type: ignore[union-attr]


def write_parquet(tables: Tables, folder: Place) -> Counter[str]:
    """Returns the sum of the tasks' tallies."""
    tallies = tables.frame.sparkSession.sparkContext.accumulator({}, _ByPartition())
    _write(tables.frame, partial(_tallied, tables.task, tallies), tables.schema, folder)
    return sum(tallies.value.values(), Counter[str]())


def _write(frame: DataFrame, task: Any, schema: StructType, folder: Place) -> None:
    """On one machine the tasks write the files themselves, several times faster than rows go back through the JVM."""
    if folder.local is None or not is_local(frame.sparkSession):
        frame.mapInArrow(task, schema).write.parquet(folder.uri)
        return
    folder.local.mkdir(parents=True)
    metadata = {"org.apache.spark.sql.parquet.row.metadata": schema.json()}
    frame.mapInArrow(partial(_write_partition, task, metadata, folder.local), "nothing int").collect()
    if not folder.children():
        empty = to_arrow_schema(schema).with_metadata(metadata).empty_table()
        write_file([empty], folder.local / part_name(0))


def part_name(number: int) -> str:
    return f"part-{number:05d}.parquet"


def write_file(groups: Iterable[pa.Table], path: Path) -> None:
    """Write tables as the row groups of one file, or no file if there are none."""
    groups = iter(groups)
    if (first := next(groups, None)) is None:
        return
    # Dictionaries and statistics cost much time on lists of numbers, and save little.
    plain = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    repetitive = [name for name in plain if name not in ("id", "text", "column", "value")] + ["tokens.list.element"]
    options = {"use_dictionary": repetitive, "write_statistics": plain, "store_schema": False}
    options["compression"] = dict.fromkeys([*plain, "tokens.list.element", "ids.list.element"], "snappy")
    with pq.ParquetWriter(path, first.schema, write_batch_size=16_384, **options) as writer:
        writer.add_key_value_metadata(first.schema.metadata or {})
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _write_partition(
    task: Callable[..., Iterator[pa.RecordBatch]],
    metadata: dict[str, str],
    folder: Path,
    arriving: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    runs = gathered(task(arriving), lambda batch: batch.nbytes, _ROW_GROUP_BYTES)
    groups = (pa.Table.from_batches(batches).replace_schema_metadata(metadata) for batches in runs)
    # In local mode no two tries of a task run at once, so a retry simply writes the file again.
    write_file(groups, folder / part_name(TaskContext.get().partitionId()))  # type: ignore[union-attr]
    yield from ()

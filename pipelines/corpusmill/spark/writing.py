"""Writing what tasks compute as a folder of Parquet files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from corpusmill.spark.session import is_local
from corpusmill.spark.storage import Place

_ROW_GROUP_BYTES = 16 << 20


class Tables(NamedTuple):
    """The rows that `task` makes of each partition of `frame`."""

    frame: DataFrame
    task: Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
    schema: StructType


def as_frame(tables: Tables) -> DataFrame:
    return tables.frame.mapInArrow(tables.task, tables.schema)  # type: ignore[arg-type]


def write_parquet(tables: Tables, folder: Place) -> None:
    """On one machine the tasks write the files themselves, several times faster than rows go back through the JVM."""
    if folder.local is None or not is_local(tables.frame.sparkSession):
        as_frame(tables).write.parquet(folder.uri)
        return
    folder.local.mkdir(parents=True)
    metadata = {"org.apache.spark.sql.parquet.row.metadata": tables.schema.json()}
    task = partial(_write_partition, tables.task, metadata, folder.local)
    tables.frame.mapInArrow(task, "nothing int").collect()
    if not folder.children():
        empty = to_arrow_schema(tables.schema).with_metadata(metadata).empty_table()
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
    options["compression"] = {name: "snappy" for name in [*plain, "tokens.list.element", "ids.list.element"]}
    with pq.ParquetWriter(path, first.schema, write_batch_size=16_384, **options) as writer:
        writer.add_key_value_metadata(first.schema.metadata or {})
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _write_partition(
    task: Callable[..., Iterator[pa.RecordBatch]], metadata: dict[str, str], folder: Path, arriving: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    def groups() -> Iterator[pa.Table]:
        waiting, size = [], 0
        for batch in task(arriving):
            waiting.append(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(waiting).replace_schema_metadata(metadata)
                waiting, size = [], 0
        if waiting:
            yield pa.Table.from_batches(waiting).replace_schema_metadata(metadata)

    # In local mode no two tries of a task run at once, so a retry simply writes the file again.
    write_file(groups(), folder / part_name(TaskContext.get().partitionId()))  # type: ignore[union-attr]
    yield from ()

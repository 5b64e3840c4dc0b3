"""The map, shuffle and reduce of `corpusmill.base.corpus`, on Spark.

Pairs travel as rows of (key, route, pickled value). A value is a few large arrays, so Spark moves plain bytes.
"""

import contextlib
import functools
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from corpusmill.base.corpus import (
    Combiner,
    Groups,
    LocalGroups,
    Mapper,
    Pair,
    Reducer,
    Shared,
    TableMapper,
    require_machine_memory,
)
from corpusmill.base.documents import batches
from corpusmill.base.errors import SettingsError
from corpusmill.spark.parcels import pack, unpack
from corpusmill.spark.session import is_local, require_classic
from corpusmill.spark.storage import literally

Batches = Iterator[pa.RecordBatch]

_ROWS = "key int, route int, value binary"
# Up to this much input, and this many partitions, the driver sums partial results faster than a shuffle would.
_DRIVER_BYTES = 64 << 20
_DRIVER_PARTITIONS = 16
# A shard's result passes through the JVM whole, in several copies, and can be ten times its share of the input.
_SHARD_BYTES = 32 << 20


def slots(frame: DataFrame) -> int:
    context = frame.sparkSession.sparkContext
    return max(1, context.defaultParallelism // int(context.getConf().get("spark.task.cpus") or 1))


def collected(frame: Any) -> list[pa.RecordBatch]:
    """The batches as they come; toArrow would cast and copy them."""
    return frame._collect_as_arrow()


def as_data_frame(spark: Any, table: pa.Table) -> DataFrame:
    """Spark 3.5 takes no Arrow table."""
    return spark.createDataFrame(
        table if hasattr(DataFrame, "toArrow") else table.to_pandas(), from_arrow_schema(table.schema)
    )


class SparkCorpus:
    """A DataFrame whose one column holds the documents. `size` is the bytes of its files, where that is known."""

    is_in_process = False

    def __init__(self, texts: DataFrame, size: int | None = None) -> None:
        require_classic(texts.sparkSession)
        self._texts, self._context = texts, texts.sparkSession.sparkContext
        self.is_one_machine = is_local(texts.sparkSession)
        self.task_threads = int(self._setting("spark.task.cpus") or 1)
        self.slots = slots(texts)
        self._is_small = size is not None and size <= _DRIVER_BYTES and self.slots <= _DRIVER_PARTITIONS
        self.shards = 1 if self._is_small else min(4096, max(2, self.slots, (size or 0) // _SHARD_BYTES))

    def _setting(self, name: str) -> str | None:
        return self._context.getConf().get(name)

    def map(self, mapper: Mapper) -> "SparkPairs":
        return SparkPairs(self._texts, partial(_map, mapper))

    def map_table(self, table: pa.Table | str, mapper: TableMapper) -> "SparkPairs":
        spark = self._texts.sparkSession
        if isinstance(table, pa.Table):
            return SparkPairs(as_data_frame(spark, table), mapper)
        return SparkPairs(spark.read.parquet(literally(table)), mapper)

    @contextlib.contextmanager
    def share(self, value: Any) -> Iterator[Shared]:
        shared = self._context.broadcast(value)
        try:
            yield shared
        finally:
            shared.destroy()

    def require_memory(self, *, driver: int, task: int, result: int) -> None:
        require_machine_memory(driver + task * self.slots * self.is_one_machine)
        jvm: Any = self._context._jvm

        def size(name: str, default: str, unit: str = "m") -> int:
            text = self._setting(name) or default
            return jvm.org.apache.spark.util.Utils.byteStringAsBytes(text + unit if text.isdigit() else text)

        # The JVM holds the broadcast model and the round's result, each serialized twice on its way.
        limits = {
            "spark.driver.maxResultSize": (result, size("spark.driver.maxResultSize", "1g", "b")),
            "spark.driver.memory": (3 * result, jvm.java.lang.Runtime.getRuntime().maxMemory()),
        }
        if not self.is_one_machine:
            tasks = max(1, int(self._setting("spark.executor.cores") or 1) // self.task_threads)
            python = size("spark.executor.pyspark.memory", "0")
            overhead = size("spark.executor.memoryOverhead", "0") or size("spark.executor.memory", "1g") // 10
            if python:
                limits["spark.executor.pyspark.memory"] = (task * tasks, python)
            elif str(self._context.master).startswith(("yarn", "k8s")):
                limits["spark.executor.memoryOverhead"] = (task * tasks, max(overhead, 384 << 20))
        short = [f"{name}={(needed >> 30) + 1}g" for name, (needed, there) in limits.items() if 0 < there < needed]
        if short:
            raise SettingsError(
                f"This model does not fit Spark's memory. Start Spark with --conf {' --conf '.join(short)}."
            )


class SparkPairs:
    """What `task` yields for each partition of `frame`. It keeps alive the `groups` that `frame` reads."""

    def __init__(self, frame: DataFrame, task: TableMapper, groups: "_SparkGroups | None" = None) -> None:
        self.frame, self.task, self._groups = frame, task, groups

    def rows(self, keys: int = 1) -> DataFrame:
        """The files of its large values last as long as the result does."""
        spark: Any = self.frame.sparkSession
        folder = tempfile.mkdtemp(dir=spark.sparkContext._temp_dir) if is_local(spark) else None
        rows = self.frame.mapInArrow(partial(_as_rows, self.task, keys, folder), _ROWS)
        if folder is not None:
            weakref.finalize(rows, shutil.rmtree, folder, ignore_errors=True)
        return rows

    def collect(self) -> list[Pair]:
        rows = self.rows()
        return list(_as_pairs(collected(rows)))

    def stream(self) -> Iterator[Pair]:
        rows = self.rows()
        for row in rows.toLocalIterator(prefetchPartitions=True):
            yield row.key, unpack(row.value)

    def shuffle(self, keys: int) -> Groups:
        return LocalGroups(self.collect()) if keys == 1 else _SparkGroups(self, keys)


class _SparkGroups:
    """Partition k holds the values of key k."""

    def __init__(self, pairs: SparkPairs, keys: int) -> None:
        self._pairs, self._rows, self.keys = pairs, pairs.rows(keys), keys
        self._frame = self._rows.repartition(keys, "route")

    def reduce(self, reducer: Reducer, only: range | None = None, combiner: Combiner | None = None) -> SparkPairs:
        if combiner is None:
            return _Reduced(self, reducer, only)
        return SparkPairs(self.partitions(only).coalesce(slots(self._frame)), partial(_reduce, reducer, combiner), self)

    def partitions(self, only: range | None) -> DataFrame:
        if only is None:
            return self._frame
        spark: Any = self._frame.sparkSession
        # A Dataset has one RDD, so each call reads the same shuffle files. A Scala Set is its own membership test.
        wanted = spark._jvm.PythonUtils.toSeq(list(only)).toSet()
        pruned = spark._jvm.org.apache.spark.rdd.PartitionPruningRDD.create(self._frame._jdf.rdd(), wanted)
        return DataFrame(spark._jsparkSession.createDataFrame(pruned, self._frame._jdf.schema()), spark)


class _Reduced(SparkPairs):
    def __init__(self, groups: _SparkGroups, reducer: Reducer, only: range | None) -> None:
        super().__init__(groups.partitions(only), partial(_reduce, reducer, iter), groups)
        self._reduce, self._only = partial(groups.reduce, reducer), only or range(groups.keys)

    def stream(self) -> Iterator[Pair]:
        """A few keys to a job, which keeps the cores busy where one partition at a time would not."""
        step = min(4 * self.frame.sparkSession.sparkContext.defaultParallelism, 16)
        for start in range(0, len(self._only), step):
            yield from self._reduce(self._only[start : start + step]).collect()


def _map(mapper: Mapper, arriving: Batches) -> Iterator[Pair]:
    return mapper(documents for batch in arriving for documents in batches(batch.column(0)))


def _reduce(reducer: Reducer, combiner: Combiner, arriving: Batches) -> Iterator[Pair]:
    groups = itertools.groupby(_as_pairs(arriving), lambda pair: pair[0])
    return combiner(pair for key, pairs in groups for pair in reducer(key, (value for _, value in pairs)))


def _as_pairs(arriving: Iterable[pa.RecordBatch]) -> Iterator[Pair]:
    for batch in arriving:
        for key, value in zip(batch["key"].to_pylist(), batch["value"], strict=True):
            yield key, unpack(value.as_buffer())


def _as_rows(task: TableMapper, keys: int, folder: str | None, arriving: Iterable[pa.RecordBatch]) -> Batches:
    routes = _routes(keys)
    for key, value in task(iter(arriving)):
        data = pack(value, folder)
        offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
        numbers = [pa.array(np.array([number], np.int32)) for number in (key, routes[key % keys])]
        values = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
        yield pa.record_batch([*numbers, values], ["key", "route", "value"])


@functools.cache
def _routes(keys: int) -> np.ndarray:
    """For each k, a number that Spark sends to partition k. Left to its hash, two workers could share a task."""
    numbers = np.arange(64 * keys, dtype=np.uint32)
    # Spark SQL's hash of an int: MurmurHash3 with seed 42.
    state = numbers * np.uint32(0xCC9E2D51)
    state = (state << 15 | state >> 17) * np.uint32(0x1B873593) ^ np.uint32(42)
    state = (state << 13 | state >> 19) * np.uint32(5) + np.uint32(0xE6546B64) ^ np.uint32(4)
    state = (state ^ state >> 16) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> 13) * np.uint32(0xC2B2AE35)
    return np.unique((state ^ state >> 16).view(np.int32) % keys, return_index=True)[1]

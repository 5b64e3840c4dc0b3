"""A corpus as DataFrames: its files or its table, with ids, and with no bad record passed over in silence."""

import os
from collections import defaultdict
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType

from corpusmill.base.errors import InputError
from corpusmill.base.threads import in_threads
from corpusmill.spark.columns import column, find, match
from corpusmill.spark.corpus import as_data_frame
from corpusmill.spark.failures import MARK
from corpusmill.spark.layouts import Layout, copy_plainly, look
from corpusmill.spark.scans import FILE, ID, PLACE_COLUMNS, PROBLEM, RECORD, TEXT, Scan, mended
from corpusmill.spark.session import session
from corpusmill.spark.sources import Reading, Source
from corpusmill.spark.storage import Place

# A file that cannot be split is spread over the cores from this size on.
_SPREAD_BYTES = 16 << 20


class Reader:
    """Making one checks the files, before Spark starts. `scratch` takes plain copies of those that need one."""

    def __init__(self, source: Source, reading: Reading, scratch: Place) -> None:
        self._source, self._reading = source, reading
        # Known once `documents` has been called.
        self.has_own_ids = False
        files = [file for file in source.files if file.size or reading.format == "files"]
        layouts = in_threads(lambda file: look(file, reading, source.is_output), files)
        groups: dict[Layout, dict[str, str]] = defaultdict(dict)
        for number, (file, layout) in enumerate(zip(files, layouts, strict=True)):
            if layout is not None:
                place = file.place
                if layout.needs_copy:
                    place = scratch / os.path.join(os.path.dirname(source.relative(file)), f"copy-{number}")
                    copy_plainly(file.place, layout, place)
                groups[layout][place.uri] = source.relative(file)
        root: Any = source.root
        is_partitioned = _is_partitioned(source)
        self._groups = [
            Scan(layout, names, scratch if layout.needs_copy else root, is_partitioned)
            for layout, names in groups.items()
        ]
        if source.files and not groups:
            raise InputError(f"{source.name} holds no documents.")
        examples = {group.layout.format: next(iter(group.files.values())) for group in self._groups}
        if "lines" in examples and len(examples) > 1:
            raise InputError(
                f"{source.name} mixes plain text with other formats: {', '.join(examples.values())}. "
                "Give a glob that selects the corpus."
            )

    def known_columns(self) -> list[str]:
        """The columns that pass through, as far as the files' first bytes tell."""
        if self._reading.columns is not None:
            return list(self._reading.columns)
        own = [self._reading.id_column, *(group.layout.text for group in self._groups)]
        return [name for group in self._groups for name in group.layout.names if name not in own]

    def texts(self) -> DataFrame:
        """The one column to fit on."""
        frames = [self._usable(frame).select(TEXT) for frame in self._frames(is_whole=self._reading.where is not None)]
        texts = _union(frames)
        if self._reading.fit_fraction < 1:
            # By content, so that the sample does not depend on how files are split.
            texts = texts.where(F.pmod(F.xxhash64(TEXT), F.lit(2**32)) < self._reading.fit_fraction * 2**32)
        return self._spread(texts)

    def documents(self) -> DataFrame:
        """`id`, the columns that pass through, and TEXT."""
        frames = self._frames(is_whole=True, with_ids=True)
        documents = _union([self._usable(frame).drop(FILE, PROBLEM, RECORD) for frame in frames])
        others = [name for name in documents.columns if name not in (TEXT, ID)]
        if self._reading.columns is not None:
            others = [find(name, others, self._source.name, "--columns") for name in self._reading.columns]
        if clash := match("id", others):
            raise InputError(f"The column {clash!r} clashes with the output's id. Leave it out with --columns.")
        return self._spread(documents.select(F.col(ID).alias("id"), *map(column, others), TEXT))

    def set_aside(self, folder: Place) -> int:
        """Check what no record shows. With on_bad_record=skip, write the bad records to `folder`, and count them."""
        for group in self._groups:
            group.refuse_open_quotes()
        if self._reading.on_bad_record == "fail":
            return 0
        records = self._problems()
        total, bad = records.select(F.count("*"), F.count("problem")).first()  # type: ignore[misc]
        if bad > self._reading.max_bad_share * total:
            raise InputError(
                f"{bad} of {total} records are bad, more than max_bad_share={self._reading.max_bad_share}. "
                f"{self.first_problem()}"
            )
        if bad:
            records.where(F.col("problem").isNotNull()).write.parquet(folder.uri)
        return bad

    def first_problem(self) -> str | None:
        """Search for a bad record, checking Parquet's strings too."""
        first = self._problems().where(F.col("problem").isNotNull()).first()
        if first is None:
            return None
        return f"A record in {first.file} {first.problem}: {first.record[:200].decode(errors='replace')}"

    def _problems(self) -> DataFrame:
        names = [
            F.col(FILE).alias("file"),
            F.col(PROBLEM).alias("problem"),
            F.col(RECORD).cast("binary").alias("record"),
        ]
        # The text is asked for too, or Spark would not parse it.
        is_read = F.coalesce(F.length(F.col(TEXT).cast("string")), F.lit(0)) >= 0
        return _union([frame.where(is_read).select(*names) for frame in self._frames(is_whole=True, is_thorough=True)])

    def _usable(self, frame: DataFrame) -> DataFrame:
        is_bad = F.col(PROBLEM).isNotNull()
        if self._reading.on_bad_record == "skip":
            return frame.where(~is_bad)
        record = F.regexp_replace(F.substring(mended(F.col(RECORD)), 1, 200), r"\s+", " ")
        message = F.concat(F.lit(f"{MARK}A record in "), FILE, F.lit(" "), PROBLEM, F.lit(": "), record, F.lit(MARK))
        return frame.withColumn(TEXT, F.when(is_bad, F.raise_error(message)).otherwise(F.col(TEXT)))

    def _spread(self, frame: DataFrame) -> DataFrame:
        cores, size = session().sparkContext.defaultParallelism, self._source.size or 0
        is_splittable = all(group.layout.format == "parquet" for group in self._groups)
        if is_splittable or size < _SPREAD_BYTES or _partitions(frame) >= cores:
            return frame
        return frame.repartition(max(cores, size >> 27))

    def _frames(self, is_whole: bool, with_ids: bool = False, is_thorough: bool = False) -> list[DataFrame]:
        """A frame for each group of files, with the user's columns and ours."""
        is_thorough |= self._reading.on_bad_record == "skip"
        frames = []
        for group in self._groups or [None]:  # type: ignore[list-item]
            frame = self._table() if group is None else group.frame(is_whole, is_thorough)
            if with_ids:
                frame = self._with_ids(frame, group)
            if self._reading.where is not None:
                frame = frame.where(F.col(PROBLEM).isNotNull() | F.expr(self._reading.where))
            frames.append(frame.drop(*self._text_names(frame, group), *PLACE_COLUMNS))
        return frames

    def _text_names(self, frame: DataFrame, group: Scan | None) -> list[Column]:
        return [column(group.layout.text if group else self._find_text(frame))]

    def _find_text(self, frame: DataFrame) -> str:
        return find(self._reading.text_column, frame.columns, self._source.name, "--text-column")

    def _table(self) -> DataFrame:
        table, nothing = session().table(self._source.name), F.lit(None).cast("string")
        ours = {
            TEXT: column(self._find_text(table)),
            FILE: F.lit(self._source.name),
            PROBLEM: nothing,
            RECORD: nothing,
        }
        return table.withColumns(ours)

    def _with_ids(self, frame: DataFrame, group: Scan | None) -> DataFrame:
        """A made id is the file and the record's number in it, from 1, however Spark splits the file."""
        if self._reading.id_column:
            name: str | None = find(self._reading.id_column, frame.columns, self._source.name, "--id-column")
        else:
            name = match("id", frame.columns)
        if name is not None:
            self.has_own_ids = True
            return frame.withColumnRenamed(name, ID)
        if group is None:
            raise InputError(f"The table {self._source.name} has no column id. Name one with --id-column.")
        if group.layout.format == "files":
            return frame.withColumn(ID, F.col(FILE))
        block, position = (F.col(name) for name in PLACE_COLUMNS)
        if group.layout.format != "parquet" and (len(group.files) > 1 or _partitions(frame) > 1):
            # Positions count from the start of a task. One more pass finds where each block of each file starts.
            blocks = frame.groupBy(FILE, block).agg(F.min(position), F.count("*"), F.count(TEXT)).collect()
            shifts, before = [], defaultdict[str, int](int)
            for file, start, first, rows, _ in sorted(blocks):
                shifts.append((file, start, before[file] - first))
                before[file] += rows
            table = pa.table(list(zip(*shifts or [("", 0, 0)], strict=True)), [FILE, PLACE_COLUMNS[0], ID])
            frame = frame.join(F.broadcast(as_data_frame(session(), table)), table.column_names[:2], how="left")
            position += F.col(ID)
        return frame.withColumn(ID, F.concat(FILE, F.lit(":"), (position + 1).cast("string")))


def _is_partitioned(source: Source) -> bool:
    folders = {tuple(source.relative(file).split("/")[:-1]) for file in source.files}
    keys = {tuple(part.partition("=")[0] if "=" in part else None for part in folder) for folder in folders}
    return len(keys) == 1 and None not in (only := keys.pop()) and bool(only)


def _partitions(frame: DataFrame) -> int:
    return frame._jdf.queryExecution().toRdd().getNumPartitions()


def _union(frames: list[DataFrame]) -> DataFrame:
    """Where shards disagree on whether a column holds strings or numbers, it holds strings."""
    strings = {field.name.casefold() for frame in frames for field in frame.schema if field.dataType == StringType()}

    def agreed(frame: DataFrame) -> DataFrame:
        odd = [f.name for f in frame.schema if f.name.casefold() in strings and f.dataType != StringType()]
        if TEXT in odd and isinstance(frame.schema[TEXT].dataType, ArrayType):
            raise InputError("Some files hold texts and others lists of tokens. Give a glob that selects one kind.")
        casts = {name: column(name).cast("string") for name in odd}
        return frame.withColumns(casts | ({TEXT: F.when(casts[TEXT] != "NaN", casts[TEXT])} if TEXT in odd else {}))

    if len(frames) == 1:
        return frames[0]
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), map(agreed, frames))

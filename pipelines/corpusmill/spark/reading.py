"""A corpus as DataFrames, read by Spark's own readers with none of their silent defaults."""

import re
from collections import defaultdict
from functools import cached_property, reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from corpusmill.base.errors import InputError
from corpusmill.base.threads import in_threads
from corpusmill.spark.columns import column, find, match
from corpusmill.spark.corpus import as_data_frame
from corpusmill.spark.failures import MARK
from corpusmill.spark.layouts import Layout, copy_plainly, look
from corpusmill.spark.session import session
from corpusmill.spark.sources import Reading, Source
from corpusmill.spark.storage import Place, literally

# Our own columns, named so that they meet none of the user's.
TEXT, _FILE, _PROBLEM, _RECORD, _ID = (f"corpusmill_{name}" for name in ("text", "file", "problem", "record", "id"))
_NOT_UTF8 = "is not UTF-8 (name the file's encoding with --encoding, such as windows-1252)"
# A file that cannot be split is spread over the cores from this size on.
_SPREAD_BYTES = 16 << 20


class _Group(NamedTuple):
    layout: Layout
    # Where Spark reads each file, and the name that ids and messages give it.
    files: dict[str, str]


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
                place = scratch / f"copy-{number}" if layout.needs_copy else file.place
                if layout.needs_copy:
                    copy_plainly(file.place, layout, place)
                groups[layout][place.uri] = source.relative(file)
        self._groups = [_Group(*group) for group in groups.items()]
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
        documents = _union([self._usable(frame).drop(_FILE, _PROBLEM, _RECORD) for frame in frames])
        others = [name for name in documents.columns if name not in (TEXT, _ID)]
        if self._reading.columns is not None:
            others = [find(name, others, self._source.name, "--columns") for name in self._reading.columns]
        if clash := match("id", others):
            raise InputError(f"The column {clash!r} clashes with the output's id. Leave it out with --columns.")
        return self._spread(documents.select(F.col(_ID).alias("id"), *map(column, others), TEXT))

    def set_aside(self, folder: Place) -> int:
        """Check what no record shows. With on_bad_record=skip, write the bad records to `folder`, and count them."""
        for group in self._groups:
            if group.layout.format == "csv" and group.layout.is_quoted and not group.layout.is_checked:
                self._refuse_open_quotes(group)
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

    def _refuse_open_quotes(self, group: _Group) -> None:
        """If a file's last quote opens a field, Spark silently makes the rest of the file that field."""
        line = F.replace(F.col("value"), F.lit('""'), F.lit(""))
        lines = session().read.text(list(map(literally, group.files))).where(line.contains('"'))
        place = F.struct(F.col("_metadata.file_block_start"), F.col("position"))
        lines = lines.select(self._file_name(group).alias("file"), line.alias("line"), "_metadata")
        lines = lines.withColumn("position", F.monotonically_increasing_id())
        delimiter = re.escape(group.layout.delimiter)
        for file, last in lines.groupBy("file").agg(F.max_by("line", place)).collect():
            if re.search(rf'(^|{delimiter}) ?"(?! *({delimiter}|$))[^"]*$', last):
                raise InputError(f"A quote in {file} is never closed: {last:.200}")

    def first_problem(self) -> str | None:
        """Search for a bad record, checking Parquet's strings too."""
        first = self._problems().where(F.col("problem").isNotNull()).first()
        if first is None:
            return None
        return f"A record in {first.file} {first.problem}: {first.record[:200].decode(errors='replace')}"

    def _problems(self) -> DataFrame:
        names = [
            F.col(_FILE).alias("file"),
            F.col(_PROBLEM).alias("problem"),
            F.col(_RECORD).cast("binary").alias("record"),
        ]
        # The text is asked for too, or Spark would not parse it.
        is_read = F.coalesce(F.length(F.col(TEXT).cast("string")), F.lit(0)) >= 0
        return _union([frame.where(is_read).select(*names) for frame in self._frames(is_whole=True, is_thorough=True)])

    def _usable(self, frame: DataFrame) -> DataFrame:
        is_bad = F.col(_PROBLEM).isNotNull()
        if self._reading.on_bad_record == "skip":
            return frame.where(~is_bad)
        record = F.regexp_replace(F.substring(_mended(F.col(_RECORD)), 1, 200), r"\s+", " ")
        message = F.concat(F.lit(f"{MARK}A record in "), _FILE, F.lit(" "), _PROBLEM, F.lit(": "), record, F.lit(MARK))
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
            frame = self._table() if group is None else self._files(group, is_whole, is_thorough)
            if with_ids:
                frame = self._with_ids(frame, group)
            if self._reading.where is not None:
                frame = frame.where(F.col(_PROBLEM).isNotNull() | F.expr(self._reading.where))
            frames.append(frame.drop(*self._text_names(frame, group), *_PLACE_COLUMNS))
        return frames

    def _text_names(self, frame: DataFrame, group: _Group | None) -> list[Column]:
        return [column(group.layout.text if group else self._find_text(frame))]

    def _find_text(self, frame: DataFrame) -> str:
        return find(self._reading.text_column, frame.columns, self._source.name, "--text-column")

    def _table(self) -> DataFrame:
        table, nothing = session().table(self._source.name), F.lit(None).cast("string")
        ours = {
            TEXT: column(self._find_text(table)),
            _FILE: F.lit(self._source.name),
            _PROBLEM: nothing,
            _RECORD: nothing,
        }
        return table.withColumns(ours)

    def _files(self, group: _Group, is_whole: bool, is_thorough: bool) -> DataFrame:
        layout = group.layout
        frame = self._scan(group, is_whole)
        problem, record = F.lit(None).cast("string"), F.col(_RECORD) if _RECORD in frame.columns else F.lit(None)
        names = [name for name in frame.columns if name != _RECORD]
        values = {name: column(name) for name in names}
        if layout.format == "csv":
            values = {name: _as_bytes(value) if name in layout.names else value for name, value in values.items()}
            record = _as_bytes(record)
            problem = F.when(record.isNotNull(), f"does not have the header's {len(layout.names)} fields")
        elif layout.format == "json":
            problem = F.when(record.isNotNull(), F.when(_is_utf8(record), "is broken").otherwise(_NOT_UTF8))
        elif layout.format != "parquet":
            values[layout.text] = values.pop("value")
        text = values[layout.text]
        if layout.format == "json" and not layout.has_lists:
            # Spark spells JSON's bare NaN, which pandas users write for a missing text, as this.
            text = F.when(text != '"NaN"', text)
        if layout.format == "csv":
            record = F.coalesce(
                record, F.concat_ws(layout.delimiter, *(values[name] for name in layout.names if name in values))
            )
            problem = F.coalesce(problem, F.when(~_is_utf8(record), _NOT_UTF8))
        elif layout.format in ("lines", "files") or (is_thorough and layout.format == "parquet"):
            record = text.cast("string")
            problem = F.when(~_is_utf8(record), _NOT_UTF8)
        ours = {TEXT: text, _FILE: self._file_name(group), _PROBLEM: problem, _RECORD: record.cast("string")}
        position = F.col("_metadata.row_index") if layout.format == "parquet" else F.monotonically_increasing_id()
        place = dict(zip(_PLACE_COLUMNS, (F.col("_metadata.file_block_start"), position), strict=True))
        if layout.format == "csv" and len(layout.names) > 1:
            # A spreadsheet saves an empty row as its delimiters.
            frame = frame.where(F.trim(F.translate(record, layout.delimiter + '"\r\n', "")) != "")
        named = {name.strip() if name != layout.text else name: value for name, value in values.items()}
        return frame.select(*(value.alias(name) for name, value in (named | ours | place).items()))

    def _scan(self, group: _Group, is_whole: bool) -> DataFrame:
        layout, paths = group.layout, list(map(literally, group.files))
        reader = session().read
        if self._is_partitioned and not layout.needs_copy:
            reader = reader.option("basePath", self._source.root.uri)  # type: ignore[union-attr]
        strict = {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": _RECORD}
        if layout.format == "parquet":
            is_plain = all(_is_plain(field.type) for field in layout.schema)  # type: ignore[union-attr]
            # A given schema spares Spark a job.
            return (reader.schema(from_arrow_schema(layout.schema)) if is_plain else reader).parquet(*paths)
        if layout.format == "json":
            reader = reader.options(multiLine=layout.is_array, maxStringLen=2**31 - 1, **strict)
            inferred: Any = reader.json(paths).schema if is_whole else []
            text = StructField(layout.text, ArrayType(StringType()) if layout.has_lists else StringType())
            others = [field for field in inferred if field.name not in (layout.text, _RECORD)]
            return reader.schema(StructType([*others, text, StructField(_RECORD, StringType())])).json(paths)
        if layout.format == "csv":
            names = [name if name.strip() else f"_c{at}" for at, name in enumerate(layout.names)]
            options: dict[str, Any] = {"header": True, "multiLine": True, "sep": layout.delimiter, "escape": '"'}
            options |= {
                "quote": '"' * layout.is_quoted,
                "unescapedQuoteHandling": "RAISE_ERROR",
                "columnPruning": False,
            }
            options["ignoreLeadingWhiteSpace"] = layout.is_spaced
            # Read as UTF-8, bad bytes would silently become U+FFFD. This encoding hands over every byte.
            reader = reader.options(encoding="ISO-8859-1", **options, **strict)
            return reader.schema(StructType([StructField(name, StringType()) for name in [*names, _RECORD]])).csv(paths)
        return reader.text(paths, wholetext=layout.format == "files")

    @cached_property
    def _is_partitioned(self) -> bool:
        folders = {tuple(self._source.relative(file).split("/")[:-1]) for file in self._source.files}
        keys = {tuple(part.partition("=")[0] if "=" in part else None for part in folder) for folder in folders}
        return len(keys) == 1 and None not in (only := keys.pop()) and bool(only)

    def _file_name(self, group: _Group) -> Column:
        if len(group.files) == 1:
            return F.lit(next(iter(group.files.values())))
        if group.layout.needs_copy:
            names = {uri.rpartition("/")[2]: name for uri, name in group.files.items()}
            return F.create_map(*(F.lit(each) for pair in names.items() for each in pair))[F.col("_metadata.file_name")]
        path = F.url_decode(F.replace(F.col("_metadata.file_path"), F.lit("+"), F.lit("%2B")))
        root = self._source.root.uri.rstrip("/")  # type: ignore[union-attr]
        return F.substring(F.regexp_replace(path, "^file:/+", "file:/"), len(root) + 2, 2**20)

    def _with_ids(self, frame: DataFrame, group: _Group | None) -> DataFrame:
        """A made id is the file and the record's number in it, from 1, however Spark splits the file."""
        if self._reading.id_column:
            name: str | None = find(self._reading.id_column, frame.columns, self._source.name, "--id-column")
        else:
            name = match("id", frame.columns)
        if name is not None:
            self.has_own_ids = True
            return frame.withColumnRenamed(name, _ID)
        if group is None:
            raise InputError(f"The table {self._source.name} has no column id. Name one with --id-column.")
        if group.layout.format == "files":
            return frame.withColumn(_ID, F.col(_FILE))
        block, position = (F.col(name) for name in _PLACE_COLUMNS)
        if group.layout.format != "parquet" and (len(group.files) > 1 or _partitions(frame) > 1):
            # Positions count from the start of a task. One more pass finds where each block of each file starts.
            blocks = frame.groupBy(_FILE, block).agg(F.min(position), F.count("*"), F.count(TEXT)).collect()
            shifts, before = [], defaultdict[str, int](int)
            for file, start, first, rows, _ in sorted(blocks):
                shifts.append((file, start, before[file] - first))
                before[file] += rows
            table = pa.table(list(zip(*shifts or [("", 0, 0)], strict=True)), [_FILE, _PLACE_COLUMNS[0], _ID])
            frame = frame.join(F.broadcast(as_data_frame(session(), table)), table.column_names[:2], how="left")
            position += F.col(_ID)
        return frame.withColumn(_ID, F.concat(_FILE, F.lit(":"), (position + 1).cast("string")))


_PLACE_COLUMNS = ("corpusmill_block", "corpusmill_position")


def _as_bytes(latin: Column) -> Column:
    return F.encode(latin, "ISO-8859-1").cast("string")


def _mended(text: Column) -> Column:
    """With U+FFFD for bytes that are not UTF-8. Spark 3.5 has no function for it, but does so on the way to Java."""
    return F.make_valid_utf8(text) if hasattr(F, "make_valid_utf8") else F.encode(text, "UTF-8").cast("string")


def _is_utf8(text: Column) -> Column:
    return F.is_valid_utf8(text) if hasattr(F, "is_valid_utf8") else _mended(text) == text


def _is_plain(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _is_plain(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.bool_())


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

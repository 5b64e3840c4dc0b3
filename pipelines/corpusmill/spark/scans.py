"""Files of one layout as a DataFrame, by Spark's own reader, with each record's file and whatever is wrong with it."""

import re
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from corpusmill.base.errors import InputError
from corpusmill.spark.columns import column
from corpusmill.spark.layouts import Layout
from corpusmill.spark.session import session
from corpusmill.spark.storage import Place, literally

# Our own columns, named so that they meet none of the user's.
TEXT, FILE, PROBLEM, RECORD, ID = (f"corpusmill_{name}" for name in ("text", "file", "problem", "record", "id"))
_NOT_UTF8 = "is not UTF-8 (name the file's encoding with --encoding, such as windows-1252)"
PLACE_COLUMNS = ("corpusmill_block", "corpusmill_position")


class Scan(NamedTuple):
    """`files` maps where Spark reads each file, below `root`, to the name that ids and messages give it."""

    layout: Layout
    files: dict[str, str]
    root: Place
    # Folders named key=value give columns.
    is_partitioned: bool

    def frame(self, is_whole: bool, is_thorough: bool) -> DataFrame:
        layout = self.layout
        frame = self._read(is_whole)
        problem, record = F.lit(None).cast("string"), F.col(RECORD) if RECORD in frame.columns else F.lit(None)
        names = [name for name in frame.columns if name != RECORD]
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
        ours = {TEXT: text, FILE: self._file_name(), PROBLEM: problem, RECORD: record.cast("string")}
        position = F.col("_metadata.row_index") if layout.format == "parquet" else F.monotonically_increasing_id()
        place = dict(zip(PLACE_COLUMNS, (F.col("_metadata.file_block_start"), position), strict=True))
        if layout.format == "csv" and len(layout.names) > 1:
            # A spreadsheet saves an empty row as its delimiters.
            frame = frame.where(F.trim(F.translate(record, layout.delimiter + '"\r\n', "")) != "")
        named = {name.strip() if name != layout.text else name: value for name, value in values.items()}
        return frame.select(*(value.alias(name) for name, value in (named | ours | place).items()))

    def _read(self, is_whole: bool) -> DataFrame:
        layout, paths = self.layout, list(map(literally, self.files))
        reader = session().read
        if self.is_partitioned:
            reader = reader.option("basePath", self.root.uri)
        strict = {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": RECORD}
        if layout.format == "parquet":
            is_plain = all(_is_plain(field.type) for field in layout.schema)  # type: ignore[union-attr]
            # A given schema spares Spark a job.
            return (reader.schema(from_arrow_schema(layout.schema)) if is_plain else reader).parquet(*paths)
        if layout.format == "json":
            reader = reader.options(multiLine=layout.is_array, maxStringLen=2**31 - 1, **strict)
            inferred: Any = reader.json(paths).schema if is_whole else []
            text = StructField(layout.text, ArrayType(StringType()) if layout.has_lists else StringType())
            others = [field for field in inferred if field.name not in (layout.text, RECORD)]
            return reader.schema(StructType([*others, text, StructField(RECORD, StringType())])).json(paths)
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
            return reader.schema(StructType([StructField(name, StringType()) for name in [*names, RECORD]])).csv(paths)
        return reader.text(paths, wholetext=layout.format == "files")

    def _file_name(self) -> Column:
        if len(self.files) == 1:
            return F.lit(next(iter(self.files.values())))
        if self.layout.needs_copy:
            names = {uri.rpartition("/")[2]: name for uri, name in self.files.items()}
            return F.create_map(*(F.lit(each) for pair in names.items() for each in pair))[F.col("_metadata.file_name")]
        path = F.url_decode(F.replace(F.col("_metadata.file_path"), F.lit("+"), F.lit("%2B")))
        root = self.root.uri.rstrip("/")
        return F.substring(F.regexp_replace(path, "^file:/+", "file:/"), len(root) + 2, 2**20)

    def refuse_open_quotes(self) -> None:
        """If a file's last quote opens a field, Spark silently makes the rest of the file that field."""
        if self.layout.format != "csv" or not self.layout.is_quoted or self.layout.is_checked:
            return
        line = F.replace(F.col("value"), F.lit('""'), F.lit(""))
        lines = session().read.text(list(map(literally, self.files))).where(line.contains('"'))
        place = F.struct(F.col("_metadata.file_block_start"), F.col("position"))
        lines = lines.select(self._file_name().alias("file"), line.alias("line"), "_metadata")
        lines = lines.withColumn("position", F.monotonically_increasing_id())
        delimiter = re.escape(self.layout.delimiter) + " *" * self.layout.is_spaced
        for file, last in lines.groupBy("file").agg(F.max_by("line", place)).collect():
            if re.search(rf'(^|{delimiter})"(?! *({delimiter}|$))[^"]*$', last):
                raise InputError(f"A quote in {file} is never closed: {last:.200}")


def _as_bytes(latin: Column) -> Column:
    return F.encode(latin, "ISO-8859-1").cast("string")


def mended(text: Column) -> Column:
    """With U+FFFD for bytes that are not UTF-8. Spark 3.5 has no function for it, but does so on the way to Java."""
    return F.make_valid_utf8(text) if hasattr(F, "make_valid_utf8") else F.encode(text, "UTF-8").cast("string")


def _is_utf8(text: Column) -> Column:
    return F.is_valid_utf8(text) if hasattr(F, "is_valid_utf8") else mended(text) == text


def _is_plain(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _is_plain(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.bool_())

"""A look at the start of each file, which finds how Spark must read it and refuses it early if it has no text."""

import contextlib
import csv
import io
import itertools
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.util import VersionUtils

from corpusmill.base.documents import require_size
from corpusmill.base.errors import InputError
from corpusmill.spark.columns import find, match
from corpusmill.spark.sources import CODECS, FORMATS, Reading
from corpusmill.spark.storage import Entry, Place

# Spark writes a few rows to a file of a small DataFrame, so one or two missing texts prove nothing.
_FEWEST_MISSING = 3
_MOST_TITLE_LINES = 20
_CHECKED_CHARACTERS = 1 << 18
_OUTPUT_TEXT_COLUMNS = ("text", "tokens", "ids")


class Layout(NamedTuple):
    """Files with equal layouts are read together. `text` is the text column as these files spell it."""

    format: str
    text: str = "text"
    names: tuple[str, ...] = ()
    schema: pa.Schema | None = None
    has_lists: bool = False
    is_array: bool = False
    delimiter: str = ","
    is_quoted: bool = True
    # A space follows each delimiter.
    is_spaced: bool = False
    has_mixed_ends: bool = False
    # The look has read all of it.
    is_checked: bool = False
    encoding: str = "utf-8"
    title_lines: int = 0
    # Compressed in a way that this Spark cannot read.
    is_packed: bool = False

    @property
    def needs_copy(self) -> bool:
        """Spark's readers take UTF-8 with no title and one kind of line end. Others are read from a plain copy."""
        return self.encoding != "utf-8" or self.title_lines > 0 or self.has_mixed_ends or self.is_packed


def look(file: Entry, reading: Reading, is_output: bool) -> Layout | None:
    """None for a file that holds no record."""
    place = file.place
    try:
        kind = _format(place, reading)
        if kind == "parquet":
            return _parquet(place, reading, is_output)
        with _opened(place) as raw:
            encoding = reading.encoding or json.detect_encoding(raw.read(4))
        # Spark's reader of lines drops a UTF-8 byte-order mark itself.
        is_dropped = encoding == "utf-8-sig" and kind == "lines"
        is_packed = place.name.endswith(".zst") and VersionUtils.majorMinorVersion(pyspark.__version__) < (4, 1)
        layout = Layout(kind, encoding="utf-8" if is_dropped else encoding, is_packed=is_packed)
        if kind == "files":
            require_size(file.size, str(place))
        if kind in ("lines", "files"):
            return layout
        with _lines(place, layout, errors="replace") as lines:
            return (_json if kind == "json" else _csv)(place, lines, reading, layout)
    except (OSError, pa.ArrowException, csv.Error, UnicodeError) as error:
        raise InputError(f"Cannot read {place}: {error}") from None


def copy_plainly(place: Place, layout: Layout, target: Place) -> None:
    try:
        with _lines(place, layout) as lines, io.TextIOWrapper(target.create(), "utf-8", newline="") as copy:
            if layout.has_mixed_ends:
                lines.reconfigure(newline=None)
            for _ in range(layout.title_lines):
                lines.readline()
            shutil.copyfileobj(lines, copy)
    except UnicodeError as error:
        raise InputError(f"{place} is not {layout.encoding}: {error}. Name its encoding with --encoding.") from None


def _format(place: Place, reading: Reading) -> str:
    _, *endings = place.name.lower().split(".")
    ending = next((ending for ending in reversed(endings) if ending not in CODECS), "")
    if endings and endings[-1] in ("xz", "zip", "7z", "tar", "tgz", "lzma"):
        raise InputError(f"{place} is an archive that Spark cannot read. Unpack it, or use gzip, bzip2 or zstd.")
    if reading.format != "auto":
        return FORMATS.get(reading.format, reading.format)
    if ending in FORMATS:
        return FORMATS[ending]
    with _opened(place) as raw:
        start = raw.read(4)
    if start == b"PAR1":
        return "parquet"
    if ending or start.startswith((b"{", b"[")):
        raise InputError(f"The name of {place} does not tell its format. Give --format, or a glob that leaves it out.")
    return "lines"


@contextlib.contextmanager
def _opened(place: Place) -> Iterator[IO[bytes]]:
    with place.open() as raw:
        codec = CODECS.get(place.name.rpartition(".")[2])
        yield pa.CompressedInputStream(raw, codec) if codec else raw


@contextlib.contextmanager
def _lines(place: Place, layout: Layout, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    with _opened(place) as raw:
        yield io.TextIOWrapper(raw, "utf-8-sig" if layout.encoding == "utf-8" else layout.encoding, errors, newline="")


def _columns(place: Place, names: Iterable[str], reading: Reading) -> str:
    names = list(names)
    if reading.id_column:
        find(reading.id_column, names, str(place), "--id-column")
    return find(reading.text_column, names, str(place), "--text-column")


def _refuse_all_missing(place: Place, text: str, rows: int) -> None:
    if rows >= _FEWEST_MISSING:
        raise InputError(
            f"All {rows} values of {text!r} in {place} are missing. Check --text-column, or remove the file."
        )


def _parquet(place: Place, reading: Reading, is_output: bool) -> Layout | None:
    with place.open() as raw:
        metadata = pq.read_metadata(raw)
    if not metadata.num_rows:
        return None
    schema = metadata.schema.to_arrow_schema()
    if is_output and "text_column" not in reading.model_fields_set:
        reading = reading.replace(text_column=next((n for n in _OUTPUT_TEXT_COLUMNS if n in schema.names), "text"))
    text = _columns(place, schema.names, reading)
    groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
    chunks = (c for g in groups for c in map(g.column, range(g.num_columns)) if c.path_in_schema == text)
    is_nested = pa.types.is_nested(schema.field(text).type)
    if not is_nested and all(c.statistics and c.statistics.null_count == c.num_values for c in chunks):
        _refuse_all_missing(place, text, metadata.num_rows)
    return Layout("parquet", text, tuple(schema.names), schema.remove_metadata())


def _json(place: Place, lines: IO[str], reading: Reading, layout: Layout) -> Layout | None:
    first = next((line for line in iter(lambda: lines.readline(_CHECKED_CHARACTERS), "") if line.strip()), None)
    if first is None:
        return None
    is_array = first.lstrip().startswith("[")
    first += "" if is_array or first.endswith(("\n", "\r")) else lines.readline()
    records = _array_records(first, lines) if is_array else _line_records(itertools.chain([first], lines))
    names: dict[str, None] = {}
    rows = 0
    for rows, record in enumerate(records, 1):
        names |= dict.fromkeys(record)
        text = match(reading.text_column, record)
        if text is not None and isinstance(record[text], dict):
            raise InputError(f"{text!r} in {place} holds objects, not texts. Check --text-column.")
        if text is not None and record[text] is not None and record[text] == record[text]:
            return layout._replace(text=text, has_lists=isinstance(record[text], list), is_array=is_array)
        if rows >= 10_000 and match(reading.text_column, names) is None:
            break
    if not rows:
        raise InputError(f"{place} is neither JSON Lines nor an array of objects. It starts: {first.strip():.80}")
    text = _columns(place, names, reading)
    _refuse_all_missing(place, text, rows)
    return layout._replace(text=text, is_array=is_array)


def _line_records(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        # Spark reports a broken line when it meets it.
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def _array_records(start: str, rest: IO[str]) -> Iterator[dict[str, Any]]:
    text, at = start, start.index("[") + 1
    while True:
        try:
            record, at = json.JSONDecoder().raw_decode(text, re.compile(r"[\s,]*").match(text, at).end())  # type: ignore[union-attr]
        except ValueError:
            if not (more := rest.read(max(len(text), _CHECKED_CHARACTERS))):
                return
            text, at = text[at:] + more, 0
            continue
        if isinstance(record, dict):
            yield record


def _has_only_titles_above(head: list[str], line: int, delimiter: str, names: list[str]) -> bool:
    """Under a line that is as full as itself, `text` is a value and not the name of a column."""
    return all(sum(map(bool, row)) < sum(map(bool, names)) for row in csv.reader(head[:line], delimiter=delimiter))


def _csv(place: Place, lines: IO[str], reading: Reading, layout: Layout) -> Layout | None:
    csv.field_size_limit(2**31 - 1)
    head = list(itertools.islice(lines, _MOST_TITLE_LINES))
    if not "".join(head).strip():
        return None
    delimiters = [reading.delimiter] if reading.delimiter else ["\t", *",;|"] if layout.format == "tsv" else [*",;\t|"]
    # The header is the first line that, split at some delimiter, names the text column.
    readings = [(at, d, next(csv.reader([line], delimiter=d), [])) for at, line in enumerate(head) for d in delimiters]
    headers = [each for each in readings if match(reading.text_column, each[2]) and _has_only_titles_above(head, *each)]
    title_lines, delimiter, names = headers[0] if headers else max(readings[: len(delimiters)], key=lambda r: len(r[2]))
    text = _columns(place, names, reading)
    if len({name.strip().casefold() for name in names if name.strip()}) < sum(bool(name.strip()) for name in names):
        raise InputError(f"The header of {place} names a column twice: {delimiter.join(names):.200}")
    layout = layout._replace(format="csv", text=text, names=tuple(names), delimiter=delimiter, title_lines=title_lines)
    is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    layout, latest, ends = layout._replace(is_spaced=is_spaced), head[title_lines], set[str]()

    def body() -> Iterator[str]:
        nonlocal latest
        for line in itertools.chain(head[title_lines + 1 :], lines):
            yield (latest := line)

    rows = csv.reader(body(), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    count, size, has_text, column = 0, 0, False, names.index(text)
    try:
        while size < _CHECKED_CHARACTERS or not has_text:
            ends.add(latest[len(latest.rstrip("\r\n")) :])
            if (row := next(rows, None)) is None:
                break
            count, size = count + any(row), size + sum(map(len, row))
            has_text |= len(row) > column and row[column] != ""
    except csv.Error as error:
        if delimiter == "\t":
            # Tab-separated files are often written with no quoting at all.
            return layout._replace(is_quoted=False)
        line = title_lines + 1 + rows.line_num
        raise InputError(f"{place} has a broken quote by line {line}: {error}. Double each quote in a field.") from None
    if not has_text:
        _refuse_all_missing(place, text, count)
    return layout._replace(has_mixed_ends=len(ends - {""}) > 1, is_checked=row is None)

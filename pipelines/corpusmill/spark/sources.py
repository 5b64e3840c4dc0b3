"""What INPUT names: the options that say how to read it, and its files. Local files are listed without Spark."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

from pydantic import field_validator

from corpusmill.base.errors import InputError
from corpusmill.base.settings import Settings, option
from corpusmill.spark.storage import Entry, Place, locate

_NOT_DATA = re.compile(r"[_.]|~\$|(readme|licen[cs]e|notice|thumbs\.db|desktop\.ini)(\.\w+)?$|.*_\$folder\$$", re.I)
_TABLE = re.compile(r"table:(.+)|(\w+(?:\.\w+){1,2})")
_WILDCARD = re.compile(r"[*?\[{]")

FORMATS = {
    "parquet": "parquet", "pq": "parquet", "jsonl": "json", "ndjson": "json", "json": "json", "csv": "csv",
    "tsv": "tsv", "tab": "tsv", "txt": "lines", "text": "lines",
}  # fmt: skip
CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}


class Reading(Settings):
    """How a corpus is read."""

    kind: ClassVar[str] = "corpus"

    format: Literal["auto", "parquet", "json", "jsonl", "csv", "tsv", "lines", "files"] = option(
        "auto", "By default, by each file's ending. Text is one document a line, or with files one a file."
    )
    text_column: str = option("text", "The column of texts, or of lists of tokens or item ids.")
    id_column: str | None = option(None, "The column of ids. By default id, or else the file and the position in it.")
    columns: tuple[str, ...] | None = option(None, "The other columns to pass through. By default, all.")
    where: str | None = option(None, "Read only the rows that meet this Spark SQL condition.")
    fit_fraction: float = option(1.0, "Fit on a seeded sample of this share of the documents.", gt=0, le=1)
    encoding: str | None = option(None, "The encoding of text files. By default UTF-8, or what a byte-order mark says.")
    delimiter: str | None = option(None, "What parts the fields of a CSV file. By default, found from its header.")
    on_bad_record: Literal["fail", "skip"] = option("fail", "skip writes unreadable records to rejected/ and goes on.")
    max_bad_share: float = option(0.01, "With skip, fail all the same if more than this share is bad.", ge=0, le=1)

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        import codecs

        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"There is no encoding {name!r}. Try utf-8, utf-16 or windows-1252.") from None

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii()):
            raise ValueError(f"delimiter={delimiter!r} must be one ASCII character, or tab.")
        return delimiter


class Source(NamedTuple):
    """A table, or files and the folder that their names are given from. `is_output` if an earlier job wrote them."""

    name: str
    root: Place | None = None
    files: tuple[Entry, ...] = ()
    is_output: bool = False

    @property
    def size(self) -> int | None:
        """Roughly the bytes to read, counting a compressed file of text as three times its size."""
        sizes = (file.size * (3 if file.place.name.rpartition(".")[2] in CODECS else 1) for file in self.files)
        return sum(sizes) if self.files else None

    def relative(self, file: Entry) -> str:
        return file.place.path.removeprefix(self.root.path if self.root else "").lstrip("/")


def find_source(name: str) -> Source:
    """List INPUT, once. Hidden files, markers such as _SUCCESS and a README are no part of a corpus."""
    place = locate(name)
    entry, is_output = place.entry(), False
    if entry is None and (table := _TABLE.fullmatch(name)) and name.rpartition(".")[2].lower() not in FORMATS | CODECS:
        return Source(table[1] or table[2])
    if entry is None:
        root = place
        while _WILDCARD.search(root.path):
            root = root.parent
        matched = [each for each in place.matches() if not _NOT_DATA.match(each.place.name)]
        files = {file.place.path: file for each in matched for file in _walk(each)}.values()
        if not matched:
            raise InputError(f"There is nothing at {place}.")
    elif entry.is_folder:
        if (place / "_attempts").exists() and not (place / "manifest.json").exists():
            raise InputError(f"{place} is the output of a job that has not finished. Run that job again first.")
        is_output = all((place / part).exists() for part in ("manifest.json", "model/model.json", "data"))
        root = place / "data" if is_output else place
        files = {file.place.path: file for file in _walk(entry._replace(place=root))}.values()
    elif place.name.startswith(("_", ".")):
        raise InputError(f"Spark skips files whose names start with _ or a dot. Rename {place}.")
    else:
        root, files = place.parent, {name: entry}.values()
    if not any(file.size for file in files):
        raise InputError(f"{place} has no input files." if not files else f"{place} is empty.")
    return Source(str(place), root, tuple(files), is_output)


def _walk(entry: Entry) -> Iterator[Entry]:
    if not entry.is_folder:
        yield entry
    for child in entry.place.children() if entry.is_folder else []:
        is_partition = child.is_folder and "=" in child.place.name
        if is_partition or not _NOT_DATA.match(child.place.name):
            yield from _walk(child)

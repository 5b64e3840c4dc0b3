"""The small files that users write by hand or in a spreadsheet: word lists, tables of words, pipeline files."""

import csv
import json
import os
from collections.abc import Iterator
from pathlib import Path

from corpusmill.base.errors import InputError

FilePath = str | os.PathLike[str]


def read_text(path: FilePath) -> str:
    """UTF-8, or what a byte-order mark says. Every line ends in a line feed."""
    try:
        return Path(path).read_text(encoding=json.detect_encoding(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not {error.encoding.upper()} at byte {error.start}. Save it as UTF-8.") from None


def read_word_list(path: FilePath) -> tuple[str, ...]:
    """The lines of a file, trimmed, without the blank ones."""
    return tuple(word for line in read_text(path).split("\n") if (word := line.strip()))


def read_rows(path: FilePath) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and fields, without blank lines, empty fields and comments after `#`.

    A line's fields are parted by its tabs, or else its semicolons, bars, commas or spaces.
    """
    for number, line in enumerate(read_text(path).split("\n"), 1):
        delimiter = next((each for each in "\t;|," if each in line.strip()), " ")
        try:
            row = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
        if (fields := [field.strip() for field in row if field.strip()]) and not fields[0].startswith("#"):
            yield number, fields

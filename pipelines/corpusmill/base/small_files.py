"""The small files that users write by hand or in a spreadsheet: word lists, tables of words, pipeline files."""

import csv
import itertools
import json
import os
import statistics
from collections.abc import Callable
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


def read_rows(
    path: FilePath, wanted: str, fits: Callable[[list[str]], bool], has_header: bool = False
) -> list[list[str]]:
    """The fields of each line, which must be as `wanted` says and `fits` checks. Only the first may be a header.

    Blank lines, empty fields, a title of one field, and lines that start with `#` or `:` are left out.
    """
    numbered = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    lines = {number: line for number, line in numbered if line and line[0] not in "#:"}
    marks = [next((mark for mark in "\t;|," if mark in line), " ") for line in reversed(lines.values())]
    delimiter = statistics.mode(marks or " ")

    def fields(number: int) -> list[str]:
        line = " ".join(lines[number].split()) if delimiter == " " else lines[number]
        try:
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
        return [field.strip() for field in row if field.strip()]

    rows = [(number, row) for number in lines if (row := fields(number))]
    rows = list(itertools.dropwhile(lambda row: len(row[1]) == 1, rows))
    if has_header and rows and not fits(rows[0][1]):
        del rows[0]
    for number, row in rows:
        if not fits(row):
            raise InputError(f"{path}, line {number} should be {wanted}, or start with #: {lines[number]:.80}")
    if not rows:
        raise InputError(f"{path} has no line of {wanted}.")
    return [row for _, row in rows]

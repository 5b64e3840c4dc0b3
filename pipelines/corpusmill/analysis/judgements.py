"""Files of people's judgements about words: similarities and analogies."""

from typing import NamedTuple

from corpusmill.base.errors import InputError
from corpusmill.base.small_files import FilePath, read_rows


class Judgements(NamedTuple):
    """Pairs of words with their `scores`, or with no scores, analogies of four words."""

    words: list[list[str]]
    scores: list[float] | None = None


def _score(fields: list[str]) -> float | None:
    """The first number after the words, since some lists put a part of speech between."""
    for field in fields[2:]:
        try:
            number = float(field.replace(",", "."))
        except ValueError:
            continue
        return number if abs(number) < float("inf") else None
    return None


def read_similarities(path: FilePath) -> Judgements:
    rows = read_rows(path, "two words and then a score", lambda row: _score(row) is not None, has_header=True)
    if all(row[0].isdecimal() and not row[1].isdecimal() for row in rows):
        raise InputError(f"{path} starts each line with a number. Remove that column, so that the words come first.")
    return Judgements([row[:2] for row in rows], [_score(row) or 0 for row in rows])


def read_analogies(path: FilePath) -> Judgements:
    return Judgements(read_rows(path, "four words", lambda row: len(row) == 4))

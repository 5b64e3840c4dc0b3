"""Files of people's judgements about words: similarities and analogies."""

import itertools
import statistics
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
    """Lines above the first pair are a title or a header."""
    rows, words, scores = list(read_rows(path)), [], list[float]()
    # A title may hold a number, such as a year, but seldom has as many fields as the rows.
    usual = statistics.mode([len(fields) for _, fields in rows] or [0])
    for line, fields in itertools.dropwhile(lambda row: len(row[1]) != usual, rows):
        if (score := _score(fields)) is not None:
            words.append(fields)
            scores.append(score)
        elif words:
            raise InputError(f"{path}, line {line} should be two words and a score: {' '.join(fields):.80}")
    if len(words) < 2:
        raise InputError(f"{path} has fewer than two lines of two words and a score.")
    if all(fields[0].isdecimal() and not fields[1].isdecimal() for fields in words):
        raise InputError(f"{path} starts each line with a number. Remove that column, so that the words come first.")
    return Judgements([fields[:2] for fields in words], scores)


def read_analogies(path: FilePath) -> Judgements:
    """Lines that start with a colon name sections."""
    words = []
    for line, fields in read_rows(path):
        if fields[0].startswith(":"):
            continue
        if len(fields) == 4:
            words.append(fields)
        elif words:
            raise InputError(f"{path}, line {line} should be four words: {' '.join(fields):.80}")
    if not words:
        raise InputError(f"{path} has no line of four words.")
    return Judgements(words)

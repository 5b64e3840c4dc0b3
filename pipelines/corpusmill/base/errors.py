"""Errors that a user can act on. The command line shows them without a traceback."""

import difflib
from collections.abc import Iterable


class CorpusmillError(Exception):
    """The base of every error whose message names a cause and a remedy."""


class SettingsError(CorpusmillError, ValueError):
    """An option is unknown, out of range, or wrong for this corpus."""


class InputError(CorpusmillError, ValueError):
    """A corpus or another input file cannot be read."""


class InvalidTextError(InputError):
    """Bytes that should be UTF-8 are not."""


class ModelError(CorpusmillError, ValueError):
    """A model is missing, damaged, too new, or cannot do what was asked."""


class OutputError(CorpusmillError):
    """An output folder cannot be written without losing something."""


class DivergenceError(CorpusmillError):
    """Training blew up."""


class QualityError(CorpusmillError):
    """A model scores below the minimum."""


class UnknownWordError(CorpusmillError, KeyError):
    """A word has no vector."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return str(self.args[0])


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."

"""Finding users' columns by name, and naming them safely."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from corpusmill.base.errors import InputError, suggestion

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def column(name: str) -> Column:
    """The column of exactly this name, even if it holds a dot."""
    from pyspark.sql import functions as F

    return F.col("`" + name.replace("`", "``") + "`")


def match(wanted: str, names: Iterable[str]) -> str | None:
    """The name that is `wanted`, or else differs only in case or surrounding spaces."""
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return wanted if wanted in alike else next(iter(alike), None)


def find(wanted: str, names: Iterable[str], where: str, option: str) -> str:
    names = list(names)
    if (found := match(wanted, names)) is None:
        hint = suggestion(wanted, [name[:40] for name in names[:30]]) if names else "It has no columns."
        raise InputError(f"{where} has no column {wanted!r}. {hint} Name it with {option}.")
    return found


def find_text(documents: DataFrame, wanted: str) -> str:
    if not hasattr(documents, "sparkSession"):
        raise InputError("corpusmill.spark takes a Spark DataFrame. For a list of texts, call fit or transform.")
    return find(wanted, documents.columns, "The DataFrame", "text_column")

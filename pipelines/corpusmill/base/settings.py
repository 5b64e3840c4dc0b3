"""The base of every settings type. Importing it, or any settings module, loads nothing heavier than pydantic."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from corpusmill.base.errors import SettingsError, suggestion

if TYPE_CHECKING:
    from corpusmill.base.corpus import Corpus
    from corpusmill.base.documents import Texts
    from corpusmill.base.model import Model
    from corpusmill.base.monitor import Monitor


def option(default: Any, description: str, *, affects_result: bool = True, **limits: Any) -> Any:
    """An option's default, help text and range. One that does not affect the result stays out of fingerprints."""
    return Field(default, description=description, json_schema_extra={"affects_result": affects_result}, **limits)


class Fitted:
    """What settings know of a fitted model that they hold, such as a BPE tokenizer."""

    settings: Any

    @property
    def identity(self) -> str:
        raise NotImplementedError


class Settings(BaseModel):
    """Frozen, validated options. A mistake raises a `SettingsError` of one line."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    kind: ClassVar[str]

    if not TYPE_CHECKING:

        def __init__(self, /, **options: Any) -> None:
            try:
                super().__init__(**options)
            except ValidationError as error:
                raise SettingsError(_explain(type(self), error)) from None

    def replace(self, **options: Any) -> Self:
        return type(self)(**{**dict(self), **options})

    def describe(self, *, result_only: bool = False) -> dict[str, Any]:
        """Every option as JSON values, with the kind. A fitted model appears as its identity."""
        described: dict[str, Any] = {"kind": self.kind}
        for name, field in type(self).model_fields.items():
            if result_only and field.json_schema_extra == {"affects_result": False}:
                continue
            value = getattr(self, name)
            if isinstance(value, Settings):
                value = value.describe(result_only=result_only)
            elif isinstance(value, Fitted):
                value = {"kind": value.settings.kind, "identity": value.identity}
            described[name] = list(value) if isinstance(value, tuple) else value
        return described

    def __repr_args__(self) -> Any:
        return [(name, value) for name, value in self if value != type(self).model_fields[name].default]


def _explain(settings: type[Settings], error: ValidationError) -> str:
    problems = error.errors()
    first = problems[0]
    name = str(first["loc"][0]) if first["loc"] else ""
    if first["type"] == "extra_forbidden":
        return f"{settings.kind} has no option {name!r}. {suggestion(name, settings.model_fields)}"
    if first["type"] == "missing" and len(first["loc"]) == 1:
        return f"{settings.kind} needs {name!r}."
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    # A union gives one problem for each of its members.
    wanted = dict.fromkeys(p["msg"].removeprefix("Input should be ") for p in problems if p["loc"][:1] == (name,))
    return f"{name}={first['input']!r:.80} is not allowed: it should be {', or '.join(wanted)}."


class Method(Settings):
    """The settings of something that is fitted on a corpus."""

    kinds: ClassVar[dict[str, type[Method]]] = {}
    reads_corpus: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            Method.kinds[cls.kind] = cls

    @classmethod
    def model_type(cls) -> type[Model]:
        """The class that holds the fitted result. Overrides import it late, since it brings NumPy and Numba."""
        raise NotImplementedError

    def named_files(self) -> list[Path]:
        """Files that the result depends on, and whose content the options do not hold."""
        return []

    def fit(self, texts: Texts, *, monitor: Monitor | None = None) -> Any:
        """Fit in this process, on a list, Arrow array or Series of texts, or of lists of tokens or item ids."""
        from corpusmill.base.corpus import LocalCorpus
        from corpusmill.base.monitor import Monitor

        return self.learn(LocalCorpus(texts), monitor or Monitor())

    def learn(self, corpus: Corpus, monitor: Monitor) -> Any:
        """Fit on any corpus, in this process or on Spark."""
        return self.model_type().learn(self, corpus, monitor)


def load_if_path(value: Any) -> Any:
    """For options that take a fitted model or its folder."""
    if isinstance(value, str | os.PathLike):
        from corpusmill.base.model_folders import load

        return load(value)
    return value

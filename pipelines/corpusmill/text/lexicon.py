"""A fitted vocabulary: tokens in id order, with their counts."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import ModelError, UnknownWordError
from corpusmill.base.model import Contents, require

if TYPE_CHECKING:
    from corpusmill.base.strings import StringTable


class Lexicon:
    """`counts[i]` and `document_frequencies[i]` belong to `tokens[i]`. `corpus` holds the corpus's totals."""

    def __init__(
        self, strings: pa.Array, counts: np.ndarray, document_frequencies: np.ndarray, corpus: dict[str, int]
    ) -> None:
        self.strings = strings.cast(pa.large_string())
        self.counts, self.document_frequencies, self.corpus = counts, document_frequencies, corpus

    @classmethod
    def uncounted(cls, strings: pa.Array) -> "Lexicon":
        zeros = np.zeros(len(strings), np.int64)
        return cls(strings, zeros, zeros, {"documents": 0, "tokens": 0})

    @cached_property
    def tokens(self) -> list[str]:
        return self.strings.to_pylist()

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.tokens, range(len(self)), strict=True))

    @cached_property
    def index(self) -> "StringTable":
        """The table that kernels look tokens up in."""
        from corpusmill.base.strings import StringTable

        return StringTable(self.strings)

    def __len__(self) -> int:
        return len(self.strings)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __contains__(self, token: str | int) -> bool:
        return str(token) in self.ids

    def __getitem__(self, token: str | int) -> int:
        """The id of a token or item id."""
        if token not in self:
            raise UnknownWordError(f"{token!r} is not in the vocabulary.")
        return self.ids[str(token)]

    def take(self, ids: np.ndarray) -> "Lexicon":
        return Lexicon(self.strings.take(ids), self.counts[ids], self.document_frequencies[ids], self.corpus)

    def writable_tokens(self, spaces: str | None, unsafe: str = r"[\s\0]|^$") -> list[str]:
        """Peers' formats cannot escape anything, so a token with a space is changed on request, or else refused."""
        pattern, tokens = re.compile(unsafe), self.tokens
        if spaces is not None:
            tokens = [pattern.sub(lambda _: spaces, token) for token in tokens]
            if twice := [token for token, count in Counter(tokens).items() if count > 1]:
                raise ModelError(f"With --spaces {spaces}, two tokens would both be {twice[0]!r}. Choose another.")
        if bad := [token for token in tokens if pattern.search(token)]:
            raise ModelError(f"This format cannot hold the token {bad[0]!r}. Give --spaces _ to replace each space.")
        return tokens

    def table(self) -> pa.Table:
        columns: dict[str, Any] = {"id": np.arange(len(self), dtype=np.int32), "token": self.strings}
        return pa.table(columns | {"count": self.counts, "document_frequency": self.document_frequencies})

    def contents(self, name: str = "vocabulary") -> Contents:
        return {name: self.table(), "corpus": self.corpus}

    @classmethod
    def restore(cls, contents: Contents, name: str = "vocabulary") -> "Lexicon":
        table = contents[name]
        require(not any(column.null_count for column in table.columns), f"{name}.parquet holds nulls")
        counts = (table[column].to_numpy() for column in ("count", "document_frequency"))
        return cls(table["token"].combine_chunks(), *counts, contents["corpus"])  # type: ignore[call-arg]

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self.strings, self.counts, self.document_frequencies, self.corpus)

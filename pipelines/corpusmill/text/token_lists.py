"""Documents as lists of tokens."""

from collections import Counter
from typing import Any, Self

import pyarrow as pa

from corpusmill.base.corpus import Corpus
from corpusmill.base.documents import Texts
from corpusmill.base.model import Contents, Encoder, Model
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import as_lists, python_lists
from corpusmill.text.settings import Tokenizer
from corpusmill.text.streams import BoundedStream, Stream


class TokenizerModel(Model, Tokenizer):
    """A model whose output is each document's tokens."""

    columns = pa.schema([("tokens", pa.list_(pa.string()))])

    def encoder(self) -> Encoder:
        stream = BoundedStream(self.stream)

        def encode(documents: pa.Array, _tally: Counter[str]) -> list[pa.Array]:
            ids, table = stream.read(documents)
            return [as_lists(table.strings().take(ids.values).cast(pa.string()), ids.offsets)]

        return encode

    def transform(self, texts: Texts) -> list[list[str]]:
        return python_lists(self.encoded(texts)[0])


class TokenizeModel(TokenizerModel):
    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        return cls(settings)

    def stream(self) -> Stream:
        return self.settings.tokenizer.stream()

    def contents(self) -> Contents:
        return {}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings)

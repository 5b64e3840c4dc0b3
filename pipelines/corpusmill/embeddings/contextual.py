"""A pretrained transformer as a model. It holds the network's files, so no executor or later user needs the hub."""

import contextlib
import importlib.util
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import InputError, ModelError
from corpusmill.base.matrices import DENSE_COLUMNS, from_dense, to_dense
from corpusmill.base.model import Contents, Encoder, Model, require
from corpusmill.base.monitor import Monitor

if TYPE_CHECKING:
    from corpusmill.base.corpus import Corpus
    from corpusmill.base.documents import Texts
    from corpusmill.embeddings.transformer import Transformer

_WORD_COLUMNS = pa.schema([("word", pa.string()), ("start", pa.int32()), ("end", pa.int32()), *DENSE_COLUMNS])


def _transformer_module() -> Any:
    if importlib.util.find_spec("sentence_transformers") is None:
        raise ModelError(
            "contextual needs sentence-transformers, on the driver and the executors. "
            "In corpusmill's folder, run: pip install '.[contextual]'"
        )
    return importlib.import_module("corpusmill.embeddings.transformer")


class ContextualModel(Model):
    """`network` is the bytes of the network's files, back to back, and `layout` gives each one's name and size."""

    columns = DENSE_COLUMNS
    is_costly = True
    is_trained = False
    libraries = ("sentence-transformers", "torch", "transformers")

    def __init__(self, settings: Any, network: np.ndarray, layout: dict[str, int], dim: int) -> None:
        super().__init__(settings)
        self.network, self.layout, self.dim, self.batch_rows = network, layout, dim, 4096
        if settings.level == "word":
            self.columns, self.has_rows_per_token, self.batch_rows = _WORD_COLUMNS, True, 64

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        monitor.progress(f"Loading {settings.model}")
        with tempfile.TemporaryDirectory(prefix="corpusmill-") as folder:
            dim = _transformer_module().fetch(settings, folder)
            files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
            layout = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
            return cls(settings, np.concatenate([np.memmap(path, mode="r") for path in files]), layout, dim)

    @contextlib.contextmanager
    def _unpacked(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="corpusmill-") as folder:
            parts = np.split(self.network, np.cumsum(list(self.layout.values()))[:-1])
            for name, part in zip(self.layout, parts, strict=True):
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                part.tofile(Path(folder, name))
            yield folder

    @cached_property
    def _transformer(self) -> "Transformer":
        """Spark keeps a broadcast model in its Python worker, so this loads once a worker."""
        module = _transformer_module()
        with self._unpacked() as folder:
            return module.Transformer(self.settings, folder, self.gpus)

    def encoder(self) -> Encoder:
        from corpusmill.base.documents import is_text
        from corpusmill.base.ragged import as_lists

        def encode(documents: pa.Array, tally: Counter[str]) -> list[pa.Array]:
            if not is_text(documents.type):
                raise InputError("contextual reads texts, and these documents are lists of tokens.")
            if self.settings.level == "document":
                return [from_dense(self._transformer.documents(documents.to_pylist(), tally))]
            words, spans, vectors, offsets = self._transformer.words(documents.to_pylist(), tally)
            columns = pa.array(words, pa.string()), *map(pa.array, spans.T.astype(np.int32)), from_dense(vectors)
            return [as_lists(column, offsets) for column in columns]

        return encode

    def transform(self, texts: "Texts") -> np.ndarray:
        """A row for each text, or with level='word' for each word of each text."""
        return self.words(texts)[0] if self.has_rows_per_token else to_dense(self.encoded(texts)[0], self.dim)

    def words(self, texts: "Texts") -> tuple[np.ndarray, pa.Table]:
        """Each word's vector, and row for row its `document` number, `word`, `start` and `end`, in characters."""
        if not self.has_rows_per_token:
            raise ModelError("This model gives a vector a document. For words, fit one with level='word'.")
        *described, vectors = self.encoded(texts)
        lists = [pa.concat_arrays(chunks) for chunks in described]
        columns = [lists[0].value_parent_indices(), *(each.flatten() for each in lists)]
        table = pa.table(columns, ["document", *_WORD_COLUMNS.names[:3]])
        return to_dense([chunk.flatten() for chunk in vectors], self.dim), table

    def words_alone(self, words: list[str]) -> np.ndarray:
        """A vector for each word, as a text of its own."""
        if not self.has_rows_per_token:
            return self.transform(words)
        vectors, table = self.words(words)
        sums = np.zeros((len(words), self.dim), np.float32)
        np.add.at(sums, table["document"].to_numpy(), vectors)
        return sums

    def contents(self) -> Contents:
        return {"network": self.network, "layout": self.layout, "dim": self.dim}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        layout = contents["layout"]
        require(sum(layout.values()) == len(contents["network"]), "network.npy does not fit its layout")
        require(not any(Path(name).is_absolute() or ".." in Path(name).parts for name in layout), "a name leaves it")
        return cls(settings, contents["network"], layout, contents["dim"])

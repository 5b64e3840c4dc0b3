"""fastText's .bin files, version 12: settings, a dictionary, and the input and output matrices."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import InputError, ModelError
from corpusmill.embeddings import subwords
from corpusmill.embeddings.models import FastTextModel, Word2VecModel
from corpusmill.embeddings.settings import FastText, Word2Vec
from corpusmill.embeddings.vector_files import check_vectors, mapped
from corpusmill.embeddings.vectors import WordVectors
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.settings import Whitespace

_MAGIC, _VERSION = 793712314, 12
_HEADER, _ENTRY, _MATRIX = struct.Struct("<14id3i2q"), struct.Struct("<qb"), struct.Struct("<?2q")
_LOSSES = {1: "hierarchical", 2: "negative", 3: "softmax"}
_ARCHITECTURES = {1: "cbow", 2: "skipgram"}
_CHUNK_ROWS = 16_384


def write_bin(model: WordVectors, path: Path, spaces: str | None) -> None:
    """A Word2Vec model becomes one with no n-grams."""
    if model.settings.kind not in ("word2vec", "fasttext") or not isinstance(model, Word2VecModel):
        raise ModelError(
            f"Only word2vec and fasttext models fit this format. Use vec for a {model.settings.kind} model."
        )
    tokens, settings, size, dim = model.vocabulary.writable_tokens(spaces), model.settings, len(model), model.dim
    has_ngrams = isinstance(model, FastTextModel)
    buckets, min_n, max_n = (settings.buckets, settings.min_n, settings.max_n) if has_ngrams else (0, 0, 0)
    if has_ngrams and tokens != model.vocabulary.tokens:
        raise ModelError("Replacing spaces would change a token's n-grams, and so its vector. Use the format vec.")
    loss = next(number for number, name in _LOSSES.items() if name == settings.loss)
    architecture = next(number for number, name in _ARCHITECTURES.items() if name == settings.architecture)
    options = dim, max(settings.window), settings.epochs, settings.min_count, settings.negatives, 1, loss, architecture
    totals = size, size, 0, model.vocabulary.corpus["tokens"], -1
    with path.open("wb") as file:
        file.write(_HEADER.pack(_MAGIC, _VERSION, *options, buckets, min_n, max_n, 100, settings.sample, *totals))
        # fastText cannot build its tables from a count of 0.
        counts = np.maximum(model.vocabulary.counts, 1).tolist()
        file.writelines(t.encode() + b"\0" + _ENTRY.pack(count, 0) for t, count in zip(tokens, counts, strict=True))
        file.write(_MATRIX.pack(False, size + buckets, dim))
        inputs = model.inputs if isinstance(model, FastTextModel) else model.vectors
        file.write(inputs[:size].tobytes())
        if isinstance(model, FastTextModel):
            order = np.argsort(model.buckets)
            ascending = model.buckets[order]
            for start in range(0, buckets, _CHUNK_ROWS):
                chunk = np.zeros((min(_CHUNK_ROWS, buckets - start), dim), np.float32)
                used = slice(*np.searchsorted(ascending, [start, start + len(chunk)]))
                chunk[ascending[used] - start] = inputs[size + order[used]]
                file.write(chunk.data)
        file.write(_MATRIX.pack(False, size, dim))
        file.write(model.outputs.tobytes() if len(model.outputs) else bytes(4 * size * dim))


class _Cursor:
    def __init__(self, path: Path) -> None:
        self._path, self._data, self._at = path, mapped(path), 0

    def problem(self, what: str) -> InputError:
        return InputError(f"{self._path} is damaged at byte {self._at}: {what}.")

    def _take(self, size: int, part: str) -> int:
        if size < 0 or self._at + size > len(self._data):
            raise self.problem(f"it ends in {part}")
        self._at += size
        return self._at - size

    def fields(self, layout: struct.Struct, part: str) -> tuple[Any, ...]:
        return layout.unpack_from(self._data, self._take(layout.size, part))

    def word(self, part: str) -> str:
        end = self._data.find(b"\0", self._at)
        start = self._take(end + 1 - self._at if end >= 0 else -1, part)
        try:
            return self._data[start:end].decode()
        except UnicodeDecodeError:
            raise self.problem(f"{part} is not UTF-8") from None

    def matrix(self, shape: tuple[int, int], part: str) -> np.ndarray:
        is_quantized, *found = self.fields(_MATRIX, part)
        if is_quantized or tuple(found) != shape:
            raise self.problem(f"{part} is quantized" if is_quantized else f"{part} should be {shape}, not {found}")
        count = shape[0] * shape[1]
        return np.frombuffer(self._data, "<f4", count, self._take(4 * count, part)).reshape(shape)


def read_bin(path: Path) -> Word2VecModel:
    cursor = _Cursor(path)
    header = cursor.fields(_HEADER, "the header")
    magic, version, dim, window, epochs, min_count, negatives, _, loss, architecture = header[:10]
    buckets, min_n, max_n, _, sample, entries, size, _, total, pruned = header[10:]
    if magic != _MAGIC or version not in (11, _VERSION):
        raise InputError(f"{path} is not a fastText model of version 11 or 12: its first 8 bytes are wrong.")
    if architecture not in _ARCHITECTURES or pruned != -1:
        raise InputError(f"{path} is a supervised or quantized model. Only skip-gram and CBOW models can be imported.")
    if min(dim, size) < 1 or buckets < 0 or entries < size:
        raise cursor.problem("the sizes in its header are impossible")
    words = [(cursor.word(f"word {n + 1}"), cursor.fields(_ENTRY, f"word {n + 1}")[0]) for n in range(entries)][:size]
    inputs = cursor.matrix((size + buckets, dim), "the input matrix")
    outputs = cursor.matrix((size, dim), "the output matrix").copy()
    tokens, counts = [token for token, _ in words], np.array([count for _, count in words], np.int64)
    vocabulary = Lexicon(pa.array(tokens), counts, np.zeros_like(counts), {"documents": 0, "tokens": total})
    options: dict[str, Any] = {"dim": dim, "window": window, "epochs": epochs, "min_count": max(min_count, 1)}
    options |= {"negatives": max(negatives, 1), "sample": min(sample, 1), "loss": _LOSSES.get(loss, "negative")}
    options |= {"architecture": _ARCHITECTURES[architecture], "tokenizer": Whitespace(unicode=False)}
    if not buckets or max_n < max(min_n, 1):
        check_vectors(path, tokens, inputs[:size])
        return Word2VecModel(Word2Vec(**options), vocabulary, inputs[:size].copy(), [], outputs)
    settings = FastText(**options, buckets=buckets, min_n=max(min_n, 1), max_n=max_n)
    used = np.flatnonzero(inputs[size:].any(axis=1)).astype(np.int32)
    inputs = inputs[np.concatenate([np.arange(size), size + used])]
    if not np.isfinite([inputs.min(), inputs.max()]).all():
        row = np.flatnonzero(~np.isfinite(inputs).all(axis=1))[0]
        raise InputError(f"{path}: row {row} of the input matrix has a number that is not finite.")
    vectors = subwords.compose(inputs, subwords.input_rows(subwords.ngram_buckets(vocabulary.strings, settings), used))
    check_vectors(path, tokens, vectors)
    return FastTextModel(settings, vocabulary, vectors, [], outputs, inputs=inputs, buckets=used)

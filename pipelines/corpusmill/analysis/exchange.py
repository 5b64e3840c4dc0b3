"""Exporting to other programs' formats, and importing from them."""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from corpusmill.base.errors import InputError, ModelError, OutputError, SettingsError, suggestion


class Format(NamedTuple):
    """Functions by name, so that listing the formats loads none of them. A model must have the attribute `needs`."""

    description: str
    needs: str
    module: str
    writer: str
    reader: str | None = None
    options: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    # The writer takes a job's OUTPUT, not only its model.
    reads_data: bool = False


_VECTORS = "vectors", "embeddings.vector_files"
_TEXT = *_VECTORS, "write_text", "read_text_vectors"
FORMATS = {
    "word2vec": Format("word2vec's text", *_TEXT),
    "word2vec-binary": Format("word2vec's binary", *_VECTORS, "write_binary", "read_binary"),
    "glove": Format("GloVe's text, with no header", *_TEXT, {"has_header": False}),
    "fasttext": Format("fastText's .bin", "vectors", "embeddings.fasttext_files", "write_bin", "read_bin"),
    "vec": Format("fastText's .vec", *_TEXT),
    "tensorboard": Format("a folder for TensorBoard's projector", *_VECTORS, "write_projector", "read_projector"),
    "tokenizer-json": Format("Hugging Face's tokenizer.json", "merges", "text.bpe_files", "write_json", "read_json"),
    "subword-nmt": Format("subword-nmt's codes", "merges", "text.bpe_files", "write_codes"),
    "token-shards": Format("a folder of flat BPE ids", "merges", "analysis.shards", "write_shards", reads_data=True),
    "stanford": Format("a folder for Stanford's GloVe", "cells", "counts.cooccurrence_files", "write_records"),
}


def _format(name: str, known: list[str]) -> Format:
    if name not in known:
        raise SettingsError(f"format={name!r} is not allowed. {suggestion(name, known)}")
    return FORMATS[name]


def export(
    model: Any, path: str | os.PathLike[str], format: str, *, spaces: str | None = None, overwrite: bool = False
) -> None:
    """Write a model, or the one in a folder, in one of FORMATS. `spaces` replaces each space in a word."""
    from corpusmill.analysis.outputs import JobOutput
    from corpusmill.base.settings import load_if_path

    chosen, target = _format(format, list(FORMATS)), Path(path)
    if chosen.reads_data and isinstance(model, str | os.PathLike):
        model = JobOutput.at(model)
    if chosen.reads_data and not isinstance(model, JobOutput):
        raise ModelError(f"{format} holds documents, so it needs a job's OUTPUT and not a model.")
    source = load_if_path(model)
    model = source.model if isinstance(source, JobOutput) else source
    if not hasattr(model, chosen.needs):
        raise ModelError(f"A {model.settings.kind} model has no {chosen.needs} to write as {format}.")
    if target.is_dir() and any(target.iterdir()):
        raise OutputError(f"{path} is a folder with files in it. Choose another name.")
    if target.is_file() and not overwrite:
        raise OutputError(f"{path} exists. Add --overwrite, or choose another name.")
    write = getattr(importlib.import_module(f"corpusmill.{chosen.module}"), chosen.writer)
    options = chosen.options | ({"spaces": spaces} if chosen.needs in ("vectors", "cells") else {})
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.absolute().parent) as scratch:
        write(source if chosen.reads_data else model, Path(scratch, "new"), **options)
        Path(scratch, "new").replace(target)


def import_model(path: str | os.PathLike[str], format: str) -> Any:
    """The model in another program's file."""
    chosen = _format(format, [name for name, each in FORMATS.items() if each.reader])
    read = getattr(importlib.import_module(f"corpusmill.{chosen.module}"), chosen.reader or "")
    try:
        return read(Path(path), **chosen.options)
    except SettingsError as error:
        raise InputError(f"{path} is damaged, or past a limit: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}") from None

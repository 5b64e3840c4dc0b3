"""Word vectors in the files of word2vec, GloVe and TensorBoard's projector."""

import io
import itertools
import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.errors import InputError
from corpusmill.base.matrices import from_dense
from corpusmill.base.small_files import read_text
from corpusmill.embeddings.models import Word2VecModel
from corpusmill.embeddings.settings import Word2Vec
from corpusmill.embeddings.vectors import WordVectors
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.settings import Words

_CHUNK_NUMBERS = 1 << 20
_PROJECTOR = 'embeddings {\n  tensor_name: "words"\n  tensor_path: "vectors.tsv"\n  metadata_path: "metadata.tsv"\n}\n'


def _decimal_rows(vectors: np.ndarray, separator: str) -> Iterator[str]:
    """The shortest decimals that read back to the same float32."""
    step = max(1, _CHUNK_NUMBERS // vectors.shape[1])
    for start in range(0, len(vectors), step):
        numbers = from_dense(vectors[start : start + step]).cast(pa.list_(pa.string()))
        yield from pc.binary_join(numbers, separator).to_pylist()


def write_text(model: WordVectors, path: Path, spaces: str | None, has_header: bool = True) -> None:
    rows = zip(model.vocabulary.writable_tokens(spaces), _decimal_rows(model.vectors, " "), strict=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{len(model)} {model.dim}\n" * has_header)
        file.writelines(f"{token} {numbers}\n" for token, numbers in rows)


def write_binary(model: WordVectors, path: Path, spaces: str | None) -> None:
    rows = zip(model.vocabulary.writable_tokens(spaces), model.vectors, strict=True)
    with path.open("wb") as file:
        file.write(f"{len(model)} {model.dim}\n".encode())
        file.writelines(token.encode() + b" " + vector.tobytes() + b"\n" for token, vector in rows)


def write_projector(model: WordVectors, folder: Path, spaces: str | None) -> None:
    tokens = model.vocabulary.writable_tokens(spaces, r"[\t\n\r]|^\s*$")
    folder.mkdir()
    (folder / "projector_config.pbtxt").write_text(_PROJECTOR)
    for name, lines in (("metadata.tsv", tokens), ("vectors.tsv", _decimal_rows(model.vectors, "\t"))):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            file.writelines(f"{line}\n" for line in lines)


def _model(path: Path, tokens: list[str], vectors: np.ndarray) -> Word2VecModel:
    check_vectors(path, tokens, vectors)
    is_lowercase = all(token == token.lower() for token in tokens)
    settings = Word2Vec(dim=vectors.shape[1], tokenizer=Words(lowercase=is_lowercase))
    return Word2VecModel(settings, Lexicon.uncounted(pa.array(tokens)), vectors, [], vectors[:0])


def check_vectors(path: Path, tokens: list[str], vectors: np.ndarray) -> None:
    if not tokens:
        raise InputError(f"{path} holds no vectors.")
    first: dict[str, int] = {}
    for number, token in enumerate(tokens, 1):
        if first.setdefault(token, number) != number:
            raise InputError(f"{path} gives {token!r} twice: as word {first[token]} and as word {number}.")
    if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise InputError(f"{path}: word {bad[0] + 1}, {tokens[bad[0]]!r}, has a number that is not finite.")


def _numbered_lines(path: Path, file: IO[bytes]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, 1):
        try:
            if text := line.decode("utf-8-sig" if number == 1 else "utf-8").rstrip(" \t\r\n"):
                yield number, text
        except UnicodeDecodeError:
            raise InputError(f"{path}, line {number}: this is not UTF-8. Is it a binary format?") from None


def _parse(path: Path, lines: Iterable[tuple[int, str]], dim: int) -> tuple[list[str], np.ndarray]:
    """Lines of a token and `dim` numbers. They are split from the right, as some of GloVe's own tokens hold spaces."""
    lines, tokens, chunks = iter(lines), [], [np.zeros((0, dim), np.float32)]
    while chunk := list(itertools.islice(lines, max(1, _CHUNK_NUMBERS // dim))):
        fields = pc.split_pattern(pa.array([text for _, text in chunk]), " ", max_splits=dim, reverse=True)
        try:
            chunks.append(pc.list_slice(fields, 1).flatten().cast(pa.float32()).to_numpy().reshape(len(chunk), dim))
            tokens += pc.list_element(fields, 0).to_pylist()
            is_sound = not any(
                re.search(r" -?\d*\.?\d+(e-?\d+)?$", token) for token in tokens[-len(chunk) :] if " " in token
            )
        except ValueError:
            is_sound = False
        if not is_sound:
            number, text = next((line for line in chunk if not _is_row(line[1], dim)), chunk[0])
            raise InputError(f"{path}, line {number}: expected a word and {dim} numbers, and found: {text:.60}")
    return tokens, np.concatenate(chunks)


def _is_row(text: str, dim: int) -> bool:
    try:
        return len(pa.array(text.split(" ")[1:]).cast(pa.float32())) == dim
    except ValueError:
        return False


def _header(path: Path, line: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s+([1-9]\d*)\s*", line)):
        raise InputError(
            f"{path}, line 1: expected the number of words and dim. A file with no header has format glove."
        )
    return int(match[1]), int(match[2])


def read_text_vectors(path: Path, has_header: bool = True) -> Word2VecModel:
    with pa.input_stream(path, buffer_size=1 << 20) as raw:
        lines = _numbered_lines(path, io.BufferedReader(raw))
        first = next(lines, (1, ""))
        if has_header:
            count, dim = _header(path, first[1])
        elif re.fullmatch(r"\d+ \d+", first[1]) or " " not in first[1]:
            raise InputError(
                f"{path}, line 1: expected a word and its numbers. A file with a header has format word2vec."
            )
        else:
            count, dim, lines = None, first[1].count(" "), itertools.chain([first], lines)
        tokens, vectors = _parse(path, lines, dim)
    if count not in (None, len(tokens)):
        raise InputError(f"{path} ends after {len(tokens)} words, and line 1 promises {count}.")
    return _model(path, tokens, vectors)


def mapped(path: Path) -> bytes | mmap.mmap:
    if path.suffix in (".gz", ".bz2", ".zst") or not path.stat().st_size:
        return pa.input_stream(path).read()
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_binary(path: Path) -> Word2VecModel:
    data = mapped(path)
    at = data.find(b"\n", 0, 64) + 1
    count, dim = _header(path, data[:at].decode(errors="replace"))
    tokens, vectors = [], np.empty((min(count, len(data) // (4 * dim)), dim), np.float32)
    for row in range(count):
        space = data.find(b" ", at)
        if space < 0 or space + 1 + 4 * dim > len(data):
            raise InputError(f"{path} is cut short at byte {at}, in word {row + 1} of {count}.")
        try:
            tokens.append(data[at:space].removeprefix(b"\n").decode())
        except UnicodeDecodeError:
            raise InputError(f"{path}: word {row + 1}, at byte {at}, is not UTF-8.") from None
        vectors[row], at = np.frombuffer(data, "<f4", dim, space + 1), space + 1 + 4 * dim
    if data[at : at + 64].strip():
        raise InputError(f"{path} goes on at byte {at}, after the {count} words that it promises. Is it a text format?")
    return _model(path, tokens, vectors)


def read_projector(folder: Path) -> Word2VecModel:
    tokens = read_text(folder / "metadata.tsv").removesuffix("\n").split("\n")
    if "\t" in tokens[0]:
        # With several columns there is a header, and the first holds the labels.
        tokens = [line.partition("\t")[0] for line in tokens[1:]]
    path = folder / "vectors.tsv"
    with path.open("rb") as file:
        lines = [(number, "_ " + text.replace("\t", " ")) for number, text in _numbered_lines(path, file)]
    _, vectors = _parse(path, lines, lines[0][1].count(" ") if lines else 1)
    if len(vectors) != len(tokens):
        raise InputError(f"{path} has {len(vectors)} lines, and metadata.tsv names {len(tokens)} words.")
    return _model(path, tokens, vectors)

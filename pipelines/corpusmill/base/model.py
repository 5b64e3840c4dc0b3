"""Fitted models and their folders: JSON, Parquet and .npy files, never pickle."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.base.errors import CorpusmillError, ModelError, OutputError
from corpusmill.base.settings import Fitted, Method

if TYPE_CHECKING:
    from corpusmill.base.corpus import Corpus, Pairs
    from corpusmill.base.documents import Texts
    from corpusmill.base.monitor import Monitor

FORMAT_VERSION = 1
HEADER = "model.json"

# What a model stores, by name: a NumPy array, an Arrow table, or a JSON value.
Contents = dict[str, Any]
# Turns a batch of documents into output columns, counting in the tally whatever a user should hear about.
Encoder = Callable[[pa.Array, Counter[str]], list[pa.Array]]


class Spread(NamedTuple):
    """Rows too many for the driver. Each value is (rows, tally); `finish` makes the model from the summed tally."""

    pairs: "Pairs"
    schema: pa.Schema
    finish: Callable[[Counter[str]], Any]


class Model(Fitted):
    """The result of `fit`. It needs neither Spark nor Java."""

    # The columns that the encoder gives each document.
    columns = pa.schema([])
    # If so, the encoder gives each document a list in each column, and the output has a row for each item.
    has_rows_per_token = False
    # If so, it has no encoder: it gives back some of the documents.
    removes_documents = False
    # The most documents that an encoder gets at once.
    batch_rows = 16_384
    # If so, encoding costs far more than moving the text, and one encoder uses all the cores that it is given.
    is_costly = False
    # The GPUs that Spark gave the task; outside Spark, None.
    gpus: list[str] | None = None

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: "Monitor") -> Self:
        raise NotImplementedError

    def contents(self) -> Contents:
        raise NotImplementedError

    def stored(self) -> Contents:
        """What `save` writes: the contents, and anything large that a checksum in them stands for."""
        return self.contents()

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        """The reverse of `contents`. It checks whatever kernels will trust, and raises ValueError."""
        raise NotImplementedError

    @property
    def is_trained(self) -> bool:
        """Whether fitting its settings on its corpus would make it again, as it would not an imported model."""
        return True

    def document_columns(self) -> pa.Schema:
        if not self.columns:
            raise ModelError(f"A {self.settings.kind} model does not encode documents.")
        return self.columns

    def encoder(self) -> Encoder:
        """A new encoder, for one thread."""
        raise NotImplementedError

    def rows(self) -> Iterator[pa.Table] | None:
        """A job's `data/`, where that is the model's own rows rather than its documents."""
        return None

    def summary(self) -> dict[str, float]:
        """Figures for the manifest and MLflow."""
        return {}

    @cached_property
    def _idle_encoders(self) -> list[Encoder]:
        return []

    @contextlib.contextmanager
    def borrowed_encoder(self) -> Iterator[Encoder]:
        """An encoder for this thread alone. It is kept, so the next borrower starts with what it has learned."""
        try:
            encoder = self._idle_encoders.pop()
        except IndexError:
            encoder = self.encoder()
        yield encoder
        self._idle_encoders.append(encoder)

    def encoded(self, texts: "Texts") -> list[list[pa.Array]]:
        """Each output column in chunks, computed on threads."""
        from corpusmill.base.documents import Documents
        from corpusmill.base.monitor import log
        from corpusmill.base.threads import in_threads

        documents, schema = Documents(texts, is_shared=not self.is_costly), self.document_columns()

        def encode_chunk(chunk: int) -> tuple[list[list[pa.Array]], Counter[str]]:
            tally: Counter[str] = Counter()
            with self.borrowed_encoder() as encoder:
                return [encoder(batch, tally) for batch in documents.read(chunk, self.batch_rows)], tally

        results = in_threads(encode_chunk, documents.chunks, 1 if self.is_costly else None)
        for name, count in sum((tally for _, tally in results), Counter[str]()).items():
            log.warning("%s: %d", name.replace("_", " "), count)
        encoded = [columns for chunk, _ in results for columns in chunk] or [
            [pa.array([], pa.list_(field.type) if self.has_rows_per_token else field.type) for field in schema]
        ]
        return [list(chunks) for chunks in zip(*encoded, strict=True)]

    @cached_property
    def identity(self) -> str:
        """A digest of the settings and contents: equal only for models that give equal results."""
        digest = hashlib.sha256(json.dumps(self.settings.describe(result_only=True)).encode())
        for name, value in sorted(self.contents().items()):
            digest.update(name.encode())
            for piece in _canonical_bytes(value):
                digest.update(piece)
        return digest.hexdigest()[:32]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder, replacing an earlier model there but nothing else."""
        target = Path(folder).resolve()
        if target.exists() and (not target.is_dir() or _other_files(target)):
            raise OutputError(f"{folder} holds something that is not a model. Choose another folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            self._write(Path(scratch, "new"))
            if target.exists():
                shutil.move(target, Path(scratch, "old"))
            shutil.move(Path(scratch, "new"), target)

    def _write(self, folder: Path) -> None:
        folder.mkdir()
        facts = {}
        for name, value in self.stored().items():
            if isinstance(value, np.ndarray):
                _write_array(folder / f"{name}.npy", value)
            elif isinstance(value, pa.Table):
                pq.write_table(value, folder / f"{name}.parquet", use_dictionary=False, write_page_checksum=True)
            else:
                facts[name] = value
        for name, value in self.settings:
            if isinstance(value, Model):
                value._write(folder / name)
        settings = self.settings.describe()
        header = {"format_version": FORMAT_VERSION, "kind": settings.pop("kind"), "identity": self.identity}
        header |= {"settings": settings, **facts, "files": sorted(path.name for path in folder.iterdir())}
        (folder / HEADER).write_text(json.dumps(header, indent=2, ensure_ascii=False), encoding="utf-8")

    def __reduce__(self) -> tuple[Any, ...]:
        # Only for the trip to a Spark worker; it leaves caches behind.
        return self.restore, (self.settings, self.stored())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.settings!r}>"


def _in_pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """Contiguous pieces, so that a view of padded rows is never copied whole."""
    step = max(1, (1 << 22) // max(1, array[:1].nbytes))
    return (np.ascontiguousarray(array[start : start + step]) for start in range(0, len(array), step))


def _write_array(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(piece.data for piece in _in_pieces(array))


def _canonical_bytes(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield from _in_pieces(value)
    elif isinstance(value, pa.Table):
        for column in value.columns:
            if pa.types.is_primitive(column.type):
                yield column.to_numpy()
            elif len(column):
                from corpusmill.base.strings import padded_bytes

                yield from padded_bytes(column.combine_chunks())
    else:
        yield json.dumps(value).encode()


def _other_files(folder: Path) -> set[str]:
    try:
        ours = {HEADER, *json.loads((folder / HEADER).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        ours = set()
    return {path.name for path in folder.iterdir()} - ours


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a model folder, or the model in a job's OUTPUT. Arrays are memory-mapped."""
    path = Path(folder)
    if not (path / HEADER).exists():
        if not (path / "manifest.json").exists():
            is_unfinished = (path / "_attempts").exists()
            cause = "its job has not finished; run it again" if is_unfinished else f"it has no {HEADER}"
            raise ModelError(f"{folder} is not a model: {cause if path.exists() else 'there is no such folder'}.")
        path /= "model"
    reading = path / HEADER
    try:
        contents = json.loads(reading.read_bytes())
        if (version := contents["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{folder} has format {version}, newer than {FORMAT_VERSION}. Upgrade corpusmill.")
        options = contents["settings"]
        for name in contents["files"]:
            reading = path / Path(name).name
            if reading.suffix == ".npy":
                contents[reading.stem] = np.asarray(np.load(reading, mmap_mode="r"))
            elif reading.suffix == ".parquet":
                contents[reading.stem] = pq.ParquetFile(reading, page_checksum_verification=True).read()
            else:
                options[name] = load(reading)
        reading = path
        if (path.parent / "manifest.json").exists() and (path.parent / "data").exists():
            contents["data"] = f"file:{path.parent.absolute() / 'data'}"
        method = Method.kinds[contents["kind"]]
        model = method.model_type().restore(method(**options), contents)
        vars(model)["identity"] = contents["identity"]
        return model
    except ModelError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, pa.ArrowException, CorpusmillError) as error:
        raise ModelError(f"{reading} is damaged: {error}") from None


def require(condition: Any, problem: str) -> None:
    """For `restore`."""
    if not condition:
        raise ValueError(problem)

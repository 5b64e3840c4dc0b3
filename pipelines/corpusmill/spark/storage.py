"""Files at any URI. Local ones are reached directly; all others through Hadoop's FileSystem, with Spark's settings."""

from __future__ import annotations

import contextlib
import glob
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from corpusmill.base.secrets import without_secrets
from corpusmill.spark.session import is_submitted, session

_SCHEME = re.compile(r"^([a-zA-Z][\w+.-]+):/")


class Entry(NamedTuple):
    place: Place
    is_folder: bool
    size: int
    modified: float


def literally(uri: str) -> str:
    """Spark's readers take every path as a glob. This one matches only itself."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


def locate(path: str | os.PathLike[str], on_default_system: bool = False) -> Place:
    """A path with no scheme is on Spark's default file system under spark-submit, and otherwise on this machine."""
    path = os.fspath(path)
    if not _SCHEME.match(path) and (on_default_system or is_submitted()):
        path = _HadoopPlace(os.path.expanduser(path)).qualified()
    if path.startswith("file:"):
        return _LocalPlace(os.path.normpath("/" + path.removeprefix("file:").lstrip("/")))
    if _SCHEME.match(path):
        return _HadoopPlace(_HadoopPlace(path).qualified())
    return _LocalPlace(os.path.abspath(os.path.expanduser(path)))


def open_model(uri: str) -> Any:
    """Its arrays stay mapped after a fetched copy is deleted."""
    from corpusmill.base.model_folders import load

    place = locate(uri)
    is_remote_output = place.local is None and (place / "manifest.json").exists()
    with (place / "model" if is_remote_output else place).fetched() as local:
        model = load(local)
    if is_remote_output and hasattr(model, "cells"):
        model.cells = (place / "data").uri
    return model


class Place:
    """A file or a folder, which need not exist. `uri` is how Spark names it, and `local` its path if it has one."""

    local: Path | None = None

    def __init__(self, path: str) -> None:
        self.path = self.uri = path

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return without_secrets(self.path)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.path.rpartition("/")[0] or "/")

    def holds(self, other: Place) -> bool:
        """Whether `other` is this, or lies inside it."""
        outer, inner = (os.path.realpath(p.local) if p.local else p.path for p in (self, other))
        return f"{inner}/".startswith(f"{outer.rstrip('/')}/")

    def exists(self) -> bool:
        return self.entry() is not None

    def size(self) -> int:
        """The bytes of the files in a folder."""
        return sum(entry.place.size() if entry.is_folder else entry.size for entry in self.children())

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write_bytes(self, data: bytes) -> None:
        """Write a small file, which appears whole or not at all."""
        draft = self.parent / f"_{self.name}.draft"
        with draft.create() as file:
            file.write(data)
        draft.rename(self)

    def move_into(self, target: Place) -> None:
        """Move a folder. Where a move is a copy and was cut short, calling this again moves the rest."""
        if not target.exists():
            return self.rename(target)
        for entry in self.children():
            (entry.place.move_into if entry.is_folder else entry.place.rename)(target / entry.place.name)
        self.delete()

    def entry(self) -> Entry | None:
        raise NotImplementedError

    def children(self) -> list[Entry]:
        """What a folder holds; nothing if there is no such folder."""
        raise NotImplementedError

    def matches(self) -> list[Entry]:
        """What this path names when read as a glob."""
        raise NotImplementedError

    def open(self) -> IO[bytes]:
        raise NotImplementedError

    def create(self) -> IO[bytes]:
        raise NotImplementedError

    def rename(self, target: Place) -> None:
        raise NotImplementedError

    def delete(self) -> None:
        raise NotImplementedError

    def delete_if_empty(self) -> None:
        raise NotImplementedError

    def fetched(self) -> contextlib.AbstractContextManager[Path]:
        """A local path with this content, for as long as the context lasts."""
        raise NotImplementedError

    def filled(self) -> contextlib.AbstractContextManager[Path]:
        """A local path to write to. What is there when the context ends is stored here."""
        raise NotImplementedError


class _LocalPlace(Place):
    local: Path

    def __init__(self, path: str) -> None:
        self.path, self.uri, self.local = path, f"file:{path}", Path(path)

    def entry(self) -> Entry | None:
        try:
            status = self.local.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(self, self.local.is_dir(), status.st_size, status.st_mtime)

    def children(self) -> list[Entry]:
        places = [self / name for name in sorted(os.listdir(self.local))] if self.local.is_dir() else []
        # A broken link is listed, so that reading it fails.
        return [place.entry() or Entry(place, False, 1, 0) for place in places]

    def matches(self) -> list[Entry]:
        return [entry for path in sorted(glob.glob(self.path, recursive=True)) if (entry := _LocalPlace(path).entry())]

    def open(self) -> IO[bytes]:
        return self.local.open("rb")

    def create(self) -> IO[bytes]:
        self.local.parent.mkdir(parents=True, exist_ok=True)
        return self.local.open("wb")

    def rename(self, target: Place) -> None:
        self.local.replace(target.path)

    def delete(self) -> None:
        if self.local.is_dir() and not self.local.is_symlink():
            shutil.rmtree(self.local)
        else:
            self.local.unlink(missing_ok=True)

    def delete_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.local.rmdir()

    def fetched(self) -> contextlib.AbstractContextManager[Path]:
        return contextlib.nullcontext(self.local)

    def filled(self) -> contextlib.AbstractContextManager[Path]:
        self.local.parent.mkdir(parents=True, exist_ok=True)
        return contextlib.nullcontext(self.local)


class _HadoopPlace(Place):
    @property
    def _path(self) -> Any:
        return session()._jvm.org.apache.hadoop.fs.Path(self.path)  # type: ignore[union-attr]

    @property
    def _system(self) -> Any:
        return self._path.getFileSystem(session()._jsc.hadoopConfiguration())

    def qualified(self) -> str:
        return self._system.makeQualified(self._path).toString()

    def entry(self) -> Entry | None:
        system, path = self._system, self._path
        return _entry(system.getFileStatus(path)) if system.exists(path) else None

    def children(self) -> list[Entry]:
        entry = self.entry()
        listed = self._system.listStatus(self._path) if entry and entry.is_folder else []
        return sorted(map(_entry, listed), key=lambda entry: entry.place.path)

    def matches(self) -> list[Entry]:
        return [_entry(status) for status in self._system.globStatus(self._path) or []]

    def open(self) -> IO[bytes]:
        system, path = self._system, self._path
        return io.BufferedReader(_JavaReader(system.open(path), system.getFileStatus(path).getLen()), 1 << 16)

    def create(self) -> IO[bytes]:
        return io.BufferedWriter(_JavaWriter(self._system.create(self._path, True)), 1 << 20)

    def rename(self, target: Place) -> None:
        # Hadoop does not rename onto a file, and reports a failure only by its result.
        target.delete()
        if not self._system.rename(self._path, _HadoopPlace(target.path)._path):
            raise OSError(f"Cannot move {self} to {target}.")

    def delete(self) -> None:
        self._system.delete(self._path, True)

    def delete_if_empty(self) -> None:
        from py4j.protocol import Py4JJavaError

        with contextlib.suppress(Py4JJavaError):
            if (entry := self.entry()) and entry.is_folder:
                self._system.delete(self._path, False)

    @contextlib.contextmanager
    def fetched(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="corpusmill-") as scratch:
            copy = Path(scratch, self.name)
            self._system.copyToLocalFile(False, self._path, _HadoopPlace(f"file:{copy}")._path, True)
            yield copy

    @contextlib.contextmanager
    def filled(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="corpusmill-") as scratch:
            yield Path(scratch, "new")
            self._system.copyFromLocalFile(False, True, _HadoopPlace(f"file:{scratch}/new")._path, self._path)


def _entry(status: Any) -> Entry:
    place = _HadoopPlace(status.getPath().toString())
    return Entry(place, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)


class _JavaReader(io.RawIOBase):
    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size = stream, size

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._stream.seek(position := offset + (0, self._stream.getPos(), self._size)[whence])
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._stream.readNBytes(min(len(buffer), 1 << 24))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _JavaWriter(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(piece := bytearray(data[: 1 << 24]))
        return len(piece)

    def close(self) -> None:
        self._stream.close()
        super().close()

"""Training data on the driver's disk, so that one replica can train on more than fits in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterable
from typing import Any, Self

from corpusmill.base.corpus import Pair


class Spool:
    """Values kept by key in an unnamed local file, which one replica's threads stream from."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._file = tempfile.TemporaryFile(prefix="corpusmill-")  # noqa: SIM115 (closed on exit)
        self.places: dict[int, list[tuple[int, int]]] = {}
        for key, value in pairs:
            start = self._file.tell()
            pickle.dump(value, self._file, protocol=5)
            self.places.setdefault(key, []).append((start, self._file.tell() - start))
        self._file.flush()

    def read(self, place: tuple[int, int]) -> Any:
        return pickle.loads(os.pread(self._file.fileno(), place[1], place[0]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._file.close()

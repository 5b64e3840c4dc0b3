"""The map, shuffle and reduce that every method is written against, and their in-process form.

A method is a few pure functions that yield (key, value) pairs. `LocalCorpus` runs them on threads;
`corpusmill.spark` runs the very same functions in `mapInArrow`.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.base.documents import Documents, Texts
from corpusmill.base.errors import SettingsError
from corpusmill.base.folders import part_files
from corpusmill.base.threads import ahead_in_threads, cores, in_threads

Pair = tuple[int, Any]
Mapper = Callable[[Iterator[pa.Array]], Iterator[Pair]]
TableMapper = Callable[[Iterator[pa.RecordBatch]], Iterator[Pair]]
Combiner = Callable[[Iterator[Pair]], Iterator[Pair]]
Reducer = Callable[[int, Iterator[Any]], Iterator[Pair]]


class Shared(Protocol):
    """A read-only value that tasks use without carrying it."""

    @property
    def value(self) -> Any: ...


class Pairs(Protocol):
    """Pairs that are computed when asked for. Each value should stay far below 2 GB."""

    def collect(self) -> list[Pair]: ...

    def stream(self) -> Iterator[Pair]:
        """The pairs in order, without holding them all."""

    def shuffle(self, keys: int) -> "Groups":
        """Bring together the values of each key in `range(keys)`."""


class Groups(Protocol):
    def reduce(self, reducer: Reducer, only: range | None = None, combiner: Combiner | None = None) -> Pairs:
        """Run `reducer` on the values of each key that has any. Calls with `only` share one shuffle.

        With a `combiner`, each slot may take several keys in turn, and pass all their results through it.
        """


class Corpus(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks run at once."""

    @property
    def task_threads(self) -> int:
        """How many cores one task may use."""

    @property
    def shards(self) -> int:
        """Into how many keys to spread a sum over this corpus. With one, the driver sums it."""

    @property
    def is_in_process(self) -> bool: ...

    @property
    def is_one_machine(self) -> bool: ...

    def map(self, mapper: Mapper) -> Pairs:
        """Run `mapper` on each partition's batches of documents."""

    def map_table(self, table: pa.Table | str, mapper: TableMapper) -> Pairs:
        """The same on other rows: a table, or the URI of a job's `data/`."""

    def share(self, value: Any) -> contextlib.AbstractContextManager[Shared]: ...

    def require_memory(self, *, driver: int, task: int, result: int) -> None:
        """Refuse work that needs more bytes than there are in the driver, in a task, or for one job's results."""


class _Held(NamedTuple):
    value: Any


class _LocalPairs:
    def __init__(self, tasks: Sequence[Callable[[], Iterator[Pair]]]) -> None:
        self._tasks = tasks

    def collect(self) -> list[Pair]:
        return [pair for pairs in in_threads(lambda task: list(task()), self._tasks) for pair in pairs]

    def stream(self) -> Iterator[Pair]:
        return (pair for pairs in ahead_in_threads(lambda task: list(task()), self._tasks) for pair in pairs)

    def shuffle(self, keys: int) -> "LocalGroups":
        return LocalGroups(self.collect())


class LocalGroups:
    def __init__(self, pairs: list[Pair]) -> None:
        self._groups = defaultdict(list)
        for key, value in pairs:
            self._groups[key].append(value)

    def reduce(self, reducer: Reducer, only: range | None = None, combiner: Combiner | None = None) -> _LocalPairs:
        keys = [key for key in sorted(self._groups) if only is None or key in only]
        return _LocalPairs([partial(reducer, key, iter(self._groups[key])) for key in keys])


class LocalCorpus:
    is_in_process = is_one_machine = True
    task_threads = 1

    def __init__(self, texts: Texts) -> None:
        self.documents = Documents(texts)
        self.slots = self.shards = max(1, min(cores(), len(self.documents.chunks)))

    def map(self, mapper: Mapper) -> _LocalPairs:
        def run(slot: int) -> Iterator[Pair]:
            chunks = self.documents.chunks[slot :: self.slots]
            return mapper(batch for chunk in chunks for batch in self.documents.read(chunk))

        return _LocalPairs([partial(run, slot) for slot in range(self.slots)])

    def map_table(self, table: pa.Table | str, mapper: TableMapper) -> _LocalPairs:
        if isinstance(table, pa.Table):
            return _LocalPairs([partial(mapper, iter([batch])) for batch in table.to_batches(1 << 22)])

        def run(file: Path) -> Iterator[Pair]:
            yield from mapper(pq.ParquetFile(file).iter_batches(1 << 20))

        return _LocalPairs([partial(run, file) for file in part_files(table)])

    def share(self, value: Any) -> contextlib.AbstractContextManager[Shared]:
        return contextlib.nullcontext(_Held(value))

    def require_memory(self, *, driver: int, task: int, result: int) -> None:
        require_machine_memory(driver + task * self.slots)


def require_machine_memory(needed: int) -> None:
    if needed > (there := psutil.virtual_memory().total):
        raise SettingsError(
            f"This model needs {needed / 2**30:.1f} GiB of memory and this machine has {there / 2**30:.1f} GiB. "
            "Lower dim, raise min_count or set max_size."
        )

"""One round on several replicas: share the model, train a slice on each copy, and sum what changed.

The model and the deltas travel as bfloat16. The driver's model stays float32, so rounding never accumulates.
Nothing outside a task's result changes, so a retried task cannot count twice.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corpusmill.base.corpus import Corpus, Groups, Pair, Shared
from corpusmill.base.jit import kernel
from corpusmill.base.ragged import frozen
from corpusmill.base.simd import LANES, aligned_matrix, load, splat, store, total

# No broadcast or shuffled value comes near the JVM's limit of 2 GB for an array.
SHARD_BYTES = 128 << 20
# Up to this many tasks send their deltas straight to the driver, which beats a shuffle.
_DIRECT_TASKS = 2


class Slice(NamedTuple):
    """A worker's share of a round: the rows of the first matrices that it may change, and the training itself.

    Of the other matrices, it may change any row.
    """

    rows: Sequence[np.ndarray]
    train: Callable[[Sequence[np.ndarray]], np.ndarray]


class Change(NamedTuple):
    """The sum of the workers' deltas to a matrix, and how many workers changed each row."""

    total: np.ndarray
    workers: np.ndarray


class _Delta(NamedTuple):
    worker: int
    matrix: int
    rows: np.ndarray
    values: np.ndarray
    workers: np.ndarray


class _Shard(NamedTuple):
    matrix: int
    start: int
    stop: int
    width: int


def require_memory(corpus: Corpus, model_bytes: int, workers: int) -> None:
    if workers == 1:
        corpus.require_memory(driver=model_bytes * 3 // 2, task=0, result=0)
    else:
        task = model_bytes * (7 if workers > corpus.slots else 5) // 2
        corpus.require_memory(driver=4 * model_bytes, task=task, result=model_bytes * 11 // 10)


def train_replicas(
    corpus: Corpus,
    slices: Groups,
    keys: range,
    matrices: Sequence[np.ndarray],
    prepare: Callable[[int, Iterator[Any]], Slice],
) -> tuple[list[Change], np.ndarray]:
    """Train one replica for each key in `keys`. Returns each matrix's change, and the summed [loss, predictions]."""
    shards = []
    for index, matrix in enumerate(matrices):
        edges = np.linspace(0, len(matrix), 2 + matrix.nbytes // SHARD_BYTES).astype(int).tolist()
        shards += [_Shard(index, *rows, matrix.shape[1]) for rows in itertools.pairwise(edges)]
    changes = [_no_change(*matrix.shape) for matrix in matrices]
    losses = {}
    with contextlib.ExitStack() as stack:
        shared = [stack.enter_context(corpus.share(_to_bfloat16(matrices[s.matrix][s.start : s.stop]))) for s in shards]
        # Where replicas take turns on a slot, they sum their deltas before Spark has to carry them.
        combiner = partial(_sum_deltas, shards) if len(keys) > corpus.slots else None
        deltas = slices.reduce(partial(_train_replica, prepare, shards, shared), keys, combiner)
        if corpus.is_in_process:
            arriving: Any = deltas.stream()
        elif min(len(keys), corpus.slots) <= _DIRECT_TASKS:
            arriving = deltas.collect()
        else:
            arriving = deltas.shuffle(len(shards)).reduce(partial(_sum_shard, shards)).collect()
        for _, value in arriving:
            if isinstance(value, _Delta):
                _add(value, changes[value.matrix], 0)
            else:
                losses.update(value)
    return changes, sum((losses[worker] for worker in sorted(losses)), np.zeros(2))


def _no_change(rows: int, width: int) -> Change:
    return Change(aligned_matrix(rows, width), np.zeros(rows, np.int32))


def _to_bfloat16(matrix: np.ndarray) -> np.ndarray:
    packed = np.empty(matrix.shape, np.uint16)
    _convert(matrix, packed)
    return packed


def _train_replica(
    prepare: Callable[[int, Iterator[Any]], Slice],
    shards: list[_Shard],
    shared: list[Shared],
    key: int,
    blocks: Iterator[Any],
) -> Iterator[Pair]:
    work = prepare(key, blocks)
    shapes = {shard.matrix: (shard.stop, shard.width) for shard in shards}
    replica = [aligned_matrix(*shape) for shape in shapes.values()]
    wanted = [*work.rows, *(np.arange(len(matrix)) for matrix in replica[len(work.rows) :])]
    used = [wanted[s.matrix][slice(*np.searchsorted(wanted[s.matrix], [s.start, s.stop]))] for s in shards]
    for shard, base, rows in zip(shards, shared, used, strict=True):
        _copy_rows(frozen(base.value), shard.start, rows, replica[shard.matrix])
    yield 0, {key: work.train(replica)}
    for number, (shard, base, rows) in enumerate(zip(shards, shared, used, strict=True)):
        changed, values = np.empty(len(rows), np.int32), np.empty((len(rows), shard.width), np.uint16)
        count = _differences(frozen(base.value), shard.start, rows, replica[shard.matrix], changed, values)
        yield number, _Delta(key, shard.matrix, changed[:count], values[:count], np.ones(count, np.int32))


def _sum_shard(shards: list[_Shard], number: int, values: Iterator[Any]) -> Iterator[Pair]:
    # Float sums depend on their order, and the order of arrival varies.
    ordered = sorted(values, key=lambda value: getattr(value, "worker", -1))
    return _sum_deltas(shards, ((number, value) for value in ordered))


def _sum_deltas(shards: list[_Shard], pairs: Iterator[Pair]) -> Iterator[Pair]:
    """One delta for each shard, under the name of its first worker. Losses pass through."""
    sums: dict[int, tuple[int, Change]] = {}
    for number, value in pairs:
        shard = shards[number]
        if not isinstance(value, _Delta):
            yield number, value
            continue
        if number not in sums:
            sums[number] = value.worker, _no_change(shard.stop - shard.start, shard.width)
        _add(value, sums[number][1], shard.start)
    for number, (worker, change) in sums.items():
        shard, rows = shards[number], np.flatnonzero(change.workers).astype(np.int32)
        yield (
            number,
            _Delta(worker, shard.matrix, rows + shard.start, _to_bfloat16(change.total[rows]), change.workers[rows]),
        )


def _add(delta: _Delta, change: Change, first_row: int) -> None:
    _add_rows(frozen(delta.rows), frozen(delta.values), frozen(delta.workers), first_row, *change)


@kernel
def _convert(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(0, source.size, LANES):
        store(target, at, load(source, at))


@kernel
def _copy_rows(base: np.ndarray, first_row: int, rows: np.ndarray, replica: np.ndarray) -> None:
    width = base.shape[1]
    for row in rows:
        for d in range(0, width, LANES):
            store(replica, row * width + d, load(base, (row - first_row) * width + d))


@kernel
def _differences(
    base: np.ndarray, first_row: int, rows: np.ndarray, replica: np.ndarray, changed: np.ndarray, values: np.ndarray
) -> int:
    """Write the rows that differ from the base, and by how much. Returns their number."""
    width, count = base.shape[1], 0
    for row in rows:
        squares = splat(0)
        for d in range(0, width, LANES):
            difference = load(replica, row * width + d) - load(base, (row - first_row) * width + d)
            store(values, count * width + d, difference)
            squares += difference * difference
        changed[count] = row
        count += total(squares) != 0
    return count


@kernel
def _add_rows(
    rows: np.ndarray, values: np.ndarray, workers: np.ndarray, first_row: int, totals: np.ndarray, counts: np.ndarray
) -> None:
    width = totals.shape[1]
    for at in range(len(rows)):
        row = np.int64(rows[at]) - first_row
        counts[row] += workers[at]
        for d in range(0, width, LANES):
            store(totals, row * width + d, load(totals, row * width + d) + load(values, at * width + d))

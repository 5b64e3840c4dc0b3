"""Training GloVe (Pennington, Socher and Manning, 2014), on one replica or on several."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.base.corpus import Corpus, Groups, Pair, Pairs
from corpusmill.base.errors import InputError
from corpusmill.base.monitor import Monitor
from corpusmill.base.partials import gathered
from corpusmill.base.ragged import Ragged
from corpusmill.base.simd import LANES, aligned_matrix
from corpusmill.base.threads import ahead_in_threads, in_threads
from corpusmill.counts.cooccurrence import NO_PAIRS, counted_cells
from corpusmill.embeddings.glove_step import BIAS, BIAS_SQUARES, USE, VECTOR_SQUARES, train_tiles
from corpusmill.embeddings.merge import merge_by_curvature, merge_mean, representative_rows, second_moment, shrinkage
from corpusmill.embeddings.replicas import Change, Slice, require_memory, train_replicas
from corpusmill.embeddings.rounds import Run, Schedule, choose_threads, randomize
from corpusmill.embeddings.settings import GloVe
from corpusmill.embeddings.spool import Spool
from corpusmill.embeddings.tiles import Tiles, Tiling, assemble, cut, together
from corpusmill.text.lexicon import Lexicon

_RATE = 0.1
_ROUNDS_PER_EPOCH = 2
# A task holds its cells in memory: up to one for each pair of words in a window, at 8 bytes.
_LARGEST_SLICE_TOKENS = 20_000_000
_CHUNK_CELLS = 250_000
# A margin for biases and word vectors that correct the same error. With 1, quality collapses; 4 and 16 are alike.
_STIFFNESS = 6


class Trainer:
    def __init__(self, settings: GloVe, vocabulary: Lexicon, corpus: Corpus, monitor: Monitor) -> None:
        self._settings, self._vocabulary, self._corpus, self._monitor = settings, vocabulary, corpus, monitor
        self._run, self._tokens = Run(settings, vocabulary, corpus, monitor), int(vocabulary.counts.sum())
        workers, row_bytes = self._run.workers, aligned_matrix(1, settings.dim).nbytes
        rounds = max(_ROUNDS_PER_EPOCH, self._tokens // (workers * _LARGEST_SLICE_TOKENS)) if workers > 1 else 1
        tiling = Tiling.plan(len(vocabulary), row_bytes, workers, rounds, settings.seed)
        self._tiling = tiling._replace(rounds=min(rounds, tiling.bands))
        self._schedule = Schedule(settings.epochs, self._tiling.rounds, workers)
        rows, self._rate = tiling.bands * tiling.band_rows, settings.learning_rate or _RATE
        require_memory(corpus, 2 * rows * (row_bytes + 16), workers)
        # Four words' numbers share a row, so that they travel between replicas as vectors do.
        self._matrices = [aligned_matrix(*shape) for shape in [(rows, settings.dim)] * 2 + [(-(-rows // 4), LANES)] * 2]
        for side in range(2):
            randomize(self._matrices[side][:, : settings.dim], 0.5 / settings.dim, 2 * settings.seed + side)
            self._matrices[2 + side].reshape(-1, 4)[:, [VECTOR_SQUARES, BIAS_SQUARES]] = 1
        self._step = partial(train_tiles, rate=self._rate, x_max=settings.x_max, alpha=settings.alpha, dim=settings.dim)

    def train(self) -> tuple[np.ndarray, list[float]]:
        """Returns each word's vector plus its context vector, and each epoch's mean loss."""
        with contextlib.ExitStack() as stack:
            pieces = self._pieces(stack)
            if self._run.workers == 1:
                run_round = partial(self._epoch_alone, stack.enter_context(self._spooled(pieces)))
            else:
                run_round = partial(self._round_together, pieces.shuffle(self._tiling.keys))
            # Several times the loss of zeros against the largest cell that there could be.
            hopeless = 2 * np.log(self._tokens * sum(self._settings.window)) ** 2
            words, contexts, *numbers = self._matrices
            losses = self._run.train(self._schedule, (words, contexts), run_round, self._rate, hopeless, numbers)
        if not any(losses):
            raise InputError(NO_PAIRS)
        places = self._tiling.places, slice(self._settings.dim)
        return words[places] + contexts[places], losses

    def _pieces(self, stack: contextlib.ExitStack) -> Pairs:
        earlier: Any = self._settings.cooccurrence
        self._monitor.progress("Counting pairs" if earlier is None else "Reading pairs")
        if earlier is not None:
            return self._corpus.map_table(earlier.located(), partial(_cut_all, self._tiling))
        settings = self._settings.replace(vocabulary=None)
        return stack.enter_context(counted_cells(settings, self._vocabulary, self._corpus, partial(cut, self._tiling)))

    def _spooled(self, pieces: Pairs) -> Spool:
        """Each diagonal on disk, in chunks of whole tiles."""

        def chunks(key: int) -> list[Pair]:
            tiles = assemble(self._tiling, key, map(arrived.read, arrived.places[key]))
            # An even number for most counts of cores, and the same whatever the count.
            parts = np.array_split(
                np.arange(len(tiles.numbers)), 4 * (1 + len(tiles.cells.values) // (4 * _CHUNK_CELLS))
            )
            return [(key, Tiles(tiles.numbers[p], tiles.cells.slice(p[0], p[-1] + 1))) for p in parts if len(p)]

        with Spool(pieces.stream()) as arrived:
            self._monitor.progress("Shuffling pairs")
            return Spool(pair for pairs in ahead_in_threads(chunks, sorted(arrived.places)) for pair in pairs)

    def _epoch_alone(self, spool: Spool, index: int) -> np.ndarray:
        def train(place: Any) -> np.ndarray:
            return self._step(self._matrices, self._tiling, spool.read(place))

        keys, threads = (
            np.random.default_rng([self._settings.seed, index]).permutation(sorted(spool.places)),
            choose_threads(self._settings),
        )
        return sum((each for key in keys for each in in_threads(train, spool.places[key], threads)), np.zeros(2))

    def _round_together(self, slices: Groups, index: int) -> np.ndarray:
        (warm, replicated), seed = self._run.slices(self._schedule, index), (self._settings.seed, index)
        measured = np.zeros(2)
        if warm and (groups := [t for _, t in slices.reduce(partial(_assembled, self._tiling), only=warm).stream()]):
            threads = choose_threads(self._settings)
            measured += _train_diagonals(self._step, self._tiling, together(groups), seed, threads, self._matrices)
        if replicated:
            threads = choose_threads(self._settings, self._corpus.task_threads)
            prepare = partial(_prepare_slice, self._step, self._tiling, seed, threads)
            self._matrices[3].reshape(-1, 4)[:, USE] = 0
            changes, replicas = train_replicas(self._corpus, slices, replicated, self._matrices, prepare)
            self._merge(changes)
            measured += replicas
        return measured

    def _merge(self, changes: Sequence[Change]) -> None:
        """Word rows have one owner and accumulators are sums, so only context vectors and biases need the rule."""
        words, contexts, word_numbers, context_numbers = self._matrices
        words += changes[0].total
        word_numbers += changes[2].total
        numbers, moved = (matrix.reshape(-1, 4)[: len(contexts)] for matrix in (context_numbers, changes[3].total))
        numbers[:, VECTOR_SQUARES:] += moved[:, VECTOR_SQUARES:]
        workers, use = np.maximum(changes[1].workers, 1), moved[:, USE] * _STIFFNESS
        if self._settings.merge == "mean":
            merge_mean(contexts, changes[1])
            numbers[:, BIAS] += moved[:, BIAS] / workers
            return
        numbers[:, BIAS] += moved[:, BIAS] * shrinkage(use / np.sqrt(numbers[:, BIAS_SQUARES]), workers)
        # Nearly all of a word's weight is in cells above x_max, whose number grows more slowly than its count.
        met = words[self._tiling.places[representative_rows(self._vocabulary.counts**0.75)]]
        merge_by_curvature(
            contexts, changes[1], use * self._rate / np.sqrt(numbers[:, VECTOR_SQUARES]), second_moment(met)
        )


def _cut_all(tiling: Tiling, batches: Iterator[pa.RecordBatch]) -> Iterator[Pair]:
    for waiting in gathered(batches, len, 8 * _CHUNK_CELLS):
        yield from cut(tiling, 0, pa.concat_batches(waiting))


def _assembled(tiling: Tiling, key: int, pieces: Iterator[Ragged]) -> Iterator[Pair]:
    yield key, assemble(tiling, key, pieces)


def _train_diagonals(
    step: Callable[..., np.ndarray],
    tiling: Tiling,
    tiles: Tiles,
    seed: Any,
    threads: int,
    matrices: Sequence[np.ndarray],
) -> np.ndarray:
    def train(rows: np.ndarray) -> np.ndarray:
        return step(matrices, tiling, Tiles(tiles.numbers[rows], tiles.cells.take(rows)))

    diagonals, measured = tiles.numbers // tiling.bands, np.zeros(2)
    for diagonal in np.random.default_rng(seed).permutation(np.unique(diagonals)):
        measured += sum(in_threads(train, np.array_split(np.flatnonzero(diagonals == diagonal), threads), threads))
    return measured


def _prepare_slice(
    step: Callable[..., np.ndarray], tiling: Tiling, seed: Any, threads: int, key: int, pieces: Iterator[Ragged]
) -> Slice:
    tiles, rows = assemble(tiling, key, pieces), np.arange(tiling.bands * tiling.band_rows)
    own = rows[rows // tiling.band_rows % tiling.workers == key % tiling.workers]
    used = own, rows, np.unique(own // 4), np.unique(rows // 4)
    return Slice(used, partial(_train_diagonals, step, tiling, tiles, (*seed, key), threads))

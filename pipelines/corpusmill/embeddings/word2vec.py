"""Training Word2Vec and FastText, on one replica or on several."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corpusmill.base.corpus import Corpus, Groups, Pair, Shared
from corpusmill.base.errors import SettingsError
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged
from corpusmill.base.simd import aligned_matrix
from corpusmill.base.threads import in_threads
from corpusmill.counts.vocabulary import known_words
from corpusmill.embeddings.dealing import Deal, deal
from corpusmill.embeddings.merge import mean_rows, merge_by_curvature, merge_mean, representative_rows, second_moment
from corpusmill.embeddings.objectives import build_objective, learning_rate
from corpusmill.embeddings.prediction import Objective
from corpusmill.embeddings.replicas import Change, Slice, require_memory, train_replicas
from corpusmill.embeddings.rounds import Run, Schedule, choose_threads, randomize
from corpusmill.embeddings.sampling import seed_for
from corpusmill.embeddings.settings import Predictive
from corpusmill.embeddings.spool import Spool
from corpusmill.embeddings.subwords import compose
from corpusmill.embeddings.windows import train_block
from corpusmill.text.lexicon import Lexicon

_ROUND_TOKENS = 5_000_000
_ROUNDS_PER_EPOCH = (4, 64)
# A task holds its slice in memory.
_LARGEST_SLICE_TOKENS = 50_000_000
# A typical slope of the sigmoid, times a margin for rows that move together. Chosen by measurement.
_STIFFNESS = 0.33


class Trainer:
    """Holds the two matrices, which `train` changes in place. `parts` is each word's input rows, or NO_ROWS."""

    def __init__(
        self,
        settings: Predictive,
        vocabulary: Lexicon,
        parts: Ragged,
        input_rows: int,
        corpus: Corpus,
        monitor: Monitor,
        train_block: Callable[..., np.ndarray] = train_block,
    ) -> None:
        if np.count_nonzero(vocabulary.counts) < 2:
            raise SettingsError(f"min_count={settings.min_count} leaves one word; training needs two. Lower min_count.")
        self._settings, self._vocabulary, self._corpus, self._monitor = settings, vocabulary, corpus, monitor
        self._objective, self._usage = build_objective(settings, vocabulary.counts, parts)
        self._run = Run(settings, vocabulary, corpus, monitor)
        require_memory(
            corpus, (input_rows + len(vocabulary)) * aligned_matrix(1, settings.dim).nbytes, self._run.workers
        )
        self.inputs, self.outputs = (
            aligned_matrix(input_rows, settings.dim),
            aligned_matrix(len(vocabulary), settings.dim),
        )
        randomize(self.inputs[:, : settings.dim], 1 / settings.dim, settings.seed)
        self._matrices = [self.inputs, self.outputs]
        self._tokens = int(vocabulary.counts.sum())
        if settings.round_tokens:
            rounds = -(-self._tokens // settings.round_tokens)
        else:
            rounds = int(np.clip(round(self._tokens / _ROUND_TOKENS), *_ROUNDS_PER_EPOCH))
            rounds = max(rounds, self._tokens // (self._run.workers * _LARGEST_SLICE_TOKENS))
        self._schedule = Schedule(settings.epochs, rounds, self._run.workers)
        self._plan = _Plan(self._schedule, learning_rate(settings), settings.seed, train_block)

    def train(self) -> list[float]:
        """Returns each epoch's mean loss."""
        schedule, corpus, settings = self._schedule, self._corpus, self._settings
        self._monitor.progress("Shuffling documents")
        with contextlib.ExitStack() as stack:
            reading = stack.enter_context(corpus.share((settings.replace(start_from=None), self._vocabulary)))
            plan = Deal.plan(self._tokens, schedule.rounds_per_epoch, schedule.workers, settings.seed)
            blocks = deal(corpus, partial(known_words, reading), plan, is_for_driver=schedule.workers == 1)
            if schedule.workers == 1:
                run_round = partial(self._round_alone, stack.enter_context(Spool(blocks.stream())))
            else:
                objective = stack.enter_context(corpus.share(self._objective))
                run_round = partial(self._round_together, blocks.shuffle(plan.slices), objective)
            # Several times the loss of a model that knows nothing.
            hopeless = 4 * max(self._usage.targets, np.log(len(self._vocabulary)))
            return self._run.train(schedule, (self.inputs, self.outputs), run_round, self._plan.rate, hopeless)

    def _round_alone(self, spool: Spool, index: int) -> np.ndarray:
        places = [place for key in self._schedule.slices(index) for place in spool.places.get(key, [])]
        threads = choose_threads(self._settings)
        return _train_blocks(self._plan, self._objective, index, places, spool.read, threads, self._matrices)

    def _round_together(self, slices: Groups, objective: Shared, index: int) -> np.ndarray:
        (warm, keys), measured = self._run.slices(self._schedule, index), np.zeros(2)
        if warm:
            with Spool(slices.reduce(_in_order, only=warm).stream()) as spool:
                measured = self._round_alone(spool, index)
        return measured + self._replicate(slices, keys, objective, index) if keys else measured

    def _replicate(self, slices: Groups, keys: range, objective: Shared, index: int) -> np.ndarray:
        threads = choose_threads(self._settings, self._corpus.task_threads)
        prepare = partial(_prepare_slice, self._plan, objective, index, threads)
        changes, measured = train_replicas(self._corpus, slices, keys, self._matrices, prepare)
        if self._settings.merge == "mean":
            for matrix, change in zip(self._matrices, changes, strict=True):
                merge_mean(matrix, change)
        else:
            share_of_epoch = len(keys) / (self._schedule.rounds_per_epoch * self._schedule.workers)
            rate = np.mean(self._plan.rates(index, 0, 1)) * share_of_epoch
            self._merge(float(rate), changes)
        return measured

    def _merge(self, rate: float, changes: Sequence[Change]) -> None:
        """An input row's curvature comes from the outputs that it meets, and an output row's from the inputs.

        One of n rows in a mean meets 1/n of the curvature if it moves alone, and all of it if the n move together. The
        powers of n here lie between the two, where measurement put them.
        """
        usage, parts, step = self._usage, self._objective.parts, rate * _STIFFNESS
        uses = usage.contexts ** (0.25 if self._objective.is_cbow else 1)
        hidden_moment = self._hidden_moment(changes, uses)
        if len(self.inputs):
            steps = usage.words * usage.targets * step * uses
            if parts.rows:
                steps = np.bincount(
                    parts.values, np.repeat(steps / parts.lengths**0.5, parts.lengths), len(self.inputs)
                )
            met = mean_rows(self.outputs, changes[1], representative_rows(usage.outputs))
            merge_by_curvature(self.inputs, changes[0], steps, second_moment(met))
        merge_by_curvature(self.outputs, changes[1], usage.outputs * step, hidden_moment)

    def _hidden_moment(self, changes: Sequence[Change], uses: float) -> np.ndarray:
        """The second moment of the vectors that an output meets in one window, summed."""
        words = representative_rows(self._usage.words)
        if self._objective.parts.rows:
            parts = self._objective.parts.take(words)
            rows, places = np.unique(parts.values, return_inverse=True)
            hidden = compose(mean_rows(self.inputs, changes[0], rows), Ragged(places, parts.offsets))
        else:
            hidden = mean_rows(self.inputs, changes[0], words)
        if self._objective.is_cbow:
            centre = hidden.mean(axis=0)
            hidden = centre + (hidden - centre) / np.float32(self._usage.contexts**0.5)
        return second_moment(hidden) * np.float32(uses)


class _Plan(NamedTuple):
    schedule: Schedule
    rate: float
    seed: int
    train_block: Callable[..., np.ndarray]

    def rates(self, index: int, part: int, parts: int) -> tuple[float, float]:
        """The learning rate at the start and the end of one part of a round. It falls linearly to nearly 0."""
        first, last = (self.rate * max(1 - (index + p / parts) / self.schedule.rounds, 1e-4) for p in (part, part + 1))
        return first, last


def _in_order(key: int, blocks: Iterator[Any]) -> Iterator[Pair]:
    return ((key, block) for block in sorted(blocks, key=lambda block: block[0]))


def _train_blocks(
    plan: _Plan,
    objective: Objective,
    index: int,
    places: Sequence[Any],
    read: Callable[[Any], tuple[int, Ragged]],
    threads: int,
    matrices: Sequence[np.ndarray],
) -> np.ndarray:
    """Train one replica on some blocks, in a seeded order. Threads share the replica without locks."""
    order = np.random.default_rng([plan.seed, index]).permutation(len(places))

    def train(turn: int) -> np.ndarray:
        number, block = read(places[order[turn]])
        rates, seed = plan.rates(index, turn, len(places)), seed_for(plan.seed, index, number)
        return plan.train_block(matrices, objective, block, rates, seed, max(1, min(threads, len(places))))

    return sum(in_threads(train, range(len(places)), threads), np.zeros(2))


def _prepare_slice(plan: _Plan, shared: Shared, index: int, threads: int, key: int, arriving: Iterator[Any]) -> Slice:
    objective, blocks = shared.value, [block for _, block in _in_order(key, arriving)]
    is_used = np.zeros(len(objective.keep), bool)
    for _, block in blocks:
        is_used[block.values] = True
    rows = np.flatnonzero(is_used)
    if objective.parts.rows:
        rows = np.flatnonzero(np.bincount(objective.parts.take(rows).values))
    train = partial(_train_blocks, plan, objective, index, blocks, lambda block: block, threads)
    return Slice((rows,), train)

"""Dealing a corpus out into shuffled blocks of word ids.

Real corpora come sorted by date or language, which ruins both the falling learning rate and the merge of replicas.
A document's place depends only on its words and the seed, so the blocks are the same however the corpus was
partitioned, and the same again when Spark retries a task.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.base.corpus import Corpus, Pair, Pairs
from corpusmill.base.partials import gathered, rows_by_key
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import PADDING, stable_hashes
from corpusmill.counts.pairs import OpenReader

# A longer document is cut into pieces, so that one giant text still spreads over threads and workers.
SEGMENT_TOKENS = 10_000
_BLOCK_TOKENS = 32_768
_BUFFER_TOKENS = 2_000_000
_BUCKET_BLOCKS = 64
_MOST_BUCKETS = 4096


class Deal(NamedTuple):
    """A slice is a worker's blocks in one round. A bucket is the run of blocks that one task shuffles together."""

    rounds: int
    workers: int
    blocks: int
    bucket_blocks: int
    seed: int

    @classmethod
    def plan(cls, tokens: int, rounds: int, workers: int, seed: int) -> "Deal":
        slices = rounds * workers
        blocks = slices * -(-tokens // (slices * _BLOCK_TOKENS))
        return cls(rounds, workers, blocks, max(_BUCKET_BLOCKS, -(-blocks // _MOST_BUCKETS)), seed)

    @property
    def slices(self) -> int:
        return self.rounds * self.workers

    def slice_of(self, block: int) -> int:
        """A bucket's blocks go to one round after another, since it holds all the copies of a repeated document."""
        return block % self.rounds * self.workers + block // self.rounds % self.workers

    @property
    def buckets(self) -> int:
        return -(-self.blocks // self.bucket_blocks)


def deal(corpus: Corpus, open_reader: OpenReader, plan: Deal, is_for_driver: bool) -> Pairs:
    """Pairs of (slice, (block number, block))."""
    # One key is shuffled on the driver, where the blocks would then stay, and the replicas with them.
    keys = plan.buckets if is_for_driver else max(2, plan.buckets)
    return corpus.map(partial(_to_buckets, open_reader, plan)).shuffle(keys).reduce(partial(_to_blocks, plan))


def _segments(documents: Ragged) -> Ragged:
    """Documents cut to SEGMENT_TOKENS, without the empty ones."""
    pieces = -(-documents.lengths // SEGMENT_TOKENS)
    within = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    starts = np.repeat(documents.offsets[:-1], pieces) + within * SEGMENT_TOKENS
    return Ragged(documents.values, np.append(starts, len(documents.values)))


def _hashes(documents: Ragged, seed: int) -> np.ndarray:
    data = np.concatenate([documents.values.view(np.uint8), np.zeros(PADDING, np.uint8)])
    return stable_hashes(Ragged(data, 4 * documents.offsets), seed)


def _to_buckets(open_reader: OpenReader, plan: Deal, batches: Iterator[pa.Array]) -> Iterator[Pair]:
    for waiting in gathered(map(open_reader(), batches), lambda documents: len(documents.values), _BUFFER_TOKENS):
        documents = _segments(Ragged.concatenate(waiting))
        hashes = _hashes(documents, plan.seed)
        for bucket, rows in rows_by_key(hashes % np.uint64(plan.blocks) // np.uint64(plan.bucket_blocks), plan.buckets):
            if len(rows):
                yield bucket, (documents.take(rows), hashes[rows])


def _to_blocks(plan: Deal, bucket: int, parts: Iterator[tuple[Ragged, np.ndarray]]) -> Iterator[Pair]:
    pieces, hashes = zip(*parts, strict=True)
    documents = Ragged.concatenate(pieces)
    # Sorting forgets the order of arrival. Shuffling then parts the copies of a repeated document.
    order = np.random.default_rng([plan.seed, bucket]).permutation(np.argsort(np.concatenate(hashes)))
    numbers = range(bucket * plan.bucket_blocks, min((bucket + 1) * plan.bucket_blocks, plan.blocks))
    lengths = documents.lengths[order]
    ends = np.searchsorted(np.cumsum(lengths) - lengths, np.linspace(0, lengths.sum(), len(numbers) + 1)[1:-1])
    for number, rows in zip(numbers, np.split(order, ends), strict=True):
        if len(rows):
            yield plan.slice_of(number), (number, documents.take(rows))

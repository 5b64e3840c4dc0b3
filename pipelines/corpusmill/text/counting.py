"""The map-reduce that counts tokens, for vocabularies, phrases and BPE alike.

Each partition sums its own counts and sends every shard that shard's distinct tokens. A shard sums and prunes them,
so only the survivors reach the driver.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.base.corpus import Corpus, Pair
from corpusmill.base.documents import count_empty
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.jit import kernel
from corpusmill.base.monitor import Monitor
from corpusmill.base.partials import rows_by_key
from corpusmill.base.ragged import grown
from corpusmill.base.sorting import byte_order
from corpusmill.base.strings import StringTable, stable_hashes, whole_strings
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.streams import BoundedStream, Stream

# Ids are int32, and the driver holds the vocabulary.
MOST_TOKENS = 200_000_000


class Pruning(NamedTuple):
    """Document frequencies are counts if int and shares if float. Tokens in `always` pass every test."""

    min_count: int = 1
    min_df: float = 1
    max_df: float | None = None
    max_size: int | None = None
    always: pa.Array | None = None


class Counts(NamedTuple):
    tokens: pa.Array
    # A row a token: its count and its document frequency.
    numbers: np.ndarray
    # Sums over the corpus, the same in every shard once summed.
    corpus: Counter[str]
    longest: int
    # How many tokens there were, and were left after each test; sums over shards.
    survivors: Counter[str]
    highest: int = 0

    def take(self, rows: np.ndarray) -> "Counts":
        return self._replace(tokens=self.tokens.take(rows), numbers=self.numbers[rows])


class Counted(NamedTuple):
    """The tokens that passed, in no order."""

    lexicon: Lexicon
    survivors: Counter[str]
    highest_count: int


def count_tokens(corpus: Corpus, open_stream: Callable[[], Stream], pruning: Pruning) -> Counted:
    shards = corpus.shards
    partials = corpus.map(partial(_count_partition, open_stream, shards))
    pruned = partials.shuffle(shards).reduce(partial(_sum_and_prune, pruning, MOST_TOKENS // shards))
    if pruning.max_size and shards > 1 and not corpus.is_in_process:
        # Any shard may hold all of the commonest tokens, so together they send far more than the driver will keep.
        pruned = pruned.shuffle(2).reduce(partial(_keep_commonest, pruning))
    counts = _commonest(_concatenate([part for _, part in pruned.collect()]), pruning)
    totals = {name: counts.corpus[name] for name in ("documents", "empty_documents", "tokens")}
    lexicon = Lexicon(counts.tokens, *counts.numbers.T.copy(), totals | {"longest_document": counts.longest})  # type: ignore[call-arg]
    return Counted(lexicon, counts.survivors, counts.highest)


def require_tokens(found: Lexicon) -> None:
    if not found.corpus["documents"]:
        raise InputError("The corpus has no documents.")
    if not found.corpus["tokens"]:
        raise InputError(
            f"None of the {found.corpus['documents']} documents has a token. Check the text and tokenizer."
        )


def common_tokens(settings: Any, corpus: Corpus, monitor: Monitor) -> Lexicon:
    """The tokenizer's tokens that occur `min_count` times or more, in no order."""
    monitor.progress("Counting tokens")
    found = count_tokens(corpus, settings.tokenizer.stream, Pruning(settings.min_count)).lexicon
    require_tokens(found)
    return found


def frequency_order(tokens: pa.Array, counts: np.ndarray) -> np.ndarray:
    """Commonest first, ties by token."""
    order = byte_order(tokens)
    behind = counts.max(initial=0) - counts[order]
    if behind.max(initial=0) >= 2**31:
        return order[np.argsort(behind, kind="stable")]
    return order[np.sort(behind << 32 | np.arange(len(order))) & 0xFFFFFFFF]


def _count_partition(open_stream: Callable[[], Stream], shards: int, batches: Iterator[pa.Array]) -> Iterator[Pair]:
    stream, table = BoundedStream(open_stream), StringTable()
    numbers, totals, longest = np.zeros((0, 3), np.int64), Counter[str](), 0

    def flush() -> Iterator[Pair]:
        counts = Counts(table.strings(), numbers[: len(table), :2], totals, longest, Counter())
        owners = stable_hashes(table.text()) % np.uint64(shards)
        used = np.flatnonzero(counts.numbers[:, 0])
        for shard, rows in rows_by_key(owners[used], shards):
            yield shard, counts.take(used[rows])

    for batch in batches:
        ids, latest = stream.read(batch)
        if latest is not table:
            if totals:
                yield from flush()
            table, numbers, totals = latest, np.zeros((0, 3), np.int64), Counter()
        numbers = grown(numbers, len(table))
        _add_counts(ids.values, ids.offsets, totals["documents"], numbers)
        totals.update(documents=ids.rows, empty_documents=count_empty(batch), tokens=len(ids.values))
        longest = max(longest, int(ids.lengths.max()))
    yield from flush()


@kernel
def _add_counts(ids: np.ndarray, offsets: np.ndarray, documents_before: int, numbers: np.ndarray) -> None:
    """numbers[t] holds token t's count, its document frequency, and the last document (from 1) that held it."""
    for document in range(len(offsets) - 1):
        stamp = documents_before + document + 1
        for token in ids[offsets[document] : offsets[document + 1]]:
            row = np.uint32(token)
            numbers[row, 0] += 1
            numbers[row, 1] += numbers[row, 2] != stamp
            numbers[row, 2] = stamp


@kernel
def _add_rows(ids: np.ndarray, numbers: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(ids)):
        sums[ids[row], 0] += numbers[row, 0]
        sums[ids[row], 1] += numbers[row, 1]


def _sum_and_prune(pruning: Pruning, most: int, _shard: int, parts: Iterator[Counts]) -> Iterator[Pair]:
    table, sums, totals, longest = StringTable(), np.zeros((0, 2), np.int64), Counter[str](), 0
    for part in parts:
        table.reserve(len(part.tokens))
        ids = table.intern(whole_strings(part.tokens))
        sums = grown(sums, len(table))
        _add_rows(ids, np.array(part.numbers), sums)
        totals.update(part.corpus)
        longest = max(longest, part.longest)
    counts, frequencies = sums[: len(table)].T

    def in_documents(frequency: float) -> float:
        return frequency * totals["documents"] if isinstance(frequency, float) else frequency

    tests = {"min_count": counts >= pruning.min_count, "min_df": frequencies >= in_documents(pruning.min_df)}
    if pruning.max_df is not None:
        tests["max_df"] = frequencies <= in_documents(pruning.max_df)
    passes, survivors = np.ones(len(table), bool), Counter(distinct=len(table), occurrences=int(counts.sum()))
    for name, test in tests.items():
        passes &= test
        survivors[name] = int(np.count_nonzero(passes))
    if pruning.always is not None:
        found = table.find(whole_strings(pruning.always))
        passes[found[found >= 0]] = True
    if np.count_nonzero(passes) > most and (pruning.max_size or MOST_TOKENS + 1) > MOST_TOKENS:
        raise SettingsError(f"The vocabulary would pass {MOST_TOKENS:,} tokens. Raise min_count, or set max_size.")
    summed = Counts(table.strings(), sums[: len(table)], totals, longest, survivors, int(counts.max(initial=0)))
    yield 0, _commonest(summed if passes.all() else summed.take(np.flatnonzero(passes)), pruning)


def _keep_commonest(pruning: Pruning, _key: int, parts: Iterator[Counts]) -> Iterator[Pair]:
    best = next(parts)
    for part in parts:
        best = _commonest(_concatenate([best, part]), pruning)
    yield 0, best


def _concatenate(shards: Iterable[Counts]) -> Counts:
    parts = [Counts(pa.array([], pa.large_string()), np.zeros((0, 2), np.int64), Counter(), 0, Counter()), *shards]
    return parts[-1]._replace(
        tokens=pa.concat_arrays([part.tokens for part in parts]),
        numbers=np.concatenate([part.numbers for part in parts]),
        survivors=sum((part.survivors for part in parts), Counter[str]()),
        highest=max(part.highest for part in parts),
    )


def _commonest(counts: Counts, pruning: Pruning) -> Counts:
    size = pruning.max_size
    if size is None or len(counts.tokens) <= size:
        return counts
    candidates = np.flatnonzero(counts.numbers[:, 0] >= np.partition(counts.numbers[:, 0], -size)[-size])
    kept = candidates[frequency_order(counts.tokens.take(candidates), counts.numbers[candidates, 0])[:size]]
    if pruning.always is not None:
        found = StringTable(pruning.always).find(whole_strings(counts.tokens))
        kept = np.union1d(kept, np.flatnonzero(found >= 0))
    return counts.take(kept)

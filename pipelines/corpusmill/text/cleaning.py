"""Cleaning a corpus: what is worked out for each text, and the whole of it for texts in memory."""

import hashlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.corpus import Corpus, LocalCorpus, Pair, Pairs
from corpusmill.base.documents import Documents, Texts, is_text
from corpusmill.base.model import Contents, Model
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans, padded_bytes, stable_hashes
from corpusmill.base.threads import cores, in_threads
from corpusmill.text.repair import repaired
from corpusmill.text.settings import Clean, Words
from corpusmill.text.signatures import Signatures, sign, stars, to_buckets, to_edges
from corpusmill.text.streams import Numbering

TOO_SHORT, TOO_LONG, DUPLICATE, NEAR_DUPLICATE = "too_short", "too_long", "duplicate", "near_duplicate"
# `reason` is set where a length filter removes the text, and `node` where it has words to compare.
MARKS = pa.schema([("digest", pa.binary()), ("node", pa.int64()), ("reason", pa.string())])


class Cleaned(NamedTuple):
    """`positions` are those of the kept texts. `removed` has each other `position`, its `reason` and `duplicate_of`."""

    texts: list[Any]
    positions: np.ndarray
    removed: pa.Table


class Examiner:
    """Looks at repaired texts, on one thread."""

    def __init__(self, settings: Clean) -> None:
        self._settings, self._reader = settings, Numbering(Words().stream, _hash_words, np.uint64)

    def _read(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray, Signatures | None]:
        """Which texts are too short, which too long, and for near-duplicates their signatures."""
        settings, (words, hashes) = self._settings, self._reader.read(texts)
        signed = sign(words, hashes, settings.shingle, settings.similarity) if settings.deduplicate == "near" else None
        if signed is not None:
            signed.nodes[words.lengths == 0] = -1
        return words.lengths < settings.min_words, words.lengths > (settings.max_words or np.inf), signed

    def marks(self, texts: pa.Array) -> list[pa.Array]:
        is_short, is_long, signed = self._read(texts)
        reasons = pa.array([TOO_SHORT, TOO_LONG]).take(pa.array(is_long.astype(np.int8), mask=~(is_short | is_long)))
        nodes = np.full(len(texts), -1) if signed is None else signed.nodes
        return [_digests(texts), pa.array(nodes, mask=nodes < 0), reasons]

    def buckets(self, texts: pa.Array, shards: int) -> Iterator[Pair]:
        is_short, is_long, signed = self._read(texts)
        assert signed is not None
        is_compared = ~(is_short | is_long) & (signed.nodes >= 0)
        return to_buckets(Signatures(*(part[is_compared] for part in signed)), shards)


def _hash_words(words: Spans) -> np.ndarray:
    return stable_hashes(Ragged(words.data, np.append(words.starts, words.ends[-1])))


def _digests(texts: pa.Array) -> pa.Array:
    """128 bits that nobody can make collide, since equal digests remove a text unread."""
    if not is_text(texts.type):
        # No UTF-8 string holds this byte.
        texts = pc.binary_join(texts.cast(pa.large_list(pa.large_binary())), pa.scalar(b"\xff", pa.large_binary()))
    data, offsets = padded_bytes(texts)
    edges, view = offsets.tolist(), data.data
    return pa.array([hashlib.sha256(view[a:b]).digest()[:16] for a, b in itertools.pairwise(edges)], pa.binary())


def _to_buckets(settings: Clean, shards: int, batches: Iterator[pa.Array]) -> Iterator[Pair]:
    examiner = Examiner(settings)
    return (pair for texts in batches for pair in examiner.buckets(texts, shards))


def similar_nodes(corpus: Corpus, settings: Clean, shards: int) -> Pairs:
    """Arrays of edges among a corpus of repaired texts."""
    return (
        corpus.map(partial(_to_buckets, settings, shards))
        .shuffle(shards)
        .reduce(partial(to_edges, settings.similarity))
    )


class CleanModel(Model):
    """It learns nothing: duplicates are found among the texts that it is given."""

    columns = pa.schema([("text", pa.string())])
    removes_documents = True

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        return cls(settings)

    def transform(self, texts: Texts) -> list[Any]:
        """The texts that are kept, repaired and in order. Of duplicates, the first is kept."""
        return self.clean(texts).texts

    def clean(self, texts: Texts) -> Cleaned:
        documents = Documents(texts)
        chunks = in_threads(
            lambda chunk: [repaired(batch, self.settings) for batch in documents.read(chunk)], documents.chunks
        )
        batches = [batch for chunk in chunks for batch in chunk]

        def examine(numbers: np.ndarray) -> list[pa.RecordBatch]:
            examiner = Examiner(self.settings)
            return [pa.record_batch(examiner.marks(batches[number]), schema=MARKS) for number in numbers]

        examined = in_threads(examine, np.array_split(np.arange(len(batches)), cores()))
        marks = pa.Table.from_batches(itertools.chain(*examined), MARKS)
        contents = marks["digest"].combine_chunks().dictionary_encode().indices.to_numpy()
        clusters = contents.astype(np.int64) if self.settings.deduplicate != "none" else np.arange(len(marks))
        if self.settings.deduplicate == "near" and batches:
            clusters = self._near_clusters(batches, marks["node"].fill_null(-1).to_numpy(), clusters)
        reasons, originals = marks["reason"].to_numpy().astype(object), np.arange(len(marks))
        passed = np.flatnonzero(marks["reason"].is_null())
        _, first, members = np.unique(clusters[passed], return_index=True, return_inverse=True)
        originals[passed] = passed[first][members]
        is_copy = originals != np.arange(len(marks))
        reasons[is_copy] = np.where(contents == contents[originals], DUPLICATE, NEAR_DUPLICATE)[is_copy]
        is_removed = reasons.astype(bool)
        removed = {"position": np.arange(len(marks)), "reason": pa.array(reasons, pa.string())}
        removed["duplicate_of"] = pa.array(originals, mask=~is_copy)
        everything = (text for batch in batches for text in batch.to_pylist())
        kept = [text for text, is_gone in zip(everything, is_removed, strict=True) if not is_gone]
        return Cleaned(kept, np.flatnonzero(~is_removed), pa.table(removed).filter(is_removed))

    def _near_clusters(self, batches: list[pa.Array], nodes: np.ndarray, contents: np.ndarray) -> np.ndarray:
        corpus = LocalCorpus(pa.chunked_array([b.cast(pa.large_string()) if is_text(b.type) else b for b in batches]))
        edges = [edges for _, edges in similar_nodes(corpus, self.settings, corpus.shards).collect()]
        members, least = stars(np.concatenate([np.zeros((0, 2), np.int64), *edges])).T
        is_member, clusters = np.isin(nodes, members), np.where(nodes >= 0, nodes, -1 - contents)
        clusters[is_member] = least[np.searchsorted(members, nodes[is_member])]
        return clusters

    def contents(self) -> Contents:
        return {}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings)

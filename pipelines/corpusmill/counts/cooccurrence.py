"""The co-occurrence matrix: how often, and how closely, each word stands near each other word."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numba import uint64

from corpusmill.base.corpus import Corpus, Pair, Pairs
from corpusmill.base.errors import InputError, ModelError
from corpusmill.base.folders import part_files
from corpusmill.base.jit import kernel
from corpusmill.base.machine import fold
from corpusmill.base.matrices import cells_to_csr
from corpusmill.base.model import Contents, Spread, require
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import frozen
from corpusmill.counts.pairs import Block, Window, sum_pairs
from corpusmill.counts.vocabulary import WithVocabulary, known_words, learn_vocabulary
from corpusmill.text.lexicon import Lexicon

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CELLS = pa.schema([("row", pa.int32()), ("column", pa.int32()), ("value", pa.float64())])
NO_PAIRS = "No two words of the vocabulary stand together in any document. Lower min_count."


@contextlib.contextmanager
def counted_cells(
    settings: Any, vocabulary: Lexicon, corpus: Corpus, use: Callable[[int, pa.RecordBatch], Iterator[Pair]]
) -> Iterator[Pairs]:
    """What `use` makes of each band's number and cells."""
    window = Window.of(settings.window, is_harmonic=settings.weighting == "distance")
    with corpus.share((settings, vocabulary)) as shared:
        finish = partial(_as_cells, window.unit, use)
        yield sum_pairs(
            corpus, partial(known_words, shared), vocabulary.counts, window, settings.buffer_mb << 20, finish
        )


def _as_cells(
    unit: int, use: Callable[[int, pa.RecordBatch], Iterator[Pair]], band: int, block: Block
) -> Iterator[Pair]:
    return use(band, pa.record_batch([block.rows, block.columns, block.values / unit], schema=CELLS))


def _with_tally(band: int, cells: pa.RecordBatch) -> Iterator[Pair]:
    rows, columns, values = (frozen(column.to_numpy()) for column in cells.columns)
    yield band, (cells, Counter(cells=len(cells), checksum=int(_checksum(rows, columns, values.view(np.uint64)))))


@kernel
def _checksum(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> int:
    """A sum, so that it does not depend on the bands."""
    total = uint64(0)
    for at in range(len(rows)):
        total += fold((uint64(rows[at]) << uint64(32) | uint64(columns[at])) ^ uint64(0x9E3779B97F4A7C15), values[at])
    return total


class CooccurrenceModel(WithVocabulary):
    """Cell (i, j) sums the weights of word j's places in the windows of word i.

    `cells` is a table of them, or where a job wrote them the URI of its `data/`. `facts` holds their number and a
    checksum, which stands for them in the model's identity.
    """

    def __init__(self, settings: Any, vocabulary: Lexicon, cells: pa.Table | str | None, tally: Any) -> None:
        super().__init__(settings, vocabulary)
        if not tally["cells"]:
            raise InputError(NO_PAIRS)
        self.cells, self.facts = cells, {"cells": tally["cells"], "checksum": tally["checksum"] % 2**53}

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        with cls.learn_spread(settings, corpus, monitor) as spread:
            bands = [band for _, band in sorted(spread.pairs.collect(), key=lambda pair: pair[0])]
        model = spread.finish(sum((tally for _, tally in bands), Counter[str]()))
        model.cells = pa.Table.from_batches([cells for cells, _ in bands], CELLS)
        return model

    @classmethod
    @contextlib.contextmanager
    def learn_spread(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Iterator[Spread]:
        vocabulary = learn_vocabulary(settings, corpus, monitor)
        monitor.progress("Counting pairs")
        with counted_cells(settings.replace(vocabulary=None), vocabulary, corpus, _with_tally) as pairs:
            yield Spread(pairs, CELLS, partial(cls, settings, vocabulary, None))

    def located(self) -> pa.Table | str:
        if self.cells is None:
            raise ModelError(
                "This model's matrix is in the data/ of its job. Give the job's OUTPUT, not a copy of model/."
            )
        return self.cells

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The cells, by row and then by column, a few at a time."""
        if isinstance(cells := self.located(), pa.Table):
            yield from cells.to_batches(1 << 20)
        elif not cells.startswith("file:"):
            raise ModelError(f"The matrix at {cells} is not on this machine. Copy the job's OUTPUT here, or use Spark.")
        else:
            for file in part_files(cells):
                yield from pq.ParquetFile(file).iter_batches(1 << 20)

    def _table(self) -> pa.Table:
        table = pa.Table.from_batches([batch.cast(CELLS) for batch in self.batches()], CELLS)
        if len(table) != self.facts["cells"]:
            raise ModelError(f"The matrix should have {self.facts['cells']:,} cells, and has {len(table):,}.")
        return table

    @cached_property
    def matrix(self) -> "csr_matrix":
        """All of it in memory, as float64 CSR."""
        return cells_to_csr(self._table(), len(self.vocabulary))

    def contents(self) -> Contents:
        return super().contents() | {"matrix": self.facts}

    def stored(self) -> Contents:
        return self.contents() | ({} if self.cells is None else {"cells": self._table()})

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        require("cells" not in contents or contents["cells"].schema.equals(CELLS), "cells.parquet has other columns")
        return cls(settings, Lexicon.restore(contents), contents.get("cells", contents.get("data")), contents["matrix"])

    def summary(self) -> dict[str, float]:
        return super().summary() | {"cells": self.facts["cells"]}

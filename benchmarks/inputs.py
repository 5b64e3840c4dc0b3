"""Odd inputs at a quarter of their size and at all of it, and our reader beside Spark's own."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import Bench
from benchmarks.harness import at_most, call, corpusmill, show
from benchmarks.scale import numbers_as_texts


def _one_file(folder: Path, documents: Any) -> None:
    pq.write_table(pa.table({"text": documents}), folder / "part.parquet", row_group_size=100_000)


def _long_document(folder: Path, size: int) -> None:
    words = np.random.default_rng(0).integers(10**4, 10**5, size // 6)
    _one_file(folder, numbers_as_texts(words, len(words)))


def _long_word(folder: Path, size: int) -> None:
    _one_file(folder, [np.random.default_rng(0).integers(97, 123, size, np.uint8).tobytes().decode(), "a b"])


def _tiny_files(folder: Path, size: int) -> None:
    for number in range(size):
        (folder / f"{number}.jsonl").write_text(f'{{"text": "file {number}"}}\n')


def _colliding(folder: Path, size: int) -> None:
    """The table's seed is secret, so these aim at its shape: long words alike in all but a few middle bytes."""
    words = [f"{'a' * 32}{number:08d}{'a' * 32}" for number in range(size)]
    _one_file(folder, [" ".join(words[start : start + 100]) for start in range(0, size, 100)])


ODD: dict[str, tuple[Callable[[Path, int], None], int, list[str]]] = {
    "bytes in one document": (_long_document, 100_000_000, ["tfidf"]),
    "letters in one word": (_long_word, 1_000_000, ["bpe"]),
    "empty documents": (lambda folder, size: _one_file(folder, ["a"] + [""] * size), 10_000_000, ["tfidf"]),
    "tiny files": (_tiny_files, 10_000, ["tfidf"]),
    "distinct words": (lambda f, size: _one_file(f, numbers_as_texts(np.arange(size))), 50_000_000, ["vocabulary"]),
    "words made to collide": (_colliding, 2_000_000, ["vocabulary"]),
}


def limits(bench: Bench) -> None:
    for name, (write, size, kind) in ODD.items():
        runs = []
        for part in (size // 4, size):
            (folder := bench.fresh()).mkdir()
            write(folder, part)
            runs.append(
                show(f"{kind[0]}, {part:,} {name}", corpusmill(*kind, folder, bench.fresh(), cwd=bench.scratch))
            )
        at_most("time for four times the input", runs[1].seconds / runs[0].seconds, 4.5)


def read_both_ways(folder: str, kind: str) -> dict[str, float]:
    """From listing the files to handing over every column, in turns in one session."""
    from corpusmill.spark.reading import Reader
    from corpusmill.spark.session import session
    from corpusmill.spark.sources import Reading, find_source
    from corpusmill.spark.storage import locate

    readers = {
        "Spark": lambda: session().read.format(kind).load(folder),
        "ours": lambda: Reader(find_source(folder), Reading(), locate("copies")).documents(),
    }
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for name in [*readers] * 9:
        started = time.perf_counter()
        readers[name]().write.format("noop").mode("overwrite").save()
        seconds[name].append(time.perf_counter() - started)
    return {name: round(statistics.median(each[2:]), 3) for name, each in seconds.items()}


def reading(bench: Bench) -> None:
    (lines := bench.fresh()).mkdir()
    for file in bench.corpus.glob("*.parquet"):
        pq.read_table(file).to_pandas().to_json(lines / f"{file.stem}.jsonl", orient="records", lines=True)
    for folder, kind, target in ((bench.x8, "parquet", 1.03), (lines, "json", 1.5)):
        seconds = show(kind, call(read_both_ways, folder, kind)).facts
        at_most(f"{kind}, time", seconds["ours"] / seconds["Spark"], target)


SUITES = {"limits": limits, "reading": reading}

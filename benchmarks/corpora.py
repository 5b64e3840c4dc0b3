"""The corpus of a benchmark run, in each form that a contender needs."""

import itertools
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq


def texts(corpus: str | Path) -> list[str]:
    """A batch at a time, so that loading sets no contender's peak of memory."""
    files = sorted(Path(corpus).glob("*.parquet"))
    batches = (batch for file in files for batch in pq.ParquetFile(file).iter_batches(4096, columns=["text"]))
    return [text or "" for batch in batches for text in batch["text"].to_pylist()]


class Bench:
    """`corpus` is a folder of Parquet files with a column `text`. `scratch` is deleted after the run."""

    def __init__(self, corpus: Path, judgements: Path | None, seeds: int, scratch: Path, min_count: int = 5) -> None:
        self.corpus, self.judgements, self.seeds, self.scratch = corpus, judgements, range(1, seeds + 1), scratch
        self.min_count, self._numbers = min_count, itertools.count()

    def on(self, corpus: Path, min_count: int) -> "Bench":
        """The same run on another corpus, which is not judged."""
        (scratch := self.fresh()).mkdir()
        return Bench(corpus, None, len(self.seeds), scratch, min_count)

    def fresh(self) -> Path:
        return self.scratch / f"result-{next(self._numbers)}"

    @cached_property
    def x8(self) -> Path:
        (folder := self.scratch / "x8").mkdir()
        for copy, file in itertools.product(range(8), sorted(self.corpus.glob("*.parquet"))):
            (folder / f"copy{copy}-{file.name}").symlink_to(file)
        return folder

    @cached_property
    def five(self) -> Path:
        return self.first(5)

    def first(self, documents: int) -> Path:
        (folder := self.fresh()).mkdir()
        pq.write_table(pq.read_table(min(self.corpus.glob("*.parquet")))[:documents], folder / "part.parquet")
        return folder

    @cached_property
    def sorted_by_source(self) -> Path:
        (folder := self.scratch / "sorted").mkdir()
        table = pq.read_table(self.corpus)
        table = table.sort_by("source" if "source" in table.column_names else "text")
        for part, start in enumerate(range(0, len(table), step := -(-len(table) // 8))):
            pq.write_table(table.slice(start, step), folder / f"part-{part}.parquet")
        return folder

    @cached_property
    def tokens(self) -> Path:
        """A document a line, as our default tokenizer splits it. Peers that need this get it free of charge."""
        import corpusmill as cm

        with (path := self.scratch / "tokens.txt").open("w", encoding="utf-8") as file:
            for batch in pq.read_table(self.corpus, columns=["text"]).to_batches(20_000):
                file.writelines(" ".join(tokens) + "\n" for tokens in cm.Words().tokenize(batch["text"]))
        return path

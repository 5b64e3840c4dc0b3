"""Small things: help and a query."""

import statistics
import subprocess
import sys
import time
from typing import Any

from benchmarks.corpora import Bench, texts
from benchmarks.harness import at_most


def _median_seconds(*words: Any) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "corpusmill", *map(str, words)], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


def small_things(bench: Bench) -> None:
    import corpusmill as cm

    model = cm.Word2Vec(epochs=1).fit(texts(bench.corpus))
    model.save(folder := bench.fresh())
    at_most("--help", _median_seconds("--help"), 0.4, " s")
    at_most("word2vec --help", _median_seconds("word2vec", "--help"), 0.4, " s")
    at_most("similar", _median_seconds("similar", folder, model.vocabulary.tokens[500].title()), 1, " s")


SUITES = {"small-things": small_things}

"""Small things: help, a query, and what each job pays on five documents, through each interface and with no cache."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.corpora import Bench, texts
from benchmarks.harness import ROOT, at_most, command, corpusmill

_KINDS = "clean tokenize phrases bpe vocabulary sequences one-hot tfidf cooccurrence glove word2vec fasttext doc2vec"


def _median_seconds(*words: Any) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "corpusmill", *map(str, words)], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


def queries(bench: Bench) -> None:
    import corpusmill as cm

    model = cm.Word2Vec(epochs=1).fit(texts(bench.corpus))
    model.save(folder := bench.fresh())
    at_most("--help", _median_seconds("--help"), 0.4, " s")
    at_most("word2vec --help", _median_seconds("word2vec", "--help"), 0.4, " s")
    at_most("similar", _median_seconds("similar", folder, model.vocabulary.tokens[500].title()), 1, " s")


def cold(bench: Bench) -> None:
    """A cold cache has neither kernels nor Spark's classes."""
    scripts = {path.read_text().split('main("')[1].split('"')[0]: path for path in (ROOT / "jobs").glob("*.py")}
    submit = "env", f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}", "spark-submit"
    for kind in _KINDS.split():
        flags = ["--min-count", 1] if kind in _KINDS.split()[-5:] else []
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(bench.fresh())):
            first, later = (corpusmill(kind, bench.five, bench.fresh(), *flags, cwd=bench.scratch) for _ in range(2))
            submitted = command(*submit, scripts[kind], bench.five, bench.fresh(), *flags, cwd=bench.scratch)
        print(f"  {kind}: cold {first.seconds:.1f} s, warm {later.seconds:.1f} s, submitted {submitted.seconds:.1f} s")
        at_most(f"{kind}, added by a cold cache", first.seconds - later.seconds, 10, " s")


SUITES = {"queries": queries, "cold": cold}

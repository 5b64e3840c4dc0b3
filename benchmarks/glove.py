"""Co-occurrence and GloVe beside Stanford's programs, whose folder STANFORD_GLOVE names: dim 100, window 10."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpora import Bench, texts
from benchmarks.counts import job
from benchmarks.harness import Measured, as_good, at_most, call, command, faster, show, summary, timed
from benchmarks.word_vectors import scored, whole_command
from corpusmill.base.threads import cores

_RECORD = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f8")])


def count(corpus: str, export: str) -> None:
    import corpusmill as cm

    documents = texts(corpus)
    cm.Cooccurrence().fit(documents[:2000])
    for _ in range(3):
        model = None
        with timed():
            model = cm.Cooccurrence().fit(documents)
    cm.export(model, export, "stanford")


def _stanford(bench: Bench, programs: Path, ours: Path) -> tuple[Measured, Measured, Measured]:
    """The costs of counting, of training, and of all four programs."""
    (folder := bench.fresh()).mkdir()

    def run(name: str, *flags: Any, stdin: Path | None = None, stdout: str | None = None) -> Measured:
        measured = command(programs / name, *flags, stdin=stdin, stdout=stdout and folder / stdout, cwd=folder)
        return show(f"Stanford, {name}", measured)

    steps = [run("vocab_count", "-min-count", 5, stdin=bench.tokens, stdout="vocab.txt")]
    # Our vocabulary file has the same words, and another order of ties. With it, cells compare one for one.
    words = ("-vocab-file", ours / "vocab.txt")
    steps.append(run("cooccur", *words, "-window-size", 10, "-memory", 4, stdin=bench.tokens, stdout="cells"))
    theirs, mine = np.memmap(folder / "cells", _RECORD, "r"), np.memmap(ours / "cooccurrence.bin", _RECORD, "r")
    is_alike = len(theirs) == len(mine) and all((theirs[name] == mine[name]).all() for name in ("row", "column"))
    error = abs(mine["value"] / theirs["value"] - 1).max() if is_alike else np.inf
    at_most(f"{len(mine):,} cells, largest relative difference", error, 1e-5, "")
    steps.append(run("shuffle", "-memory", 4, "-seed", 1, stdin=folder / "cells", stdout="shuffled"))
    flags = "-input-file", "shuffled", "-vector-size", 100, "-x-max", 10, "-iter", 15, "-threads", cores(), "-seed", 1
    steps.append(run("glove", *words, *flags, "-save-file", "vectors"))
    import corpusmill as cm

    model = cm.import_model(folder / "vectors.txt", "glove")
    total = Measured(sum(step.seconds for step in steps), max(step.megabytes for step in steps), {})
    return steps[1], steps[3], show("Stanford, all four", scored(bench, total, model.vocabulary.tokens, model.vectors))


def _train(bench: Bench, matrix: Any, **options: Any) -> Measured:
    """From the first epoch on, as `glove` is timed without `shuffle`."""
    import corpusmill as cm
    from corpusmill.base.monitor import Monitor

    class Clock(Monitor):
        started = 0.0

        def progress(self, activity: str, done: float = 0, total: float | None = None) -> None:
            self.started = self.started or time.perf_counter() * activity.startswith("Training")

    model = cm.GloVe(cooccurrence=matrix, **options).fit(monitor=(clock := Clock()))
    return scored(bench, Measured(time.perf_counter() - clock.started, 0, {}), model.vocabulary.tokens, model.vectors)


def beside_stanford(bench: Bench) -> None:
    import corpusmill as cm

    counting = show("ours, counting in process", call(count, bench.corpus, exported := bench.fresh()))
    whole = show("ours, whole command", whole_command(bench, "glove"))
    matrix = cm.Cooccurrence().fit(texts(bench.corpus))
    training = show("ours, training alone", summary([_train(bench, matrix, seed=seed) for seed in bench.seeds]))
    del matrix
    if "STANFORD_GLOVE" not in os.environ:
        print("  Stanford's programs were not run: set STANFORD_GLOVE to their folder.")
        return
    peers = _stanford(bench, Path(os.environ["STANFORD_GLOVE"]).resolve(), exported)
    faster("counting", counting, peers[0], 5)
    faster("training", training, peers[1], 30)
    faster("whole command", whole, peers[2], 15)
    if whole.facts:
        as_good("against Stanford", whole, peers[2], 0)


def scaling(bench: Bench) -> None:
    job(bench, "cooccurrence", bench.five, "--min-count", 1, runs=1)
    once = show("ours, cooccurrence job", job(bench, "cooccurrence", bench.corpus, runs=1))
    eightfold = show("ours, cooccurrence job, x8", job(bench, "cooccurrence", bench.x8, "--min-count", 40, runs=1))
    at_most("time on x8", eightfold.seconds / once.seconds, 8)
    at_most("memory on x8", eightfold.megabytes / once.megabytes, 1.3)


SUITES = {"glove": beside_stanford, "cooccurrence": scaling}

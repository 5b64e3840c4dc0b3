"""Co-occurrence and GloVe beside Stanford's programs, whose folder STANFORD_GLOVE names: dim 100, window 10."""

import os
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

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


class Stanford(NamedTuple):
    """The cost of each program, and the folder of what they wrote."""

    steps: dict[str, Measured]
    folder: Path

    def total(self, programs: int = 4) -> Measured:
        steps = list(self.steps.values())[:programs]
        return Measured(sum(step.seconds for step in steps), max(step.megabytes for step in steps), {})


@cache
def stanford(bench: Bench) -> Stanford | None:
    import corpusmill as cm

    if "STANFORD_GLOVE" not in os.environ:
        print("  Stanford's programs were not run: set STANFORD_GLOVE to their folder.")
        return None
    (folder := bench.fresh()).mkdir()
    programs, steps = Path(os.environ["STANFORD_GLOVE"]).resolve(), {}

    def run(name: str, *flags: Any, stdin: Path | None = None, stdout: str | None = None) -> None:
        steps[name] = command(programs / name, *flags, stdin=stdin, stdout=stdout and folder / stdout, cwd=folder)

    run("vocab_count", "-min-count", bench.min_count, stdin=bench.tokens, stdout="vocab.txt")
    # Our vocabulary has the same words, and another order of ties. With it, cells compare one for one.
    ours = cm.Vocabulary(min_count=bench.min_count).fit(texts(bench.corpus)).vocabulary
    lines = (f"{token} {count}\n" for token, count in zip(ours.tokens, ours.counts, strict=True))
    (folder / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    run("cooccur", "-vocab-file", "vocab.txt", "-window-size", 10, "-memory", 4, stdin=bench.tokens, stdout="cells")
    run("shuffle", "-memory", 4, "-seed", 1, stdin=folder / "cells", stdout="shuffled")
    flags = "-input-file", "shuffled", "-vector-size", 100, "-x-max", 10, "-iter", 15, "-threads", cores(), "-seed", 1
    run("glove", "-vocab-file", "vocab.txt", *flags, "-save-file", "vectors")
    return Stanford(steps, folder)


def _compare_cells(ours: Path, peers: Path) -> None:
    mine, theirs = np.memmap(ours, _RECORD, "r"), np.memmap(peers, _RECORD, "r")
    is_alike = len(theirs) == len(mine) and all((theirs[name] == mine[name]).all() for name in ("row", "column"))
    error = abs(mine["value"] / theirs["value"] - 1).max() if is_alike else np.inf
    at_most(f"{len(mine):,} cells, largest relative difference", error, 1e-5, "")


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
    if (peer := stanford(bench)) is None:
        return
    for name, step in peer.steps.items():
        show(f"Stanford, {name}", step)
    _compare_cells(exported / "cooccurrence.bin", peer.folder / "cells")
    model = cm.import_model(peer.folder / "vectors.txt", "glove")
    total = show("Stanford, all four", scored(bench, peer.total(), model.vocabulary.tokens, model.vectors))
    faster("counting", counting, peer.steps["cooccur"], 5)
    faster("training", training, peer.steps["glove"], 30)
    faster("whole command", whole, total, 15)
    if whole.facts:
        as_good("against Stanford", whole, total, 0)


def scaling(bench: Bench) -> None:
    job(bench, "cooccurrence", bench.five, "--min-count", 1, runs=1)
    once = show("ours, cooccurrence job", job(bench, "cooccurrence", bench.corpus, runs=1))
    eightfold = show("ours, cooccurrence job, x8", job(bench, "cooccurrence", bench.x8, "--min-count", 40, runs=1))
    at_most("time on x8", eightfold.seconds / once.seconds, 8)
    at_most("memory on x8", eightfold.megabytes / once.megabytes, 1.3)


SUITES = {"glove": beside_stanford, "cooccurrence": scaling}

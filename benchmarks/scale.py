"""What a projection to a cluster rests on: the cost of a round, a model past 2^31 numbers, a growing vocabulary."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import quality
from benchmarks.corpora import Bench
from benchmarks.harness import Measured, as_good, at_most, call, corpusmill, show, timed


def numbers_as_texts(numbers: np.ndarray, length: int = 100) -> pa.Array:
    words = pa.array(numbers).cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words) + 1, length, np.int32), words), " ")


def _trained(bench: Bench, corpus: Path, *flags: Any) -> tuple[Measured, dict[str, Any]]:
    measured = corpusmill("word2vec", corpus, output := bench.fresh(), *flags, cwd=bench.scratch)
    return measured, json.loads((output / "manifest.json").read_text())["metrics"] | {"output": output}


def overhead(bench: Bench) -> None:
    """Two epochs, so eight rounds, with no warm start. All the time beyond one replica's counts as overhead."""
    seconds = {}
    for workers in (1, 2, 16):
        _, metrics = _trained(bench, bench.corpus, "--workers", workers, "--warm-tokens", 0, "--epochs", 2)
        seconds[workers] = 2 * metrics["tokens"] / metrics["words_per_second"] / 8
        print(
            f"  {workers} workers: {seconds[workers]:.2f} s a round, {metrics['words_per_second']:,.0f} tokens a second"
        )
    at_most("overhead a worker, at 16", (seconds[16] - seconds[1]) / 16, 0.2, " s")


def train_huge() -> dict[str, Any]:
    import corpusmill as cm

    # Random words share few n-grams, so the input matrix alone passes 2^31 numbers. Each stands beside its topic.
    words = np.random.default_rng(0).integers(0x4E00, 0x9000, (250_000, 10)).astype("<u4").view("<U10").ravel().tolist()
    documents = [[f"t{number % 10}", word, f"t{number % 10}"] for number, word in enumerate(words)]
    with timed():
        model = cm.FastText(dim=300, buckets=2**31 - 1, min_count=1, sample=0).fit(documents)
    # Those of the last words' n-grams lie past 2^31.
    last = sorted(range(len(words)), key=words.__getitem__)[-2000:]
    topics = model.outputs[model.rows_of([f"t{number}" for number in range(10)])]
    found = (model[[words[number] for number in last]] @ topics.T).argmax(axis=1)
    return {
        "input numbers / 2^31": round(model.inputs.size / 2**31, 3),
        "last words that predict their topic": np.mean(found == np.array(last) % 10),
        "losses": np.round(model.losses, 2).tolist(),
    }


def huge_model(bench: Bench) -> None:
    show("FastText, dim 300", call(train_huge))


def zipf(bench: Bench) -> None:
    (corpus := bench.fresh()).mkdir()
    for part in range(16):
        numbers = np.random.default_rng(part).zipf(1.15, 10_000_000)
        pq.write_table(pa.table({"text": numbers_as_texts(numbers)}), corpus / f"part-{part:02d}.parquet")
        if part in (0, 3, 15):
            measured, metrics = _trained(bench, corpus, "--epochs", 1)
            show(f"word2vec, {metrics['tokens']:,} tokens", measured.having(vocabulary=metrics["vocabulary_size"]))


def workers_on_x8(bench: Bench) -> None:
    """One epoch, so that the warm start is a sixth of the run and most of it is merged."""
    import corpusmill as cm

    runs = []
    for workers in (1, 16):
        measured, metrics = _trained(bench, bench.x8, "--min-count", 40, "--epochs", 1, "--workers", workers)
        model = cm.load(metrics["output"])
        scores = quality.scores(model.vocabulary.tokens, model.vectors, bench.judgements) if bench.judgements else {}
        runs.append(show(f"{workers} workers", measured.having(**scores)))
    if bench.judgements:
        as_good("16 workers", runs[1], runs[0], 0.02)


SUITES = {"overhead": overhead, "huge-model": huge_model, "zipf": zipf, "workers-x8": workers_on_x8}

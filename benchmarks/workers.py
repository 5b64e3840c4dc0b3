"""Quality as workers are added, in process. Nothing here is timed, so other work may run beside it."""

import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks import quality
from benchmarks.corpora import Bench
from benchmarks.harness import Measured, as_good, summary

TRAINERS: dict[str, tuple[str, dict[str, Any]]] = {
    "skipgram": ("Word2Vec", {}),
    "cbow": ("Word2Vec", {"architecture": "cbow"}),
    "hierarchical": ("Word2Vec", {"loss": "hierarchical"}),
    "fasttext": ("FastText", {}),
    "glove": ("GloVe", {}),
}


def _fit(trainer: str, documents: Any, **options: Any) -> Any:
    import corpusmill as cm

    return getattr(cm, TRAINERS[trainer][0])(**TRAINERS[trainer][1], **options).fit(documents)


def _scores(bench: Bench, trainer: str, seeds: Any, **options: Any) -> Measured:
    if bench.judgements is None:
        raise SystemExit("This benchmark needs --judgements.")
    documents = pq.read_table(bench.corpus, columns=["text"])["text"]
    models = (_fit(trainer, documents, seed=seed, **options) for seed in seeds)
    measured = summary(
        [Measured(0, 0, quality.scores(m.vocabulary.tokens, m.vectors, bench.judgements)) for m in models]
    )
    print(f"  {trainer} {json.dumps(options | measured.facts)}", flush=True)
    return measured


def sweep(trainer: str, bench: Bench) -> None:
    alone = _scores(bench, trainer, bench.seeds, workers=1)
    for workers in (16,) if trainer == "glove" else (4, 16, 64):
        as_good(f"{workers} workers", _scores(bench, trainer, bench.seeds, workers=workers), alone, 0.02)


def plain_mean(bench: Bench) -> None:
    for workers in (4, 16, 64):
        _scores(bench, "skipgram", [1], workers=workers, merge="mean")


def _agreement(model: Any, other: Any) -> float:
    """The share of ten neighbours that two models have in common, over 500 of the 5,000 commonest words."""
    words = model.vocabulary.tokens[:5000][:: max(1, min(len(model), 5000) // 500)]
    pairs = zip(model.most_similar(words), other.most_similar(words), strict=True)
    return float(np.mean([len(dict(a).keys() & dict(b).keys()) for a, b in pairs]) / 10)


def defaults(bench: Bench) -> None:
    """For corpora with no judgements: does a run on 16 workers differ from one worker's more than another seed does?"""
    whole = pq.read_table(bench.corpus, columns=["text"])["text"]
    ends = np.cumsum([len(text.split()) for text in whole[:20_000].to_pylist()])
    for name, documents in (("100,000 words", whole[: np.searchsorted(ends, 100_000)]), ("whole", whole)):
        for trainer, dim in ((trainer, dim) for trainer in list(TRAINERS)[:4] for dim in (50, 300)):
            alone, reseeded, many = (
                _fit(trainer, documents, dim=dim, workers=w, seed=s) for w, s in ((1, 1), (1, 2), (16, 2))
            )
            print(
                f"  {name}, {trainer}, dim {dim}: loss {alone.losses[-1]:.3f} -> {many.losses[-1]:.3f}, "
                f"norm x{np.linalg.norm(many.vectors) / np.linalg.norm(alone.vectors):.2f}, "
                f"shared neighbours {_agreement(alone, reseeded):.2f} -> {_agreement(alone, many):.2f}",
                flush=True,
            )


SUITES = {f"workers-{name}": partial(sweep, name) for name in TRAINERS} | {
    "workers-mean": plain_mean,
    "defaults": defaults,
}

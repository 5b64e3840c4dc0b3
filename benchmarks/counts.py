"""Count encoders beside scikit-learn, bm25s and MLlib, and the fixed cost of a job."""

import shutil
from typing import Any

from benchmarks import mllib
from benchmarks.corpora import Bench, texts
from benchmarks.harness import Measured, at_most, call, corpusmill, faster, show, summary, timed

# For each variant: our method and options, and scikit-learn's class and options.
VARIANTS: dict[str, tuple[str, dict[str, Any], str, dict[str, Any]]] = {
    "tf-idf": ("Tfidf", {}, "TfidfVectorizer", {}),
    "bag of words": ("BagOfWords", {}, "CountVectorizer", {}),
    "binary": ("BagOfWords", {"binary": True}, "CountVectorizer", {"binary": True}),
    "log tf, l1": ("Tfidf", {"tf": "log", "norm": "l1"}, "TfidfVectorizer", {"sublinear_tf": True, "norm": "l1"}),
    "hashing": ("BagOfWords", {"hash_buckets": 2**20}, "HashingVectorizer", {"norm": None}),
    "bigrams": ("Tfidf", {"ngrams": (1, 2)}, "TfidfVectorizer", {"ngram_range": (1, 2)}),
    "character trigrams": (
        "Tfidf",
        {"ngrams": 3, "tokenizer": {"kind": "characters", "unicode": False}},
        "TfidfVectorizer",
        {"ngram_range": (3, 3), "analyzer": "char"},
    ),
}


def _ours(variant: str) -> Any:
    import corpusmill as cm

    return getattr(cm, VARIANTS[variant][0])(preset="sklearn", **VARIANTS[variant][1])


def _theirs(variant: str) -> Any:
    from sklearn.feature_extraction import text

    return getattr(text, VARIANTS[variant][2])(**VARIANTS[variant][3])


def _facts(matrix: Any) -> dict[str, Any]:
    return {"columns": matrix.shape[1], "sum": float(f"{abs(matrix.data).sum(dtype=float):.6g}")}


def encode_ours(corpus: str, variant: str) -> dict[str, Any]:
    documents, method = texts(corpus), _ours(variant)
    method.fit(documents[:2000]).transform(documents[:2000])
    with timed():
        matrix = method.fit(documents).transform(documents)
    return _facts(matrix)


def encode_sklearn(corpus: str, variant: str) -> dict[str, Any]:
    documents, vectorizer = texts(corpus), _theirs(variant)
    with timed():
        matrix = vectorizer.fit_transform(documents)
    return _facts(matrix)


def one_text(corpus: str, is_ours: bool) -> None:
    """A thousand calls, each on a short text that the model has not met."""
    documents = texts(corpus)
    model = (_ours if is_ours else _theirs)("tf-idf").fit(documents[1000:50_000])
    model.transform(["warm"])
    with timed():
        for text in documents[:1000]:
            model.transform([text[:100]])


def _queries(documents: list[str]) -> list[str]:
    return [text[:80] for text in documents[:: len(documents) // 50]]


def index_ours(corpus: str) -> dict[str, float]:
    import corpusmill as cm

    documents, method = texts(corpus), cm.Tfidf(preset="bm25", tokenizer=cm.Words(unicode=False, min_length=2))
    cm.Index(method.fit(documents[:2000]), documents[:2000])
    with timed():
        index = cm.Index(method.fit(documents), documents)
    return {"scores": round(sum(hit.score for query in _queries(documents) for hit in index.search(query)), 1)}


def index_bm25s(corpus: str) -> dict[str, float]:
    import bm25s

    documents, index = texts(corpus), bm25s.BM25()
    with timed():
        index.index(bm25s.tokenize(documents, stopwords=None, show_progress=False), show_progress=False)
    queries = bm25s.tokenize(_queries(documents), stopwords=None, show_progress=False, return_ids=False)
    return {"scores": round(float(index.retrieve(queries, k=10, show_progress=False).scores.sum()), 1)}


def in_process(bench: Bench) -> None:
    for variant in VARIANTS:
        peer = show(f"scikit-learn, {variant}", call(encode_sklearn, bench.corpus, variant))
        ours = show(f"ours, {variant}", summary([call(encode_ours, bench.corpus, variant) for _ in bench.seeds]))
        faster(variant, ours, peer, 8)
        if "grams" in variant:
            at_most(f"{variant}, memory", ours.megabytes / peer.megabytes, 0.5)
    peer = show("scikit-learn, 1,000 single texts", call(one_text, bench.corpus, False))
    faster("one text", show("ours, 1,000 single texts", call(one_text, bench.corpus, True)), peer, 1)
    peer = show("bm25s, indexing", call(index_bm25s, bench.corpus))
    faster("BM25", show("ours, indexing", call(index_ours, bench.corpus)), peer, 2)


def job(bench: Bench, kind: str, corpus: Any, *flags: Any, runs: int | None = None) -> Measured:
    measured = []
    for _ in range(runs or len(bench.seeds)):
        measured.append(corpusmill(kind, corpus, output := bench.fresh(), *flags, cwd=bench.scratch))
        shutil.rmtree(output)
    return summary(measured)


def whole_commands(bench: Bench) -> None:
    job(bench, "tfidf", bench.five, "--ngrams", "1,2", runs=1)
    peer = show(
        "bare PySpark script, five documents",
        summary([call(mllib.bare, bench.five, bench.fresh()) for _ in bench.seeds]),
    )
    at_most(
        "five documents, time",
        show("ours, five documents", job(bench, "tfidf", bench.five)).seconds / peer.seconds,
        1.3,
    )
    once = show("ours, tf-idf", job(bench, "tfidf", bench.corpus, runs=1))
    peer = show("MLlib, tf-idf, x8", call(mllib.tfidf, bench.x8, bench.fresh(), 8))
    ours = show("ours, tf-idf, x8", job(bench, "tfidf", bench.x8, "--min-df", 8))
    faster("x8", ours, peer, 6)
    at_most("memory on x8", ours.megabytes / once.megabytes, 1.3)
    peer = show("MLlib, bigram tf-idf", call(mllib.tfidf, bench.corpus, bench.fresh(), 2, bigrams=True))
    faster(
        "bigrams",
        show("ours, bigram tf-idf", job(bench, "tfidf", bench.corpus, "--ngrams", "1,2", "--min-df", 2)),
        peer,
        4,
    )


SUITES = {"counts": in_process, "count-jobs": whole_commands}

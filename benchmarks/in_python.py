"""Our side in Python. It is apart so that its process imports no more than a user's would."""

from typing import Any

from benchmarks.corpora import texts


def fit_and_transform(kind: str, corpus: str, options: dict[str, Any]) -> None:
    """What the job does, but for writing it."""
    from corpusmill.base.settings import Method

    documents = texts(corpus) if Method.kinds[kind].reads_corpus else []
    model = Method.kinds[kind](**options).fit(documents)
    if model.columns and model.rows() is None:
        model.transform(documents)


def ask(model: str, question: str, *words: str) -> None:
    import corpusmill as cm

    getattr(cm.load(model), question)(*words)


def search(output: str, query: str) -> None:
    from corpusmill.analysis.outputs import JobOutput
    from corpusmill.analysis.search import search_output

    search_output(JobOutput.at(output), query, None, 10)

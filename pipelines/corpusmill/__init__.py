"""corpusmill turns a text corpus of any size into tokenizers, vocabularies, sparse vectors and embeddings."""

import importlib
from typing import TYPE_CHECKING, Any

from corpusmill.base.errors import CorpusmillError
from corpusmill.counts.settings import BagOfWords, Cooccurrence, OneHot, Phrases, Sequences, Tfidf, Vocabulary
from corpusmill.embeddings.settings import FastText, GloVe, Word2Vec
from corpusmill.text.settings import Bpe, Characters, Clean, Spelling, Whitespace, Words

if TYPE_CHECKING:
    from corpusmill.analysis.exchange import export, import_model
    from corpusmill.analysis.outputs import read, read_batches
    from corpusmill.analysis.search import Index
    from corpusmill.base.model import load

__version__ = "0.1.0"

__all__ = [
    "BagOfWords",
    "Bpe",
    "Characters",
    "Clean",
    "Cooccurrence",
    "CorpusmillError",
    "FastText",
    "GloVe",
    "Index",
    "OneHot",
    "Phrases",
    "Sequences",
    "Spelling",
    "Tfidf",
    "Vocabulary",
    "Whitespace",
    "Word2Vec",
    "Words",
    "export",
    "import_model",
    "load",
    "read",
    "read_batches",
]

# These bring NumPy and Arrow, so they load on first use.
_LATE = {
    "load": "base.model",
    "read": "analysis.outputs",
    "read_batches": "analysis.outputs",
    "Index": "analysis.search",
    "export": "analysis.exchange",
    "import_model": "analysis.exchange",
    "SklearnEncoder": "analysis.sklearn_adapter",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'corpusmill' has no attribute {name!r}")
    return getattr(importlib.import_module(f"corpusmill.{_LATE[name]}"), name)

"""The options of the methods that train dense vectors."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from corpusmill.base.settings import Fitted, Method, Settings, load_if_path, option
from corpusmill.counts.settings import Paired, Positive, Window, Windowed

if TYPE_CHECKING:
    from corpusmill.base.documents import Texts
    from corpusmill.base.model import Model
    from corpusmill.base.monitor import Monitor

Pooling = Literal["mean", "tfidf"]


class Trained(Windowed):
    """A method that trains vectors in rounds."""

    dim: int = option(100, "The length of each vector.", ge=1, le=8192)
    epochs: int = option(5, "Passes over the corpus.", ge=1)
    learning_rate: float | None = option(None, "The first step size. By default, the one that suits the loss.", gt=0)
    workers: Positive | Literal["auto"] = option(
        "auto", "Model replicas, merged after each round. auto is one on one machine."
    )
    threads: Positive | Literal["auto"] = option(
        "auto", "Threads that share a replica. With 1, a run repeats bit for bit.", affects_result=False
    )
    merge: Literal["curvature", "mean"] = option("curvature", "How replicas are merged. mean is the textbook rule.")
    warm_tokens: int = option(
        25_000_000, "Tokens that one replica trains on before the others join; at most a fifth of the run.", ge=0
    )
    seed: int = option(1, "The seed of every random choice.", ge=0, lt=2**32)
    checkpoint_seconds: float = option(
        300, "The least time between checkpoints. 0 writes one after each round.", ge=0, affects_result=False
    )


class Pooled(Settings):
    """Word vectors, which encode a document as the mean of its words."""

    pooling: Pooling = option("mean", "How a document's words are averaged: plainly, or by TF-IDF.")


class Predictive(Trained):
    """Word2Vec and its relatives."""

    shape_options: ClassVar[tuple[str, ...]] = ("dim", "loss")

    window: Window = option((5, 5), "How far context reaches: one size, or backward,forward.")
    architecture: str
    loss: Literal["negative", "hierarchical", "softmax"] = option(
        "negative", "Negative sampling, Huffman-tree softmax, or the exact softmax for small vocabularies."
    )
    negatives: int = option(5, "Noise words for each window.", ge=1, le=10_000)
    negative_exponent: float = option(0.75, "Noise words are drawn by count to this power.", ge=-2, le=2)
    sample: float = option(1e-4, "Thin out words above this share of the corpus. 0 keeps all.", ge=0, le=1)
    round_tokens: Positive | None = option(None, "Tokens between merges, over all workers. By default, by corpus size.")
    start_from: Fitted | None = option(None, "A fitted model to train on from. Its words keep their ids.")

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The shape of the earlier model is the default, and cannot be changed."""
        earlier = load_if_path(options.get("start_from"))
        if not isinstance(earlier, Fitted):
            return options
        if earlier.settings.kind != cls.kind:
            raise ValueError(f"start_from is a {earlier.settings.kind} model, and {cls.kind} cannot go on from it.")
        if options.get("vocabulary") is not None:
            raise ValueError("start_from brings its own vocabulary. Leave one of them out.")
        shape = {name: getattr(earlier.settings, name) for name in cls.shape_options}
        for name, value in shape.items():
            if options.get(name, value) != value:
                raise ValueError(f"{name}={options[name]!r} differs from start_from's {value!r}. Leave it out.")
        habits = {name: getattr(earlier.settings, name) for name in ("tokenizer", "architecture", "window")}
        return shape | habits | options | {"start_from": earlier}


class WordPredictive(Pooled, Predictive):
    architecture: Literal["skipgram", "cbow"] = option("skipgram", "Predict from each context word, or their mean.")


class Word2Vec(WordPredictive):
    """Train word vectors by skip-gram or CBOW."""

    kind: ClassVar[str] = "word2vec"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.models import Word2VecModel

        return Word2VecModel


class FastText(WordPredictive):
    """Train vectors of words and their character n-grams, which give unseen words a vector too."""

    kind: ClassVar[str] = "fasttext"
    shape_options = ("dim", "loss", "min_n", "max_n", "buckets")

    negative_exponent: float = option(0.5, "Noise words are drawn by count to this power.", ge=-2, le=2)
    min_n: int = option(3, "The shortest character n-gram.", ge=1, le=32)
    max_n: int = option(6, "The longest character n-gram.", ge=1, le=32)
    buckets: int = option(2_000_000, "N-grams are hashed into this many buckets. Unused ones are free.", ge=1, lt=2**31)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.min_n > self.max_n:
            raise ValueError(f"min_n={self.min_n} is above max_n={self.max_n}.")
        return self

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.models import FastTextModel

        return FastTextModel


class Doc2Vec(Predictive):
    """Train a model that gives each document the vector that best predicts its words."""

    kind: ClassVar[str] = "doc2vec"
    shape_options = ("dim", "loss", "architecture")

    architecture: Literal["dbow", "dm"] = option("dbow", "Predict from the document alone, or with the context words.")
    passes: int = option(5, "Passes over a document that find its vector, once the model is trained.", ge=1, le=1000)

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.models import Doc2VecModel

        return Doc2VecModel


class GloVe(Pooled, Trained, Paired):
    """Train word vectors by weighted least squares on the logarithms of co-occurrence counts."""

    kind: ClassVar[str] = "glove"

    epochs: int = option(15, "Passes over the matrix.", ge=1)
    x_max: float = option(10, "Cells from this value up have full weight.", gt=0)
    alpha: float = option(0.75, "A smaller cell weighs (value / x_max) to this power.", ge=0, le=4)
    cooccurrence: Fitted | None = option(None, "Train on this cooccurrence model's matrix, and read no corpus.")

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, options: dict[str, Any]) -> dict[str, Any]:
        earlier = load_if_path(options.get("cooccurrence"))
        if not isinstance(earlier, Fitted):
            return options
        if earlier.settings.kind != "cooccurrence":
            raise ValueError(f"cooccurrence is a {earlier.settings.kind} model. Give one that cooccurrence made.")
        given = cls(**{name: value for name, value in options.items() if name != "cooccurrence"})
        for name, value in earlier.settings:
            if name in options and name != "buffer_mb" and getattr(given, name) != value:
                raise ValueError(f"{name} is fixed by the cooccurrence model, as {value!r}. Leave it out.")
        return options | dict(earlier.settings) | {"cooccurrence": earlier}

    def fit(self, texts: Texts = (), *, monitor: Monitor | None = None) -> Any:
        """With `cooccurrence`, no texts are needed."""
        return super().fit(texts, monitor=monitor)

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.models import GloVeModel

        return GloVeModel


def word_vectors(value: Any) -> Any:
    """For options that take a model of word vectors, or its folder."""
    model = load_if_path(value)
    if isinstance(model, Fitted) and not hasattr(model, "vectors"):
        raise ValueError(f"A {model.settings.kind} model has no word vectors.")
    return model


class Pool(Method):
    """Encode documents as the mean of any word vectors, imported ones too, plainly or by TF-IDF."""

    kind: ClassVar[str] = "pool"

    vectors: Fitted | None = option(None, "The model of word vectors.")
    pooling: Pooling = option("tfidf", "Vectors that have no document frequencies get those of this corpus.")

    _load_vectors = field_validator("vectors", mode="before")(word_vectors)

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.models import PoolModel

        return PoolModel


class Contextual(Method):
    """Embed documents, or words in context, with a pretrained transformer. Needs the extra `contextual`."""

    kind: ClassVar[str] = "contextual"

    model: str = option("sentence-transformers/all-MiniLM-L6-v2", "A name on the Hugging Face hub, or a folder.")
    revision: str | None = option(None, "The model's branch, tag or commit on the hub.")
    level: Literal["document", "word"] = option("document", "One vector a document, or one a word with its span.")
    layer: int = option(-1, "The layer to read: 0 is the input embeddings, and -1 the last.")
    pooling: Literal["auto", "mean", "cls", "max", "last"] = option(
        "auto", "How tokens become a document's vector. auto is the model's own way."
    )
    long_documents: Literal["pool", "truncate", "fail"] = option(
        "pool", "A document past max_tokens is cut into windows whose vectors are pooled, or cut short, or refused."
    )
    max_tokens: int | None = option(None, "The tokens in a window. By default, the model's limit.", ge=8)
    prompt: str | None = option(None, "Text to put before each document, such as 'query: '. By default, the model's.")
    precision: Literal["float32", "bfloat16"] = option(
        "float32", "bfloat16 is faster on a GPU, and on a CPU with AVX-512 BF16 or AMX."
    )

    @field_validator("model", mode="before")
    @classmethod
    def _accept_paths(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _check_pooling(self) -> Self:
        if self.level == "word" and self.pooling != "auto":
            raise ValueError("pooling has no effect with level='word': a word is the mean of its tokens. Leave it out.")
        return self

    def named_files(self) -> list[Path]:
        return sorted(path for path in Path(self.model).expanduser().rglob("*") if path.is_file())

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.embeddings.contextual import ContextualModel

        return ContextualModel

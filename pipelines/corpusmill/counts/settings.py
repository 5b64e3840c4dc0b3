"""The options of the methods that count."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from corpusmill.base.settings import Fitted, Settings, load_if_path, option
from corpusmill.base.small_files import read_word_list
from corpusmill.text.settings import Tokenized, Whitespace, Words

if TYPE_CHECKING:
    from corpusmill.base.model import Model

Positive = Annotated[int, Field(ge=1)]
# An integer counts documents and a float is a share, so 1 and 1.0 must stay apart.
Frequency = Annotated[
    Annotated[int, Field(ge=1, strict=True)] | Annotated[float, Field(ge=0, le=1)],
    BeforeValidator(lambda value: int(value) if str(value).isdecimal() else value),
]


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


Size = Annotated[int, Field(ge=0, le=10_000)]
Window = Annotated[tuple[Size, Size], BeforeValidator(_pair)]
Ngrams = Annotated[
    tuple[Annotated[int, Field(ge=1, le=32)], Annotated[int, Field(ge=1, le=32)]], BeforeValidator(_pair)
]

_PRUNING = ("min_count", "min_df", "max_df", "max_size")


class Counted(Tokenized):
    """A method with a vocabulary."""

    min_count: int = option(1, "Drop tokens that occur fewer times.", ge=1)
    min_df: Frequency = option(1, "Drop tokens in fewer documents: a count, or a share such as 0.01.")
    max_df: Frequency | None = option(None, "Drop tokens in more documents: a count, or a share such as 0.9.")
    max_size: Positive | None = option(None, "Then keep only this many of the commonest tokens.")
    order: Literal["frequency", "alphabetical"] = option("frequency", "The order of ids. Ties go by token.")
    vocabulary: tuple[str, ...] | Fitted | None = option(
        None, "Use these tokens, in this order: a list, a file of one a line, or a fitted model."
    )

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Fill in what a supplied vocabulary or a preset implies. What the user gave wins."""
        given = options.get("vocabulary")
        if isinstance(given, str | os.PathLike):
            given = load_if_path(given) if os.path.isdir(given) else read_word_list(given)
            options = {**options, "vocabulary": given}
        implied = cls._preset(options.get("preset"))
        if isinstance(given, Fitted):
            if getattr(given, "vocabulary", None) is None:
                raise ValueError(f"The {given.settings.kind} model given as vocabulary has none.")
            shared = {"tokenizer", "ngrams"} & set(cls.model_fields)
            implied = implied | {name: value for name, value in given.settings if name in shared}
        base, changes = implied.get("tokenizer"), options.get("tokenizer")
        if isinstance(base, Settings) and isinstance(changes, dict) and changes.get("kind", base.kind) == base.kind:
            options = {**options, "tokenizer": base.describe() | changes}
        return implied | options

    @classmethod
    def _preset(cls, name: Any) -> dict[str, Any]:
        return {}

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        if isinstance(self.vocabulary, tuple):
            seen: set[str] = set()
            for token in self.vocabulary:
                if token in seen:
                    raise ValueError(f"The supplied vocabulary lists {token!r} twice.")
                seen.add(token)
            if not seen:
                raise ValueError("The supplied vocabulary is empty.")
        if self.vocabulary is not None:
            self._refuse_pruning("a supplied vocabulary")
        if type(self.min_df) is type(self.max_df) and self.min_df > self.max_df:
            raise ValueError(f"min_df={self.min_df} is above max_df={self.max_df}.")
        return self

    def _refuse_pruning(self, cause: str) -> None:
        for name in _PRUNING:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} has no effect with {cause}. Leave one of them out.")


class WithNgrams(Counted):
    ngrams: Ngrams = option((1, 1), "The shortest and the longest run of tokens to count, such as 1,2.")

    @field_validator("ngrams")
    @classmethod
    def _check_ngrams(cls, ngrams: tuple[int, int]) -> tuple[int, int]:
        if ngrams[0] > ngrams[1]:
            raise ValueError(f"ngrams={ngrams} must give the shorter length first.")
        return ngrams


class Vocabulary(WithNgrams):
    """Count tokens and the documents that hold them."""

    kind: ClassVar[str] = "vocabulary"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.vocabulary import VocabularyModel

        return VocabularyModel


_PRESETS: dict[str, dict[str, Any]] = {
    "sklearn": {"tokenizer": Words(unicode=False, min_length=2), "order": "alphabetical", "hash": "signed"},
    "spark": {"tokenizer": Whitespace(lowercase=True, unicode=False), "hash": "spark", "idf": "spark", "norm": "none"},
    "gensim": {"hash": "adler", "idf": "log2"},
    "textbook": {"order": "alphabetical", "tf": "relative", "idf": "plain", "norm": "none"},
    "bm25": {"tf": "bm25", "idf": "bm25", "norm": "none"},
}


class Bag(WithNgrams):
    """A method that gives each document one sparse row."""

    binary: bool = option(False, "Count each token at most once in a document.")
    hash_buckets: int | None = option(None, "Hash tokens into this many columns, with no vocabulary.", ge=1, lt=2**30)
    hash: Literal["murmur", "signed", "spark", "adler"] = option(
        "murmur", "The hash for hash_buckets: MurmurHash3, the same with scikit-learn's signs, Spark's or gensim's."
    )
    preset: Literal["sklearn", "spark", "gensim", "textbook", "bm25"] | None = option(
        None, "Set the tokenizer, the order and the formulas at once. An option given beside it wins."
    )

    @classmethod
    def _preset(cls, name: Any) -> dict[str, Any]:
        return {option: value for option, value in _PRESETS.get(str(name), {}).items() if option in cls.model_fields}

    def replace(self, **options: Any) -> Self:
        if options.get("preset", self.preset) == self.preset:
            return super().replace(**options)
        # What the old preset or the defaults gave must yield to the new preset.
        unset = type(self)(preset=self.preset)
        return type(self)(**{name: value for name, value in self if value != getattr(unset, name)} | options)

    @model_validator(mode="after")
    def _check_hashing(self) -> Self:
        if self.hash_buckets:
            self._refuse_pruning("hash_buckets")
            if self.vocabulary is not None:
                raise ValueError("hash_buckets uses no vocabulary. Leave one of them out.")
        return self

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.bags import BagModel

        return BagModel


class BagOfWords(Bag):
    """Count each document's tokens into a sparse row."""

    kind: ClassVar[str] = "bow"

    @model_validator(mode="after")
    def _check_preset(self) -> Self:
        if self.preset == "bm25":
            raise ValueError("preset='bm25' weighs tokens, which bow does not. Use tfidf.")
        return self


class Tfidf(Bag):
    """Weigh each document's tokens by TF-IDF or BM25, into a sparse row."""

    kind: ClassVar[str] = "tfidf"

    tf: Literal["count", "relative", "boolean", "log", "augmented", "bm25"] = option(
        "count", "From a count c: c, c / length, 1, 1 + ln c, 0.5 + 0.5 c / the largest c, or BM25's saturation."
    )
    idf: Literal["smooth", "plain", "ratio", "vocabulary", "none", "spark", "log2", "bm25"] = option(
        "smooth",
        "In order: ln((N+1)/(df+1)) + 1, ln(N/df), N/df, ln(V/df), 1, ln((N+1)/(df+1)), log2(N/df), "
        "ln((N+1)/(df+0.5)).",
    )
    norm: Literal["l2", "l1", "none"] = option("l2", "Scale each row to length 1 in this norm.")
    k1: float = option(1.5, "How slowly BM25 saturates.", ge=0)
    b: float = option(0.75, "How much BM25 discounts long documents.", ge=0, le=1)

    @model_validator(mode="after")
    def _check_signs(self) -> Self:
        if self.hash_buckets and self.hash == "signed" and self.tf in ("log", "augmented", "bm25"):
            raise ValueError(
                f"tf={self.tf!r} needs positive counts, and hash='signed' gives others. Set hash='murmur'."
            )
        return self


class Sequences(Counted):
    """Write each document as a row of token ids of one length: 0 pads, and the id after the last is unknown."""

    kind: ClassVar[str] = "sequences"

    length: int | None = option(
        None, "The length of each row. By default, that of the longest document.", ge=1, le=2**24
    )
    padding: Literal["post", "pre"] = option("post", "Where zeros fill a short document.")
    truncation: Literal["post", "pre"] = option("post", "Which end of a long document is cut off.")

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.sequences import SequencesModel

        return SequencesModel


class OneHot(Counted):
    """Write a sparse row for each token of each document."""

    kind: ClassVar[str] = "one-hot"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.sequences import OneHotModel

        return OneHotModel


class Windowed(Counted):
    """A method that looks at the words around each word."""

    min_count: int = option(5, "Drop tokens that occur fewer times.", ge=1)
    window: Window = option((10, 10), "How far context reaches: one size, or backward,forward.")

    @field_validator("window")
    @classmethod
    def _check_window(cls, window: tuple[int, int]) -> tuple[int, int]:
        if not any(window):
            raise ValueError("window must reach at least one word backward or forward.")
        return window


class Paired(Windowed):
    """A method that counts pairs of words."""

    weighting: Literal["distance", "flat"] = option("distance", "A pair at distance d counts 1/d, or 1.")
    buffer_mb: int = option(
        200,
        "The memory for the tokens that a task gathers before it sums their pairs.",
        ge=0,
        le=16_000,
        affects_result=False,
    )


class Cooccurrence(Paired):
    """Count how often, and how closely, words stand together."""

    kind: ClassVar[str] = "cooccurrence"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.cooccurrence import CooccurrenceModel

        return CooccurrenceModel


class Phrases(Tokenized):
    """Find pairs of words that belong together, and join them: new york becomes new_york."""

    kind: ClassVar[str] = "phrases"

    min_count: int = option(5, "Ignore pairs that occur fewer times.", ge=1)
    threshold: float = option(0.5, "Join pairs whose normalised PMI, from -1 to 1, is above this.", ge=-1, le=1)
    joiner: str = option("_", "What stands between the words of a phrase.")

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.counts.phrases import PhrasesModel

        return PhrasesModel

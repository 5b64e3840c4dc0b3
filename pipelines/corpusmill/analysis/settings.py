"""The options of alignment and evaluation."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, field_validator, model_validator

from corpusmill.base.settings import Fitted, Method, Settings, option
from corpusmill.base.small_files import read_rows
from corpusmill.counts.settings import Positive
from corpusmill.embeddings.settings import word_vectors

if TYPE_CHECKING:
    from corpusmill.analysis.alignment import AlignedModel
    from corpusmill.base.documents import Texts
    from corpusmill.base.model import Model
    from corpusmill.base.monitor import Monitor


def _one_or_more(value: Any) -> Any:
    values = [value] if isinstance(value, str | os.PathLike) else value
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values or ()]


Paths = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]


class Align(Method):
    """Rotate one model's word vectors onto another's, such as those of another language, and translate words."""

    kind: ClassVar[str] = "align"
    reads_corpus: ClassVar[bool] = False

    source: Fitted | None = option(None, "The word vectors to rotate.")
    target: Fitted | None = option(None, "The word vectors that stay as they are.")
    pairs: tuple[tuple[str, str], ...] | None = option(
        None, "A file of a source word and its translation on each line. By default, words spelled alike."
    )
    test_pairs: tuple[tuple[str, str], ...] | None = option(
        None, "Pairs to measure precision on, and never to learn from. By default, a share of pairs."
    )
    test_share: float = option(0.2, "Without test_pairs, the share of pairs' source words to hold out.", ge=0, lt=1)
    refinements: int = option(5, "Rounds of learning from the words that are each other's nearest.", ge=0)
    common_words: int = option(10_000, "Refinement and CSLS look at this many of each side's commonest words.", ge=1)
    seed: int = option(1, "The seed of the held-out choice.", ge=0)

    _load_vectors = field_validator("source", "target", mode="before")(word_vectors)

    @field_validator("pairs", "test_pairs", mode="before")
    @classmethod
    def _read_pairs(cls, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            return list(value.items()) if isinstance(value, dict) else value
        return read_rows(value, "a word and its translation", lambda row: len(row) == 2)

    def fit(self, texts: Texts = (), *, monitor: Monitor | None = None) -> AlignedModel:
        return super().fit(texts, monitor=monitor)

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.analysis.alignment import AlignedModel

        return AlignedModel


class Evaluation(Settings):
    """Score models on word similarity, analogies, and the classification of labelled documents."""

    kind: ClassVar[str] = "evaluate"

    similarity: Paths = option((), "Files of two words and a score on each line.")
    analogies: Paths = option((), "Files of four words on each line: a is to b as c is to d.")
    max_words: Positive = option(300_000, "Look only at this many of each model's commonest words.")
    label: str | None = option(None, "The corpus's column of labels to classify. Rows without one are left out.")
    test_share: float = option(0.2, "The share of the labelled documents to hold out.", gt=0, lt=1)
    max_documents: Positive = option(50_000, "Classify a seeded sample of at most this many documents.")
    refit: bool = option(
        True, "Fit each model's settings again on the training part. Turn off for other text's models."
    )
    min_score: float | dict[str, float] | None = option(
        None, "Fail if a score is lower: one number for all, or such as {wordsim353: 0.6, accuracy: 0.8}."
    )
    seed: int = option(1, "The seed of the split.", ge=0, lt=2**31)

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        names = self.tasks
        if not names:
            raise ValueError("evaluate has nothing to measure. Give similarity, analogies or label.")
        if len(set(names)) < len(names):
            raise ValueError(f"Two scores would have one name, among {', '.join(names)}. Rename a file.")
        if isinstance(self.min_score, dict) and (unknown := set(self.min_score) - set(names)):
            raise ValueError(f"min_score names {min(unknown)!r}, and the scores are {', '.join(names)}.")
        return self

    @property
    def tasks(self) -> list[str]:
        """The names of the scores: each file's, without its ending, and `accuracy`."""
        files = [os.path.splitext(os.path.basename(path))[0] for path in (*self.similarity, *self.analogies)]
        return files + ["accuracy"] * (self.label is not None)

    def least(self, task: str) -> float | None:
        return self.min_score.get(task) if isinstance(self.min_score, dict) else self.min_score

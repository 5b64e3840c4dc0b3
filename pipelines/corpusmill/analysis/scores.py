"""What an evaluation finds."""

from collections.abc import Iterable
from typing import NamedTuple

from corpusmill.analysis.settings import Evaluation
from corpusmill.base.errors import QualityError


class Score(NamedTuple):
    """`covered` of the `total` pairs, questions or labelled documents were scored. With too few, `score` is None."""

    model: str
    task: str
    measure: str
    score: float | None
    covered: int
    total: int

    def __str__(self) -> str:
        score = "none" if self.score is None else f"{self.score:.4f}"
        return f"{self.model}\t{self.task}\t{self.measure} {score}\ton {self.covered:,} of {self.total:,}"


def require_minimum(scores: Iterable[Score], settings: Evaluation) -> None:
    for each in scores:
        if (least := settings.least(each.task)) is not None and (each.score is None or each.score < least):
            found = "has too few words for a score" if each.score is None else f"scores {each.score:.4f}"
            raise QualityError(f"{each.model} {found} on {each.task}, and min_score is {least:g}.")

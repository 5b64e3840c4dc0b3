"""What the report says, gathered from finished stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from corpusmill.analysis.outputs import JobOutput
from corpusmill.base.matrices import unit

WATTS_A_CORE = 10
# A data centre's power for each watt of its machines.
OVERHEAD = 1.2
_SAMPLED_DOCUMENTS = 20_000
_MAPPED_WORDS = 220
_PROBES = 6


class Finished(NamedTuple):
    """`output` is None for a stage that has no model. `sizes` holds the bytes of `model` and `data`."""

    name: str
    manifest: dict[str, Any]
    output: JobOutput | None
    sizes: dict[str, int]

    @property
    def model(self) -> Any:
        return self.output and self.output.model

    @property
    def is_fitted_here(self) -> bool:
        return self.output is not None and self.manifest["command"] != "encode"

    @property
    def seconds(self) -> float:
        """Without Spark's start, which only a pipeline's first stage pays."""
        return sum(value for name, value in self.manifest["seconds"].items() if name != "start")

    @property
    def core_hours(self) -> float:
        return self.seconds * self.manifest.get("cores", 0) / 3600

    @property
    def watt_hours(self) -> float:
        return self.core_hours * WATTS_A_CORE * OVERHEAD

    @property
    def width(self) -> int | None:
        found = (getattr(self.model, name, None) for name in ("width", "dim", "length", "vocab_size"))
        return next(filter(None, found), None)


def scores(stages: Sequence[Finished]) -> dict[str, dict[str, dict[str, Any]]]:
    """By task, and by the identity of the model, so that a score of an older model is not shown for a newer."""
    evaluations = [stage for stage in stages if "scores" in stage.manifest]
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for stage in evaluations:
        for score in stage.manifest["scores"]:
            task = f"{stage.name}: {score['task']}" if len(evaluations) > 1 else score["task"]
            found.setdefault(task, {})[stage.manifest["models"][score["model"]]] = score
    return found


def counted(stages: Sequence[Finished]) -> Finished | None:
    """The stage whose vocabulary covers the most of the corpus's words."""

    def rank(stage: Finished) -> tuple[bool, int]:
        options = dict(stage.model.settings)
        is_words = "tokenizer" in options and options.get("ngrams", (1, 1)) == (1, 1)
        return is_words, int(stage.model.vocabulary.counts.sum())

    having = [stage for stage in stages if stage.is_fitted_here and getattr(stage.model, "vocabulary", None)]
    return max((stage for stage in having if rank(stage)[1]), key=rank, default=None)


def lengths(stages: Sequence[Finished]) -> tuple[str, str, np.ndarray] | None:
    """The stage, the unit and the lengths of the first documents of some output that shows them."""
    for column, name in {"text": "characters", "tokens": "tokens", "indices": "distinct terms"}.items():
        for stage in stages:
            model = stage.model
            if not stage.output or not stage.manifest["documents_written"] or model.has_rows_per_token:
                continue
            if column in model.columns.names:
                tables = (table for table in stage.output.tables(_SAMPLED_DOCUMENTS, [column]) if len(table))
                values = next(tables)[column]
                measure = pc.list_value_length if hasattr(values.type, "value_type") else pc.utf8_length
                return stage.name, name, measure(values).fill_null(0).to_numpy()
    return None


def _telling_words(model: Any, count: int) -> list[str]:
    """Common words that are no mere grammar: past the commonest, and apt to recur within a document."""
    vocabulary = model.vocabulary
    rows = np.argsort(-vocabulary.counts, kind="stable")[min(len(model) // 10, 120) :][: 3 * count]
    rows = rows[np.argsort(vocabulary.document_frequencies[rows] / (vocabulary.counts[rows] + 1), kind="stable")]
    return sorted(vocabulary.strings.take(rows).to_pylist(), key=lambda word: len(word) < 4)[:count]


def neighbours(models: dict[str, Any]) -> dict[str, dict[str, list[str]]]:
    """For a few words, each model's nearest."""
    common = _telling_words(next(iter(models.values())), _MAPPED_WORDS)
    shared = [word for word in common if all(word in model.vocabulary for model in models.values())] or common
    return {
        word: {
            name: [other for other, _ in model.most_similar(word, 5)] if word in model.vocabulary else []
            for name, model in models.items()
        }
        for word in shared[:: max(1, len(shared) // _PROBES)][:_PROBES]
    }


def word_map(model: Any) -> tuple[list[str], np.ndarray]:
    """Common words, placed by t-SNE."""
    from sklearn.manifold import TSNE

    words = _telling_words(model, _MAPPED_WORDS)
    if len(words) < 5 or model.dim < 2:
        return [], np.zeros((0, 2))
    placing = TSNE(perplexity=min(12, len(words) // 3), method="exact", max_iter=500, random_state=0)
    return words, placing.fit_transform(unit(model[words]))

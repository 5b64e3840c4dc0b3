"""One self-contained page: no script, and nothing fetched."""

import importlib.resources
from collections.abc import Sequence

import jinja2
import numpy as np
from rich.filesize import decimal

from corpusmill.report import charts, facts


def _corpus_charts(stages: Sequence[facts.Finished], counted: facts.Finished | None) -> list[charts.Chart]:
    drawn = []
    if measured := facts.lengths(stages):
        name, unit, lengths = measured
        drawn.append(charts.histogram(f"Lengths of {len(lengths):,} documents of {name}", unit, lengths))
    if counted:
        vocabulary = counted.model.vocabulary
        drawn.append(charts.zipf(f"Zipf's law: counts in {counted.name}", vocabulary.counts))
        drawn.append(charts.coverage("Tokens covered, in percent", vocabulary.counts, vocabulary.corpus["tokens"]))
    return drawn


def render(title: str, stages: Sequence[facts.Finished]) -> str:
    # Pooled and aligned vectors have no losses, and would repeat another stage's neighbours.
    vectors = {each.name: each.model for each in stages if each.is_fitted_here and getattr(each.model, "losses", None)}
    losses = {name: np.array(model.losses) for name, model in vectors.items()}
    mapped, scores, counted = next(iter(vectors), None), facts.scores(stages), facts.counted(stages)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"bytes": decimal, "count": lambda number: f"{number:,}" if number else ""}
    template = importlib.resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title=title,
        stages=[stage for stage in stages if stage.output],
        scores=scores,
        best={task: max(each["score"] or 0 for each in found.values()) for task, found in scores.items()},
        counted=counted,
        corpus=_corpus_charts(stages, counted),
        losses=[charts.line(name, "epoch", np.arange(len(each)) + 1, each) for name, each in losses.items()],
        neighbours=facts.neighbours(vectors) if vectors else {},
        models=list(vectors),
        mapped=mapped,
        labels=charts.labels(*facts.word_map(vectors[mapped])) if mapped else [],
        charts=charts,
        facts=facts,
    )

"""The stages that judge and publish models: `evaluate`, `register` and `report`."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from corpusmill.analysis.scores import require_minimum
from corpusmill.analysis.settings import Evaluation
from corpusmill.base.errors import QualityError, SettingsError
from corpusmill.pipeline.commits import MANIFEST, Manifest, parameters_of, read_manifest
from corpusmill.pipeline.models import open_output
from corpusmill.pipeline.registry import Registration, register
from corpusmill.pipeline.stages import Stage, StageMonitor
from corpusmill.pipeline.tracking import Tracker, Tracking
from corpusmill.spark.sources import Source
from corpusmill.spark.storage import Place, locate

if TYPE_CHECKING:
    from corpusmill.base.model import Model

REPORT = "report.html"


@dataclass
class Evaluating(Stage):
    settings: Evaluation
    models: dict[str, Model]

    is_derived: ClassVar[bool] = True

    def __post_init__(self) -> None:
        from corpusmill.analysis.evaluation import read_judgements

        if self.settings.label is not None and self.input is None:
            raise SettingsError("label needs the corpus that holds it. Give --corpus.")
        with contextlib.ExitStack() as stack:
            files = {
                name: [stack.enter_context(locate(path).fetched()) for path in getattr(self.settings, name)]
                for name in ("similarity", "analogies")
            }
            self._judgements = read_judgements(self.settings.replace(**files))

    def parameters(self) -> dict[str, Any]:
        return self.settings.describe() | {"models": list(self.models)}

    def covered(self) -> Any:
        return self.parameters(), [model.identity for model in self.models.values()], self._judgements

    def run(self, source: Source, attempt: Place, monitor: StageMonitor) -> Manifest:
        from corpusmill.analysis.evaluation import measure

        documents: Any = ()
        if self.input:
            from corpusmill.spark.jobs import Job

            with monitor.timed("start", "Reading labelled documents"):
                job = Job(None, source, self.input.reading.replace(columns=[self.settings.label]), attempt)
                job.set_aside()
                documents = job.labelled(self.settings.max_documents, self.settings.seed)
        with monitor.timed("score", "Scoring"):
            scores = measure(self.models, self._judgements, self.settings, *documents)
        for each in scores:
            monitor.result(str(each))
            monitor.metric(f"{each.model}.{each.task}.coverage", each.covered / each.total)
            if each.score is not None:
                monitor.metric(f"{each.model}.{each.task}", each.score)
        require_minimum(scores, self.settings)
        identities = {name: model.identity for name, model in self.models.items()}
        return {"models": identities, "scores": [each._asdict() for each in scores]}


@dataclass
class Registering(Stage):
    """`gates` are the evaluations that this very model must have passed."""

    settings: Registration
    model: Model
    tracking: Tracking
    gates: list[Evaluating]

    is_derived: ClassVar[bool] = True

    def parameters(self) -> dict[str, Any]:
        return self.settings.describe() | {"identity": self.model.identity}

    def covered(self) -> Any:
        # Anyone may have moved the alias since, so it always runs.
        return time.time()

    def run(self, source: Source, attempt: Place, monitor: StageMonitor) -> Manifest:
        for gate in self.gates:
            passed = read_manifest(locate(gate.output) / MANIFEST) or {}
            is_current = parameters_of(passed) == gate.parameters()
            if not is_current or self.model.identity not in passed["models"].values():
                raise QualityError(f"This model has not passed the stage {gate.name!r}, so it is not registered.")
        with monitor.timed("register", "Registering"):
            version = register(self.model, self.settings, self.tracking)
        alias = f", and models:/{self.settings.name}@{self.settings.alias}" if self.settings.alias else ""
        monitor.result(f"Registered as models:/{self.settings.name}/{version}{alias}")
        return {"model": self.model.identity, "version": version}


@dataclass
class Reporting(Stage):
    """`outputs` names the OUTPUT of each stage to report on."""

    title: str
    outputs: dict[str, str]

    is_derived: ClassVar[bool] = True

    def __post_init__(self) -> None:
        found = {name: read_manifest(locate(output) / MANIFEST) for name, output in self.outputs.items()}
        self._manifests = {name: each for name, each in found.items() if each and each["kind"] != "report"}
        if not self._manifests:
            raise SettingsError(f"{self.title} has no finished stage to report on. Run it first.")

    def parameters(self) -> dict[str, Any]:
        return {"kind": "report", "stages": list(self._manifests)}

    def covered(self) -> Any:
        return self.title, self._manifests

    def run(self, source: Source, attempt: Place, monitor: StageMonitor) -> Manifest:
        from corpusmill.report.facts import Finished
        from corpusmill.report.page import render

        def finished(name: str, manifest: Manifest) -> Finished:
            place = locate(self.outputs[name])
            sizes = {part: (place / part).size() for part in ("model", "data")}
            return Finished(name, manifest, open_output(self.outputs[name]) if sizes["model"] else None, sizes)

        with monitor.timed("write", "Drawing"):
            page = render(self.title, [finished(*each) for each in self._manifests.items()])
            (attempt / REPORT).write_bytes(page.encode())
        return {}

    def record(self, output: Place, tracker: Tracker) -> None:
        tracker.artifact(REPORT, (output / REPORT).read_bytes().decode())

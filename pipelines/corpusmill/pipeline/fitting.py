"""The stage that makes or applies a model."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from corpusmill.base.errors import InputError
from corpusmill.base.settings import Method
from corpusmill.pipeline.commits import Manifest
from corpusmill.pipeline.stages import Stage, StageMonitor
from corpusmill.pipeline.tracking import Tracker
from corpusmill.spark.session import spark_cores
from corpusmill.spark.sources import Source
from corpusmill.spark.storage import Place

if TYPE_CHECKING:
    from corpusmill.base.model import Model


@dataclass
class Fitting(Stage):
    """`work` is a method to fit and apply, or a fitted model to apply."""

    work: Method | Model
    _model: Any = field(default=None, init=False)

    def parameters(self) -> dict[str, Any]:
        return (self.work if isinstance(self.work, Method) else self.work.settings).describe()

    def covered(self) -> Any:
        if not isinstance(self.work, Method):
            return self.work.identity
        files = [(str(path), path.stat().st_size, path.stat().st_mtime) for path in self.work.named_files()]
        return self.work.describe(result_only=True), files

    def run(self, source: Source, attempt: Place, monitor: StageMonitor) -> Manifest:
        from corpusmill.spark.jobs import Job

        with monitor.timed("start", "Starting Spark" if self.input and spark_cores() is None else "Starting"):
            job = Job(self.work, source, self.input and self.input.reading, attempt)
        with job.explained():
            with monitor.timed("fit", "Reading"):
                bad_records = job.set_aside()
                model = self._model = job.fit(self.work, monitor) if isinstance(self.work, Method) else self.work
            with monitor.timed("write", "Saving the model"):
                tally = job.write(model, is_fitted_here=model is not self.work, monitor=monitor)
        summary = model.summary() if model is not self.work else {}
        counts = self._counts(source, summary, tally, bad_records)
        if bad_records:
            monitor.warn(f"{bad_records:,} bad records were skipped. They are in rejected/.")
        if tally["duplicate_ids"]:
            monitor.warn(
                f"{tally['duplicate_ids']:,} documents repeat an id, such as {job.repeated_id!r}. All are kept."
            )
        if tally["truncated_documents"]:
            monitor.warn(f"{tally['truncated_documents']:,} documents were cut short.")
        for name, value in (summary | dict(tally) | counts).items():
            if name != "documents":
                monitor.metric(name, value)
        command = model.settings.kind if model is not self.work else "encode"
        return {"command": command, "model": model.identity, **counts}

    def _counts(self, source: Source, summary: dict[str, Any], tally: Counter[str], bad: int) -> dict[str, int]:
        written = tally.get("documents")
        read = summary.get("documents", 0) if written is None else written + tally["removed_documents"]
        if self.input and not read:
            condition = " that meet --where" if self.input.reading.where else ""
            raise InputError(f"{source.name} has no documents{condition}.")
        empty = tally.get("empty_documents", summary.get("empty_documents", 0))
        counts = {"documents_read": read + bad, "documents_written": written or 0}
        return counts | {"bad_records": bad, "empty_documents": empty}

    def record(self, output: Place, tracker: Tracker) -> None:
        tracker.artifact("model.json", (output / "model/model.json").read_bytes().decode())
        if self._model is not self.work and self._model.is_encoder:
            tracker.model(output / "model", self._model)

"""One job: from INPUT to a committed OUTPUT, unless that is already there."""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from corpusmill import __version__
from corpusmill.base.errors import InputError, InvalidTextError, OutputError
from corpusmill.base.monitor import Checkpoint, Monitor
from corpusmill.base.settings import Method
from corpusmill.pipeline.commits import MANIFEST, Manifest, Output
from corpusmill.pipeline.tracking import Tracker
from corpusmill.spark.failures import plain_errors
from corpusmill.spark.session import launch
from corpusmill.spark.sources import Reading, Source, find_source
from corpusmill.spark.storage import Place, locate

if TYPE_CHECKING:
    from corpusmill.base.model import Model


class Stage(NamedTuple):
    """`work` is a method to fit and apply, or a fitted model to apply."""

    name: str
    work: Method | Model
    input: str
    output: str
    reading: Reading

    @property
    def settings(self) -> Method:
        return self.work if isinstance(self.work, Method) else self.work.settings


class Result(NamedTuple):
    output: Place
    manifest: Manifest
    was_done: bool


def fingerprint(stage: Stage, source: Source) -> str:
    # A table has no version to go by, so it never counts as unchanged.
    files = [(source.relative(file), file.size, file.modified) for file in source.files] or time.time()
    work = stage.work.describe(result_only=True) if isinstance(stage.work, Method) else stage.work.identity
    covered = [str(source.root), files, stage.reading.describe(), work]
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()[:32]


def run_stage(stage: Stage, tracker: Tracker, display: Monitor, overwrite: bool = False) -> Result:
    with plain_errors():
        source, output = find_source(stage.input), Output(locate(stage.output))
        _refuse_overlap(stage, source, output.place)
        mark = fingerprint(stage, source)
        if manifest := output.finished(mark, overwrite):
            return Result(output.place, manifest, True)
        with output.held():
            if manifest := output.finished(mark, overwrite):
                return Result(output.place, manifest, True)
            with output.attempt(mark) as attempt:
                monitor = _StageMonitor(display, tracker, output.checkpoints(mark))
                launch.input_bytes = source.size
                with _tracked(stage, source, output.place, mark, tracker):
                    manifest = {"fingerprint": mark, **_run(stage, source, attempt, monitor)}
                    manifest = output.commit(attempt, manifest)
                    tracker.artifact(MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False))
                    tracker.artifact("model.json", (output.place / "model/model.json").read_bytes().decode())
                return Result(output.place, manifest, False)


def _refuse_overlap(stage: Stage, source: Source, output: Place) -> None:
    if not source.files:
        return
    if locate(stage.input).holds(output):
        raise OutputError(
            f"OUTPUT {output} lies inside INPUT, where the next run would read it. Choose another folder."
        )
    if any(output.holds(file.place) for file in source.files):
        raise OutputError(f"OUTPUT {output} holds files of INPUT. Choose another folder.")


@contextlib.contextmanager
def _tracked(stage: Stage, source: Source, output: Place, mark: str, tracker: Tracker) -> Iterator[None]:
    parameters = stage.settings.describe() | {"corpus": {**stage.reading.describe(), "path": source.name}}
    del parameters["corpus"]["kind"]
    tracker.start(stage.name, parameters, {"output": str(output), "fingerprint": mark, "corpusmill": __version__})
    status = "FAILED"
    try:
        yield
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        tracker.end(status)


def _run(stage: Stage, source: Source, attempt: Place, monitor: _StageMonitor) -> Manifest:
    from corpusmill.spark.jobs import Job

    started, seconds = datetime.now(UTC), {}

    @contextlib.contextmanager
    def timed(name: str, activity: str) -> Iterator[None]:
        monitor.progress(activity)
        start = time.monotonic()
        yield
        seconds[name] = round(time.monotonic() - start, 2)
        monitor.metric_only(f"seconds_to_{name}", seconds[name])

    with timed("start", "Starting Spark"):
        job = Job(stage.work, source, stage.reading, attempt)
    try:
        with plain_errors():
            with timed("fit", "Reading"):
                bad_records = job.set_aside()
                model = job.fit(stage.work, monitor) if isinstance(stage.work, Method) else stage.work
            with timed("write", "Writing"):
                tally = job.write(model, is_fitted_here=model is not stage.work)
    except InvalidTextError as error:
        raise InputError((job.reader and job.reader.first_problem()) or str(error)) from error
    summary = model.summary() if model is not stage.work else {}
    written = tally.pop("documents", None)
    read = summary.get("documents", 0) if written is None else written + tally["removed_documents"]
    if not read:
        raise InputError(f"{source.name} has no documents{' that meet --where' if stage.reading.where else ''}.")
    counts = {"documents_read": read + bad_records, "documents_written": written or 0, "bad_records": bad_records}
    counts["empty_documents"] = tally.pop("empty_documents", summary.get("empty_documents", 0))
    if bad_records:
        monitor.warn(f"{bad_records:,} bad records were skipped. They are in rejected/.")
    for name, value in (summary | counts | dict(tally)).items():
        if name != "documents":
            monitor.metric(name, value)
    return {
        "corpusmill": __version__,
        "kind": model.settings.kind,
        "command": model.settings.kind if model is not stage.work else "encode",
        "settings": {name: value for name, value in stage.settings.describe().items() if name != "kind"},
        "model": model.identity,
        "input": {"path": source.name, "files": len(source.files), **stage.reading.model_dump(exclude_defaults=True)},
        **counts,
        "metrics": {name: value for name, value in monitor.metrics.items() if name not in counts},
        "warnings": monitor.warnings,
        "started": started.isoformat(timespec="seconds"),
        "seconds": seconds,
    }


class _StageMonitor(Monitor):
    def __init__(self, display: Monitor, tracker: Tracker, checkpoints: Place) -> None:
        self._display, self._tracker, self._checkpoints = display, tracker, checkpoints
        self.metrics: dict[str, Any] = {}
        self.warnings: list[str] = []

    def progress(self, activity: str, done: float = 0, total: float | None = None) -> None:
        self._display.progress(activity, done, total)

    def metric(self, name: str, value: float, step: int = 0) -> None:
        self.metrics[name] = value if isinstance(value, int) else float(value)
        self._tracker.metric(name, value, step)

    def metric_only(self, name: str, value: float) -> None:
        """For MLflow, but not for the manifest's metrics."""
        self._tracker.metric(name, value)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self._display.warn(message)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        from corpusmill.pipeline.checkpoints import save_checkpoint

        save_checkpoint(self._checkpoints, checkpoint)

    def load_checkpoint(self) -> Checkpoint | None:
        from corpusmill.pipeline.checkpoints import load_checkpoint

        return load_checkpoint(self._checkpoints)

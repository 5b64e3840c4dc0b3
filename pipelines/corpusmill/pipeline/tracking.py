"""MLflow tracking, from a process of its own: its slow start overlaps Spark's, and its failures cannot reach a job."""

import contextlib
import json
import logging
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any, ClassVar

from corpusmill.base.settings import Settings, option
from corpusmill.spark.storage import without_password

log = logging.getLogger("corpusmill")

_PATIENCE_SECONDS = 45
# With a dead server, MLflow's defaults would block each call for four minutes.
_ENVIRONMENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "8", "OMP_NUM_THREADS": "1"}


class Tracking(Settings):
    """Where runs are tracked."""

    kind: ClassVar[str] = "mlflow"

    tracking: bool = option(True, "Record runs in MLflow.")
    tracking_uri: str | None = option(None, "By default MLFLOW_TRACKING_URI, or else mlflow.db in this folder.")
    experiment: str | None = option(None, "By default MLFLOW_EXPERIMENT_NAME, or else corpusmill.")

    @property
    def uri(self) -> str:
        return self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{os.path.abspath('mlflow.db')}"


class Tracker:
    """One run for a pipeline, and a child run for each stage that has work to do."""

    def __init__(self, settings: Tracking, name: str) -> None:
        self._settings, self._name = settings, name
        self._events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._writer: subprocess.Popen[bytes] | None = None

    def start(self, stage: str, parameters: dict[str, Any], tags: dict[str, str]) -> None:
        if self._writer is None and self._settings.tracking:
            self._launch()
        self._send("start", name=stage, parameters=parameters, tags=tags)

    def metric(self, name: str, value: float, step: int = 0) -> None:
        self._send("metric", name=name, value=float(value), step=step)

    def artifact(self, name: str, text: str) -> None:
        self._send("artifact", name=name, text=text)

    def end(self, status: str) -> None:
        self._send("end", status=status)

    def close(self, status: str) -> bool:
        """End the pipeline's run. Returns whether anything was recorded."""
        if self._writer is None:
            return False
        self.end(status)
        self._events.put(None)
        try:
            problem = self._writer.wait(_PATIENCE_SECONDS) and "it failed"
        except subprocess.TimeoutExpired:
            self._writer.kill()
            problem = "it does not answer"
        with self._complaints as complaints:
            complaints.seek(0)
            said = without_password(" ".join(complaints.read().decode(errors="replace").split()))
        if problem:
            where = without_password(self._settings.uri)
            log.warning("MLflow at %s has not recorded all of this run: %.300s", where, said or problem)
        return not problem

    def _send(self, event: str, **facts: Any) -> None:
        if self._writer is not None:
            self._events.put({"event": event, "time": int(time.time() * 1000), **facts})

    def _launch(self) -> None:
        experiment = self._settings.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "corpusmill"
        fixed = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_TRACKING_URI": self._settings.uri}
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._writer = subprocess.Popen(
            [sys.executable, "-P", "-m", "corpusmill.pipeline.mlflow_writer", experiment],
            stdin=subprocess.PIPE,
            stdout=self._complaints,
            stderr=subprocess.DEVNULL,
            env=_ENVIRONMENT | dict(os.environ) | fixed,
            # Ctrl-C must not stop it before it has marked the run as killed.
            start_new_session=True,
        )
        threading.Thread(target=self._feed, args=[self._writer.stdin], daemon=True).start()
        self._send("start", name=self._name, parameters={}, tags={})

    def _feed(self, pipe: Any) -> None:
        """On a thread, since a slow server would fill the pipe."""
        with contextlib.suppress(OSError), pipe:
            while (event := self._events.get()) is not None:
                pipe.write(json.dumps(event).encode() + b"\n")
                pipe.flush()

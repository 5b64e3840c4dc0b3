"""MLflow tracking, from a process of its own: its slow start overlaps Spark's, and its failures cannot reach a job."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from corpusmill.base.errors import SettingsError
from corpusmill.base.secrets import without_secrets
from corpusmill.base.settings import Settings, option
from corpusmill.spark.session import has_remote_driver
from corpusmill.spark.storage import Place

if TYPE_CHECKING:
    from corpusmill.base.model import Model

log = logging.getLogger("corpusmill")

_PATIENCE_SECONDS = 45
_UPLOAD_BYTES_A_SECOND = 5e6
_LARGEST_LOGGED_MODEL = 1 << 30
# With a dead server, MLflow's own defaults would block each call for four minutes.
MLFLOW_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    # It would print the server's address, with any password.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Tracking(Settings):
    """Where runs are tracked."""

    kind: ClassVar[str] = "mlflow"

    tracking: bool = option(True, "Record runs in MLflow.")
    tracking_uri: str | None = option(None, "By default MLFLOW_TRACKING_URI, or else mlflow.db in this folder.")
    experiment: str | None = option(None, "By default MLFLOW_EXPERIMENT_NAME, or else corpusmill.")
    run_key: str | None = option(None, "Jobs that give the same key share one parent run.")
    log_models: bool | None = option(
        None, "Log each encoder of up to 1 GiB as a pyfunc model. By default, to a server."
    )

    @property
    def uri(self) -> str:
        uri = self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{os.path.abspath('mlflow.db')}"
        if uri.startswith("sqlite:") and has_remote_driver():
            raise SettingsError(
                "In cluster deploy mode, a SQLite file would vanish with the driver. "
                "Give a server with --tracking-uri, or add --no-tracking."
            )
        return uri

    @property
    def experiment_name(self) -> str:
        return self.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "corpusmill"


class Tracker:
    """One run for a pipeline, and a child run for each stage that has work to do."""

    def __init__(self, settings: Tracking, name: str) -> None:
        self._settings, self._name = settings, name
        self._uri = settings.uri if settings.tracking else None
        self._events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._writer: subprocess.Popen[bytes] | None = None
        self._kept, self._patience = contextlib.ExitStack(), float(_PATIENCE_SECONDS)
        self.has_recorded = False

    def start(self, stage: str, parameters: dict[str, Any], tags: dict[str, str]) -> None:
        if self._writer is None and self._uri:
            self._launch(self._uri)
        self._send("start", name=stage, parameters=parameters, tags=tags)

    def dataset(self, uri: str, digest: str, profile: dict[str, Any]) -> None:
        self._send("dataset", uri=uri, digest=digest, profile=profile)

    def tags(self, tags: dict[str, str]) -> None:
        self._send("tags", tags=tags)

    def metric(self, name: str, value: float, step: int = 0) -> None:
        self._send("metric", name=name, value=float(value), step=step)

    def artifact(self, name: str, text: str) -> None:
        self._send("artifact", name=name, text=text)

    def model(self, folder: Place, model: Model) -> None:
        from corpusmill.pipeline import pyfunc

        if self._uri is None:
            return
        if (is_wanted := self._settings.log_models) is None:
            # A local store would only copy the model from one folder of this machine to another.
            is_wanted = not self._uri.startswith("sqlite:")
        if is_wanted and (size := folder.size()) <= _LARGEST_LOGGED_MODEL:
            self._patience += size / _UPLOAD_BYTES_A_SECOND
            local = self._kept.enter_context(folder.fetched())
            self._send("model", folder=str(local), described=pyfunc.describe(model))

    @contextlib.contextmanager
    def ending(self) -> Iterator[None]:
        """End the latest run as the block does."""
        status = "FAILED"
        try:
            yield
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self._send("end", status=status)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with self._kept:
            try:
                with self.ending():
                    yield
            finally:
                self._wait()

    def _wait(self) -> None:
        if self._writer is None:
            return
        self._events.put(None)
        try:
            problem = self._writer.wait(self._patience) and "it failed"
        except subprocess.TimeoutExpired:
            self._writer.kill()
            problem = "it does not answer"
        self._complaints.seek(0)
        said = " ".join(self._complaints.read().decode(errors="replace").split())
        if problem:
            where, why = without_secrets(str(self._uri)), without_secrets(said or str(problem))
            log.warning("MLflow at %s has not recorded all of this run: %.300s", where, why)
        self.has_recorded = not problem

    def _send(self, event: str, **facts: Any) -> None:
        if self._writer is not None:
            self._events.put({"event": event, "time": int(time.time() * 1000), **facts})

    def _launch(self, uri: str) -> None:
        defaults = MLFLOW_DEFAULTS | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "8", "OMP_NUM_THREADS": "1"}
        self._complaints = self._kept.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._writer = subprocess.Popen(
            [sys.executable, "-P", "-m", "corpusmill.pipeline.mlflow_writer", self._settings.experiment_name],
            stdin=subprocess.PIPE,
            stdout=self._complaints,
            stderr=subprocess.DEVNULL,
            env=defaults | dict(os.environ) | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": uri},
            # Ctrl-C must not stop it before it has marked the run as killed.
            start_new_session=True,
        )
        threading.Thread(target=self._feed, args=[self._writer.stdin], daemon=True).start()
        if (key := self._settings.run_key) is None:
            self._send("start", name=self._name, parameters={}, tags={})
        else:
            # A digest, since the key goes into a search.
            self._send("join", name=self._name, key=hashlib.sha256(key.encode()).hexdigest()[:32])

    def _feed(self, pipe: Any) -> None:
        """On a thread, since a slow server would fill the pipe."""
        with contextlib.suppress(OSError), pipe:
            while (event := self._events.get()) is not None:
                pipe.write(json.dumps(event).encode() + b"\n")
                pipe.flush()

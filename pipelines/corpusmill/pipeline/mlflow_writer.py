"""The process that `Tracker` starts. It reads events as lines of JSON, and writes them to MLflow."""

import contextlib
import fcntl
import gc
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

# MLflow cuts a longer value.
_LONGEST_PARAMETER = 6000
_KEY, _PARENT = "corpusmill.run_key", "mlflow.parentRunId"


def _flat(parameters: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in parameters.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield _key(prefix + name), value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    """A model's path or a file's name may hold characters that MLflow refuses."""
    return re.sub(r"[^\w .-]", "_", name)[-250:].lstrip("._")


@contextlib.contextmanager
def unless_there() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def open_client() -> Any:
    """The first client makes a SQLite store's tables, and two processes that do so at once leave it broken."""
    from mlflow import MlflowClient, get_tracking_uri

    with contextlib.ExitStack() as stack:
        if (uri := get_tracking_uri()).startswith("sqlite:///"):
            (folder := Path(uri.removeprefix("sqlite:///")).parent).mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
        return MlflowClient()


def experiment_id(client: Any, name: str) -> str:
    if client.get_experiment_by_name(name) is None:
        with unless_there():
            client.create_experiment(name)
    return client.get_experiment_by_name(name).experiment_id


class _Writer:
    """Each event is a call of the method of its name."""

    def __init__(self, experiment: str) -> None:
        self._client = open_client()
        self._experiment = experiment_id(self._client, experiment)
        self.runs: list[str] = []
        self._is_shared = False

    def _tagged(self, tag: str, value: str) -> list[Any]:
        return self._client.search_runs([self._experiment], f"tags.`{tag}` = '{value}'", order_by=["start_time"])

    def join(self, time: int, name: str, key: str) -> None:
        """Open the parent run that several jobs share. Of two that are made at once, the earlier stays."""
        made = None if self._tagged(_KEY, key) else self._client.create_run(self._experiment, None, {_KEY: key}, name)
        self.runs, self._is_shared = [self._tagged(_KEY, key)[0].info.run_id], True
        if made and made.info.run_id != self.runs[0]:
            self._client.delete_run(made.info.run_id)

    def start(self, time: int, name: str, parameters: dict[str, Any], tags: dict[str, str]) -> None:
        from mlflow.entities import Param

        tags |= {_PARENT: self.runs[-1]} if self.runs else {}
        self.runs.append(run := self._client.create_run(self._experiment, time, tags, name).info.run_id)
        flat = dict(_flat(parameters))
        for key, value in flat.items():
            if len(value) > _LONGEST_PARAMETER:
                self._client.log_text(run, value, f"parameters/{key}.txt")
                flat[key] = f"see the artifact parameters/{key}.txt"
        self._client.log_batch(run, params=[Param(*item) for item in flat.items()])

    def dataset(self, time: int, uri: str, digest: str, profile: dict[str, Any]) -> None:
        from mlflow.entities import Dataset, DatasetInput

        dataset = Dataset(uri[-500:], digest, "external", json.dumps({"uri": uri}), profile=json.dumps(profile))
        self._client.log_inputs(self.runs[-1], [DatasetInput(dataset)])

    def tags(self, time: int, tags: dict[str, str]) -> None:
        from mlflow.entities import RunTag

        self._client.log_batch(self.runs[-1], tags=[RunTag(*item) for item in tags.items()])

    def metric(self, time: int, name: str, value: float, step: int) -> None:
        self._client.log_metric(self.runs[-1], _key(name), value, time, step)

    def artifact(self, time: int, name: str, text: str) -> None:
        self._client.log_text(self.runs[-1], text, name)

    def model(self, time: int, folder: str, described: dict[str, Any]) -> None:
        from corpusmill.pipeline import pyfunc

        pyfunc.log(self._client, self.runs[-1], Path(folder), described)

    def end(self, time: int | None, status: str) -> None:
        run = self.runs.pop()
        if self._is_shared and not self.runs:
            # One stage's success must not hide another's failure, unless that has been tried again since.
            latest = {child.info.run_name: child.info.status for child in self._tagged(_PARENT, run)}
            status = "FAILED" if {"FAILED", "KILLED"} & set(latest.values()) else status
        self._client.set_terminated(run, status, time)


def write(experiment: str, events: Iterable[dict[str, Any]]) -> None:
    writer = _Writer(experiment)
    for event in events:
        getattr(writer, event.pop("event"))(**event)
    # The job died without a word.
    while writer.runs:
        writer.end(None, "KILLED")


if __name__ == "__main__":
    gc.disable()
    os.nice(10)
    complaints, sys.stdout = sys.stdout, sys.stderr
    try:
        write(sys.argv[1], map(json.loads, sys.stdin))
    except Exception as error:
        print(error, file=complaints, flush=True)
        os._exit(1)
    # Unloading MLflow would keep the job waiting.
    os._exit(0)

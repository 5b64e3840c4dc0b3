"""The process that `Tracker` starts. It reads events as lines of JSON, and writes them to MLflow."""

import gc
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

# MLflow cuts a longer value.
_LONGEST_PARAMETER = 6000


def _flat(parameters: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in parameters.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write(experiment_name: str, events: Iterable[dict[str, Any]]) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Param
    from mlflow.exceptions import MlflowException

    client = MlflowClient()
    if (experiment := client.get_experiment_by_name(experiment_name)) is None:
        try:
            client.create_experiment(experiment_name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        experiment = client.get_experiment_by_name(experiment_name)
    runs: list[str] = []
    for event in events:
        if event["event"] == "start":
            tags = event["tags"] | ({"mlflow.parentRunId": runs[-1]} if runs else {})
            runs.append(client.create_run(experiment.experiment_id, event["time"], tags, event["name"]).info.run_id)
            parameters = dict(_flat(event["parameters"]))
            for name, value in parameters.items():
                if len(value) > _LONGEST_PARAMETER:
                    client.log_text(runs[-1], value, f"parameters/{name}.txt")
                    parameters[name] = f"see the artifact parameters/{name}.txt"
            client.log_batch(runs[-1], params=[Param(*item) for item in parameters.items()])
        elif event["event"] == "metric":
            client.log_metric(runs[-1], event["name"], event["value"], event["time"], event["step"])
        elif event["event"] == "artifact":
            client.log_text(runs[-1], event["text"], event["name"])
        else:
            client.set_terminated(runs.pop(), event["status"], event["time"])
    # The job died without a word.
    for run in reversed(runs):
        client.set_terminated(run, "KILLED")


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

"""An Airflow 3 DAG from a pipeline file, with a task for each stage. It needs nothing of corpusmill."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, BaseOperator, Connection, ObjectStoragePath

# Holds conf/ and jobs/.
HOME = Path(__file__).resolve().parent.parent
# A run that an asset triggered has no logical date.
RUN_DATE = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"

_MODEL_OPTIONS = ("tokenizer", "vocabulary", "cooccurrence", "start_from", "vectors", "source", "target")
_NAMING = ("corpus", "after", "models", *_MODEL_OPTIONS)


class SubmitStage(SparkSubmitOperator):
    """The default operator. `arguments` are those of jobs/run_pipeline.py, and start with the pipeline file."""

    def __init__(self, *, arguments: list[str], conn_id: str = "spark_default", **options: Any) -> None:
        # Not durable, so a retry submits again: the stage resumes by itself, and its lease keeps out a second writer.
        defaults = {"application": str(HOME / "jobs/run_pipeline.py"), "name": options["task_id"], "durable": False}
        options["files"] = ",".join(filter(None, [arguments[0], options.get("files")]))
        super().__init__(conn_id=conn_id, application_args=arguments, **defaults | options)
        self.spark_connection, self.own_deploy_mode = conn_id, options.get("deploy_mode")

    def execute(self, context: Any) -> Any:
        # This raises if there is none. The provider would go on, and submit to YARN.
        connection = Connection.get(self.spark_connection)
        if (self.own_deploy_mode or connection.extra_dejson.get("deploy-mode")) == "cluster":
            # The driver finds the shipped file in its working folder.
            self.application_args[0] = self.application_args[0].rpartition("/")[2]
        return super().execute(context)


def exists(uri: str, conn_id: str | None = None) -> bool:
    """Through Airflow's object storage, which needs the provider of that store."""
    return bool(ObjectStoragePath(re.sub(r"^s3[an]:", "s3:", uri), conn_id=conn_id).exists())


def pipeline_dag(
    file: str | Path,
    *,
    operator: Callable[..., BaseOperator] | None = None,
    submit: dict[str, Any] | None = None,
    date: str = RUN_DATE,
    manifest_exists: Callable[[str], bool] = exists,
    **dag_options: Any,
) -> DAG:
    """Other options are the DAG's own, such as `schedule`.

    `submit` holds options for SparkSubmitOperator. Instead, `operator(arguments=..., **task_options)` may make any
    operator that runs jobs/run_pipeline.py and waits for it. `date` is the template that `{date}` stands for.
    """
    path = HOME / file
    # Every value stays a string, so that a stage named `no` is not False.
    pipeline = yaml.load(path.read_bytes(), _Strings)
    stages = {name: options or {} for name, options in pipeline["stages"].items()}
    output = pipeline["output"].rstrip("/")
    output += "" if "{date}" in output else "/{date}"
    if operator is None:
        options = submit or {}
        operator = partial(SubmitStage, **options | {"conf": pipeline.get("spark", {}) | options.get("conf", {})})
    # Longer than a lease takes to lapse.
    retrying = {"retries": 2, "retry_delay": timedelta(minutes=2)} | dag_options.pop("default_args", {})
    defaults = {"dag_id": f"corpusmill_{path.stem}", "max_active_runs": 1, "default_args": retrying}
    with DAG(**defaults | dag_options) as dag:
        common = ["--set", f"output={json.dumps(output)}", "--date", date, "--overwrite"]
        common += ["--run-key", "{{ dag.dag_id }}/{{ run_id }}"]
        tasks = {
            name: operator(
                arguments=[str(path), "--stage", name, *common],
                task_id=name,
                outlets=[Asset(f"{dag.dag_id}.{name}")],
                post_execute=partial(_require_manifest, f"{output}/{name}/manifest.json", date, manifest_exists),
            )
            for name in stages
        }
        for name, task in tasks.items():
            task.set_upstream([tasks[need] for need in needs(stages, name)])
    return dag


class _Strings(yaml.SafeLoader):
    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def _require_manifest(uri: str, date: str, is_there: Callable[[str], bool], context: Any, _result: Any) -> None:
    """spark-submit can exit with 0 although the driver failed."""
    uri = uri.replace("{date}", context["task"].render_template(date, context))
    if not is_there(uri):
        raise RuntimeError(f"The job has ended, but there is no {uri}. See the driver's log.")


def needs(stages: dict[str, dict[str, Any]], name: str) -> list[str]:
    """The stages that must finish first, by the rule of corpusmill's `Pipeline.needs`."""
    kinds, options = {each: stages[each].get("kind", each) for each in stages}, stages[name]
    if kinds[name] == "report":
        return [each for each in stages if kinds[each] not in ("report", "register")]

    def named(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    keys = (*_NAMING, "model") if kinds[name] in ("encode", "register") else _NAMING
    corpus = options.get("corpus")
    values = [each for key in keys for each in named(options.get(key))]
    values += [corpus.get("path")] if isinstance(corpus, dict) else []
    if kinds[name] == "register":
        values += [each for each in stages if options.get("model") in named(stages[each].get("models", []))]
    return [each for each in stages if each != name and each in values]

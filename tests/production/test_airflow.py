import json
import shutil

import pytest
import servers
from mlflow import MlflowClient
from servers import ROOT, run

import corpusmill as cm
from conftest import CORPUS
from corpusmill.pipeline.files import Pipeline

BIN = ROOT / ".venv-airflow/bin"
OWN_DAGS = """
from airflow.providers.standard.operators.python import PythonOperator
from pipeline_dags import pipeline_dag

def says_it_went_well(arguments, **task):
    return PythonOperator(python_callable=print, op_args=arguments, **task)

once = {"default_args": {"retries": 0}}
lying = pipeline_dag("conf/daily.yaml", dag_id="lying", operator=says_it_went_well, **once)
unconnected = pipeline_dag("conf/daily.yaml", dag_id="unconnected", submit={"conn_id": "missing"}, **once)
strict = pipeline_dag("conf/strict.yaml", **once)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    for name in ("airflow_dags", "conf", "jobs"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / "airflow_dags/own_dags.py").write_text(OWN_DAGS)
    (folder / "conf/strict.yaml").write_text(
        "corpus: data/documents\noutput: runs/strict\nstages:\n  bow: {max_size: 1}\n"
        "  evaluate: {models: bow, label: source, min_score: 0.99}\n"
        "  register: {model: bow, name: documents, alias: current}\n"
    )
    (day := folder / "data/documents/2027-01-03").mkdir(parents=True)
    shutil.copy(CORPUS / "part-0.parquet", day)
    return folder


@pytest.fixture(scope="module")
def tracking(home):
    with servers.mlflow_server(home) as uri:
        yield uri


@pytest.fixture(scope="module")
def airflow(home, tracking):
    environment = {
        "AIRFLOW_HOME": str(home / "state"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(home / "airflow_dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "MLFLOW_TRACKING_URI": tracking,
    }

    def command(*words, fails=False):
        return run(BIN / "airflow", *words, cwd=home, fails=fails, **environment)

    command("db", "migrate")
    return command


def test_the_weekly_dag_registers_a_model_that_passes_and_the_daily_one_uses_it(airflow, home, tracking):
    airflow("dags", "test", "corpusmill_weekly", "2027-01-04")
    client = MlflowClient(tracking, tracking)
    runs = client.search_runs([client.get_experiment_by_name("corpusmill").experiment_id])
    (parent,) = [each for each in runs if each.info.run_name == "weekly"]
    children = {each.info.run_name for each in runs if each.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert (parent.info.status, children) == ("FINISHED", {"clean", "doc2vec", "evaluate", "register", "report"})

    assert "min_score is 0.99" in airflow("dags", "test", "corpusmill_strict", "2027-01-04", fails=True)
    assert client.get_model_version_by_alias("documents", "current").version == "1"

    airflow("dags", "test", "corpusmill_daily", "2027-01-04")
    encoded = home / "runs/daily/2027-01-03/encode"
    assert cm.load(encoded).identity == cm.load(home / "runs/weekly/2027-01-04/doc2vec").identity
    assert cm.read(encoded).matrix.shape == (2640, 100)


def test_a_task_fails_without_its_manifest_or_its_connection(airflow):
    assert "no runs/daily/2026-06-01/encode/manifest.json" in airflow("dags", "test", "lying", "2026-06-01", fails=True)
    assert "`missing` isn't defined" in airflow("dags", "test", "unconnected", "2026-06-01", fails=True)


def test_tasks_depend_as_stages_do_and_the_dags_need_no_corpusmill(home):
    script = """
import importlib.util, json, sys
from pipeline_dags import pipeline_dag
assert importlib.util.find_spec("corpusmill") is None
dags = [pipeline_dag(file) for file in sys.argv[1:]]
assert all(task.retries == 2 and task.outlets for dag in dags for task in dag.tasks)
print(json.dumps([{task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks} for dag in dags]))
"""
    files = sorted(home.glob("conf/*.yaml"))
    printed = run(BIN / "python", "-c", script, *files, cwd=home / "airflow_dags", AIRFLOW_HOME=str(home / "state"))
    pipelines = [Pipeline.read(str(file)) for file in files]
    expected = [{name: sorted(each.needs(name)) for name in each.stages} for each in pipelines]
    assert json.loads(printed.splitlines()[-1]) == expected

"""An Airflow DAG that encodes yesterday's documents with the registered model."""

from pipeline_dags import pipeline_dag

YESTERDAY = "{{ macros.ds_add((dag_run.logical_date or dag_run.run_after) | ds, -1) }}"

dag = pipeline_dag("conf/daily.yaml", schedule="0 5 * * *", date=YESTERDAY)

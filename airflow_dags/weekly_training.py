"""An Airflow DAG that trains each Monday, and registers the model if it passes its evaluation."""

from pipeline_dags import pipeline_dag

dag = pipeline_dag("conf/weekly.yaml", schedule="0 2 * * 1")

# Run by airflow_dags/daily_encoding.py, or by: corpusmill run conf/daily.yaml --date 2027-01-03
corpus: data/documents/{date}
output: runs/daily/{date}

stages:
  encode:
    model: models:/documents@current

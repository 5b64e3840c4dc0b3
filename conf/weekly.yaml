# Run by airflow_dags/weekly_training.py. In production, make corpus and output URIs that every machine can reach,
# and name the MLflow server here or in MLFLOW_TRACKING_URI.
corpus: data/documents
output: runs/weekly/{date}

stages:
  clean:

  doc2vec:
    corpus: clean

  evaluate:
    models: [doc2vec]
    corpus: clean
    label: source
    min_score: 0.75

  # It waits for every evaluation of its model.
  register:
    model: doc2vec
    name: documents
    alias: current

  report:

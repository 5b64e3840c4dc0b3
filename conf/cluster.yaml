# A large corpus on a cluster. docs/clusters.md has the spark-submit commands.
corpus: {path: "s3a://my-bucket/crawl", text_column: body, on_bad_record: skip}
output: s3a://my-bucket/vectors

mlflow:
  tracking_uri: http://mlflow.example.com:5000

stages:
  clean:
    deduplicate: near
    min_words: 20

  phrases:
    corpus: {path: clean, fit_fraction: 0.1}

  word2vec:
    corpus: clean
    tokenizer: phrases
    dim: 300
    min_count: 100
    max_size: 1000000

  report:

# corpusmill run conf/demo.yaml
name: demo
corpus: conf/demo-corpus
output: runs/demo

mlflow:
  tracking_uri: sqlite:///mlflow.db

stages:
  clean:
    deduplicate: exact
    min_words: 3

  vocabulary:
    corpus: clean
    tokenizer: {stop_words: english}
    min_df: 2

  tfidf:
    corpus: clean
    vocabulary: vocabulary

  bpe:
    corpus: clean
    vocab_size: 8000

  word2vec:
    corpus: clean
    dim: 64
    sample: 0.001
    workers: 4

  glove:
    corpus: clean
    dim: 64

# corpusmill run conf/demo.yaml
name: demo
corpus: conf/demo-corpus
output: runs/demo

mlflow:
  tracking_uri: sqlite:///mlflow.db

stages:
  clean: {deduplicate: exact, min_words: 3}

  # Tokenizers
  tokenize: {corpus: clean}
  spelling: {corpus: clean}
  phrases: {corpus: clean}
  bpe: {corpus: clean, vocab_size: 8000}

  # Counts
  vocabulary: {corpus: clean, tokenizer: {stop_words: english}, min_df: 2}
  sequences: {corpus: clean, max_size: 5000, length: 256}
  one-hot: {corpus: clean, max_size: 100}
  bow: {corpus: clean, vocabulary: vocabulary}
  tfidf: {corpus: clean, vocabulary: vocabulary}
  cooccurrence: {corpus: clean}

  # Vectors. So small a corpus can keep more of its common words.
  word2vec: {corpus: clean, dim: 64, sample: 0.001, workers: 2}
  fasttext: {corpus: clean, dim: 64, sample: 0.001}
  glove: {cooccurrence: cooccurrence, dim: 64}
  doc2vec: {corpus: clean, dim: 64, sample: 0.001}
  pool: {corpus: clean, vectors: word2vec, pooling: tfidf}
  align: {source: glove, target: word2vec}

  # Which encoding best tells literature from the two kinds of speech?
  evaluate:
    models: [bpe, sequences, bow, tfidf, word2vec, pool, fasttext, glove, doc2vec]
    corpus: clean
    label: source

  report:

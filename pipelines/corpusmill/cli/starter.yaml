# Run it with: corpusmill run THIS_FILE
# A stage that is up to date is skipped. `corpusmill KIND --help` lists a kind's options.

# A file, a folder or a glob of Parquet, JSON, CSV or text. To say more:
#   corpus: {path: data, text_column: body, where: "language = 'en'"}
corpus: CORPUS

# Each stage writes a folder of its own name in here.
output: runs

# By default, runs are tracked in mlflow.db in the working folder.
# mlflow: {tracking_uri: "http://localhost:5000", experiment: text}

# A stage's kind is its name, unless it has a `kind`. Naming another stage makes that one run first.
stages:
  clean:
    deduplicate: exact      # near removes similar documents too
    min_words: 1

  tfidf:
    corpus: clean
    tokenizer: {stop_words: english}
    # min_df: 2             # drops the words of a single document
    # ngrams: [1, 2]

  # Word vectors need a million words or more. fasttext, glove and doc2vec are used alike.
  # word2vec:
  #   corpus: clean
  #   dim: 100

  # bpe:
  #   corpus: clean
  #   vocab_size: 32000

  # Which encoding classifies best? Below min_score the stage fails, and nothing is registered.
  # evaluate:
  #   models: [tfidf, word2vec]
  #   corpus: clean
  #   label: category
  #   min_score: 0.8

  # register:
  #   model: tfidf
  #   name: my-encoder
  #   alias: current

  report:

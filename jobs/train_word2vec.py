"""spark-submit jobs/train_word2vec.py INPUT OUTPUT [the flags of `corpusmill word2vec`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("word2vec")

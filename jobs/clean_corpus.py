"""spark-submit jobs/clean_corpus.py INPUT OUTPUT [the flags of `corpusmill clean`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("clean")

"""spark-submit jobs/build_tfidf.py INPUT OUTPUT [the flags of `corpusmill tfidf`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("tfidf")

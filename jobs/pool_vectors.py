"""spark-submit jobs/pool_vectors.py INPUT OUTPUT [the flags of `corpusmill pool`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("pool")

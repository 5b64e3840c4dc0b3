"""spark-submit jobs/build_one_hot.py INPUT OUTPUT [the flags of `corpusmill one-hot`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("one-hot")

"""spark-submit jobs/train_glove.py INPUT OUTPUT [the flags of `corpusmill glove`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("glove")

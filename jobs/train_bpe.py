"""spark-submit jobs/train_bpe.py INPUT OUTPUT [the flags of `corpusmill bpe`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("bpe")

"""spark-submit jobs/train_fasttext.py INPUT OUTPUT [the flags of `corpusmill fasttext`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("fasttext")

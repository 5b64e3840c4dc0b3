"""spark-submit jobs/train_doc2vec.py INPUT OUTPUT [the flags of `corpusmill doc2vec`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("doc2vec")

"""spark-submit jobs/build_vocabulary.py INPUT OUTPUT [the flags of `corpusmill vocabulary`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("vocabulary")

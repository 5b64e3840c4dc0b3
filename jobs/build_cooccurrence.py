"""spark-submit jobs/build_cooccurrence.py INPUT OUTPUT [the flags of `corpusmill cooccurrence`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("cooccurrence")

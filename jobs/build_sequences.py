"""spark-submit jobs/build_sequences.py INPUT OUTPUT [the flags of `corpusmill sequences`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("sequences")

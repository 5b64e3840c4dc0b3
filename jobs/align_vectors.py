"""spark-submit jobs/align_vectors.py SOURCE TARGET OUTPUT [the flags of `corpusmill align`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("align")

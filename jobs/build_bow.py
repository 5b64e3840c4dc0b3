"""spark-submit jobs/build_bow.py INPUT OUTPUT [the flags of `corpusmill bow`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("bow")

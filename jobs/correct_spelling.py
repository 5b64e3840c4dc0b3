"""spark-submit jobs/correct_spelling.py INPUT OUTPUT [the flags of `corpusmill spelling`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("spelling")

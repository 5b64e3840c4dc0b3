"""spark-submit jobs/find_phrases.py INPUT OUTPUT [the flags of `corpusmill phrases`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("phrases")

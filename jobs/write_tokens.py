"""spark-submit jobs/write_tokens.py INPUT OUTPUT [the flags of `corpusmill tokenize`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("tokenize")

"""spark-submit jobs/embed_in_context.py INPUT OUTPUT [the flags of `corpusmill contextual`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("contextual")

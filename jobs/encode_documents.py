"""spark-submit jobs/encode_documents.py MODEL INPUT OUTPUT [the flags of `corpusmill encode`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("encode")

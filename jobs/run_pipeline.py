"""spark-submit jobs/run_pipeline.py FILE [the flags of `corpusmill run`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("run")

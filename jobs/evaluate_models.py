"""spark-submit jobs/evaluate_models.py MODEL... [the flags of `corpusmill evaluate`]"""

from corpusmill.cli.main import main

if __name__ == "__main__":
    main("evaluate")

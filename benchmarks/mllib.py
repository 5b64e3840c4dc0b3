"""Spark's side: a bare script and MLlib's pipelines, each timed from start to exit."""

from collections.abc import Iterator
from typing import Any


def _read(corpus: str) -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.builder.config("spark.driver.memory", "12g").getOrCreate().read.parquet(corpus)


def _words(corpus: str) -> Any:
    from pyspark.ml.feature import RegexTokenizer

    documents = _read(corpus)
    return RegexTokenizer(inputCol="text", outputCol="words", pattern=r"(?U)\w+", gaps=False).transform(documents)


def bare(corpus: str, output: str) -> None:
    def unchanged(batches: Iterator[Any]) -> Iterator[Any]:
        yield from batches

    documents = _read(corpus)
    documents.mapInArrow(unchanged, documents.schema).write.parquet(output)


def tfidf(corpus: str, output: str, min_df: int, bigrams: bool = False) -> None:
    from pyspark.ml import Pipeline, feature
    from pyspark.sql import functions as F

    documents = _words(corpus)
    if bigrams:
        paired = feature.NGram(inputCol="words", outputCol="pairs").transform(documents)
        documents = paired.withColumn("words", F.concat("words", "pairs")).drop("pairs")
    stages = [
        feature.CountVectorizer(inputCol="words", outputCol="counts", minDF=min_df, vocabSize=2**24),
        feature.IDF(inputCol="counts", outputCol="weights"),
        feature.Normalizer(inputCol="weights", outputCol="features"),
    ]
    encoded = Pipeline(stages=stages).fit(documents).transform(documents)
    encoded.drop("text", "words", "counts", "weights").write.parquet(output)


def word2vec(corpus: str, output: str, partitions: int) -> None:
    from pyspark.ml.feature import Word2Vec

    documents = _words(corpus)
    trainer = Word2Vec(inputCol="words", vectorSize=100, minCount=5, maxIter=5, numPartitions=partitions, seed=1)
    trainer.fit(documents).getVectors().write.parquet(output)

import gc
from pathlib import Path

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import functions as F

import corpusmill as cm
from conftest import FIVE, FOREIGN
from corpusmill import spark as on_spark
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.embeddings import replicas
from corpusmill.spark.corpus import SparkCorpus, _routes
from corpusmill.spark.ml import Encoder
from test_word_vectors import topics


@pytest.fixture(scope="module")
def documents(sample):
    return sample + FOREIGN


@pytest.fixture(scope="module")
def frame(spark, documents):
    return spark.createDataFrame(list(enumerate(documents)), "id long, text string").repartition(3).cache()


@pytest.mark.parametrize(
    "method",
    [
        cm.Vocabulary(ngrams=(1, 2), max_size=500, max_df=0.3),
        cm.Tfidf(min_df=2),
        cm.Tfidf(hash_buckets=100),
        cm.Sequences(length=8),
        cm.Bpe(vocab_size=600, max_pieces=2000),
        cm.Phrases(),
        cm.Word2Vec(dim=16, epochs=1, threads=1),
        cm.GloVe(dim=16, epochs=1),
    ],
    ids=repr,
)
def test_spark_fits_the_same_model(method, frame, documents):
    assert on_spark.fit(method, frame).identity == method.fit(documents).identity


@pytest.mark.parametrize(
    "method",
    [
        cm.Word2Vec(workers=3),
        cm.Word2Vec(workers=2, architecture="cbow"),
        cm.Word2Vec(workers=3, loss="hierarchical"),
        cm.FastText(workers=3, architecture="cbow", loss="softmax"),
    ],
    ids=repr,
)
def test_spark_rounds_equal_rounds_in_process(spark, method, monkeypatch):
    # With these, the deltas go through a shuffle as they do on a cluster.
    if method.loss == "hierarchical":
        monkeypatch.setattr(replicas, "_DIRECT_TASKS", 0)
        monkeypatch.setattr(replicas, "SHARD_BYTES", 2000)
    method, items = method.replace(dim=16, epochs=1, threads=1, sample=0), topics(8000)
    spark.sparkContext.setJobGroup(repr(method), "")
    model = on_spark.fit(method, spark.createDataFrame([(each,) for each in items], "text array<long>"))
    # One job counts, and each of four rounds is another.
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup(repr(method))) >= 5
    np.testing.assert_allclose(model.vectors, method.fit(items).vectors, atol=0.02)


def test_transform_adds_plain_columns(spark):
    frame = spark.createDataFrame([(1, "x", "b a b"), (2, "y", None)], "id long, `a.b` string, Text string")
    expected = spark.createDataFrame(
        [(1, "x", [0, 1], [2.0, 1.0]), (2, "y", [], [])],
        "id long, `a.b` string, indices array<int>, values array<float>",
    )
    assert_df_equality(on_spark.transform(on_spark.fit(cm.BagOfWords(), frame), frame), expected)
    with pytest.raises(InputError, match="column 'values'"):
        on_spark.transform(cm.BagOfWords().fit(FIVE), frame.withColumn("values", F.lit(1)))


def test_one_hot_gives_a_row_for_each_token(spark):
    frame = spark.createDataFrame([(1, "b z"), (2, ""), (3, "a")], "id long, text string")
    expected = spark.createDataFrame(
        [(1, 0, [1], [1.0]), (1, 1, [], []), (3, 0, [0], [1.0])],
        "id long, position int, indices array<int>, values array<float>",
    )
    assert_df_equality(on_spark.transform(cm.OneHot().fit(["a b"]), frame), expected)


def test_an_error_in_a_worker_keeps_its_own_message(spark):
    with pytest.raises(InputError, match=r"^A document's list of tokens holds a null\. Remove it from the list\.$"):
        on_spark.fit(cm.Vocabulary(), spark.createDataFrame([(["a", None],)], "text array<string>"))


def test_each_key_gets_its_own_partition(spark):
    routes = spark.createDataFrame([(int(route),) for route in _routes(37)], "route int")
    assert [row[0] for row in routes.select(F.pmod(F.hash("route"), F.lit(37))).collect()] == list(range(37))


def test_a_model_too_large_for_the_driver_names_the_setting(frame):
    with pytest.raises(SettingsError, match=r"spark\.driver\.memory=\d+g"):
        SparkCorpus(frame.select("text")).require_memory(driver=0, task=0, result=8_000_000 * 300 * 4 * 50)


@pytest.mark.parametrize("buckets", [None, 1000])
def test_the_spark_preset_equals_spark_ml(frame, documents, buckets):
    counter = feature.HashingTF(numFeatures=buckets) if buckets else feature.CountVectorizer()
    stages = [
        feature.RegexTokenizer(inputCol="text", outputCol="words"),
        counter.setInputCol("words").setOutputCol("counts"),
        feature.IDF(inputCol="counts", outputCol="features"),
    ]
    fitted, model = Pipeline(stages=stages).fit(frame), cm.Tfidf(preset="spark", hash_buckets=buckets).fit(documents)
    columns = list(range(buckets)) if buckets else [model.vocabulary[token] for token in fitted.stages[1].vocabulary]
    theirs = np.array([row.features.toArray() for row in fitted.transform(frame).sort("id").collect()])
    np.testing.assert_allclose(model.transform(documents)[:, columns].toarray(), theirs, rtol=1e-6)


def test_a_spark_ml_pipeline_trains_saves_and_loads(spark, corpus, tmp_path):
    labelled = spark.createDataFrame(corpus.take(np.arange(0, len(corpus), 6)).to_pandas())
    train, test = labelled.select("text", (F.col("source") == "gutenberg").cast("double").alias("label")).randomSplit(
        [3.0, 1.0], 1
    )
    tokenizer = cm.Phrases().fit(corpus["text"])
    stages = [Encoder(cm.Tfidf(min_df=2, tokenizer=tokenizer)), LogisticRegression(maxIter=8, regParam=0.01)]
    Pipeline(stages=stages).save(str(tmp_path / "unfitted"))
    fitted = Pipeline.load(str(tmp_path / "unfitted")).fit(train)
    assert fitted.stages[0].model.settings.tokenizer.identity == tokenizer.identity
    fitted.save(str(tmp_path / "fitted"))
    predicted = PipelineModel.load(str(tmp_path / "fitted")).transform(test).select("label", "prediction")
    assert_df_equality(predicted, fitted.transform(test).select("label", "prediction"))
    assert np.mean([row.label == row.prediction for row in predicted.collect()]) > 0.9


@pytest.mark.parametrize("kind", ["tfidf", "sequences"])
def test_one_call_gives_spark_ml_vectors(job, five, kind):
    job(kind, five, "out")
    expected = cm.load("out").transform(FIVE)
    vectors = [row.features.toArray() for row in on_spark.read_vectors("out").sort("id").collect()]
    np.testing.assert_array_equal(vectors, expected.toarray() if kind == "tfidf" else expected)


def test_large_values_pass_through_files_that_do_not_pile_up(spark):
    def large_pairs(batches):
        for batch in batches:
            yield from ((key, np.full(20_000, len(batch))) for key in range(3))

    def summed(key, values):
        yield key, sum(values)

    corpus = SparkCorpus(spark.createDataFrame([(text,) for text in FIVE], "text string"))

    def files():
        return sum(path.is_file() for path in Path(spark.sparkContext._temp_dir).glob("*/*"))

    gc.collect()
    before = files()
    # Only the last link of the chain is held.
    twice = corpus.map(large_pairs).shuffle(3).reduce(summed).shuffle(3).reduce(summed)
    gc.collect()
    assert [(key, set(value)) for key, value in twice.collect()] == [(0, {5}), (1, {5}), (2, {5})]
    assert files() > before
    del twice
    assert files() == before

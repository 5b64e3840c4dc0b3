import subprocess
import sys

import numpy as np
import pytest

import corpusmill as cm
from conftest import CORPUS, FIVE
from corpusmill import spark as on_spark
from corpusmill.base.matrices import unit
from corpusmill.base.ragged import Ragged
from corpusmill.base.simd import aligned_matrix
from corpusmill.embeddings import paragraphs
from corpusmill.embeddings.objectives import NO_ROWS, build_objective


def topics(count, seed=0):
    """Documents of one topic each, whose words are the numbers with that last digit."""
    random = np.random.default_rng(seed)
    labels = random.integers(10, size=count)
    return [(random.integers(0, 20, 30) * 10 + label).tolist() for label in labels], labels


@pytest.fixture(scope="module")
def model(texts):
    return cm.Doc2Vec(dim=50, sample=1e-3, threads=1).fit(texts)


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("loss", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize("architecture", ["dbow", "dm"])
def test_new_documents_lie_near_those_of_their_topic(architecture, loss, workers):
    options = {"architecture": architecture, "loss": loss, "workers": workers}
    model = cm.Doc2Vec(dim=20, sample=0, threads=1, **options).fit(topics(2000)[0])
    documents, labels = topics(200, seed=1)
    vectors = unit(model.transform(documents))
    nearest = (vectors @ vectors.T - 2 * np.eye(200)).argmax(axis=1)
    assert np.mean(labels[nearest] == labels) > 0.95
    assert {int(word) % 10 for word, _ in model.most_similar(13, top=5)} == {3}


def test_a_step_follows_the_gradient():
    objective, _ = build_objective(cm.Doc2Vec(loss="softmax", sample=0), np.arange(7, 0, -1), NO_ROWS)
    outputs = aligned_matrix(7, 20)
    outputs[:, :20] = np.random.default_rng(0).normal(0, 0.4, (7, 20))
    before, start = outputs.copy(), np.pad(np.full(20, paragraphs._START * 20**-0.5), (0, 12))
    gradient = np.eye(7)[4] - np.exp(before @ start) / np.exp(before @ start).sum()
    document = Ragged(np.array([4], np.int32), np.array([0, 1]))
    vector = paragraphs.infer(20, outputs[:0], outputs, objective, document, passes=1, seed=0)[0]
    np.testing.assert_allclose(unit(vector), unit(gradient @ before)[:20], atol=1e-4)
    np.testing.assert_array_equal(outputs, before)
    paragraphs.train_block(20, (outputs[:0], outputs, outputs[:0]), objective, document, (0.01, 0.01), 0)
    np.testing.assert_allclose(outputs - before, 0.01 * np.outer(gradient, start), atol=2e-5)


def test_inference_repeats_whatever_comes_before_and_in_a_new_process(model, sample, tmp_path):
    first = model.transform([sample[0]])
    np.testing.assert_array_equal(model.transform([sample[1], sample[0], *sample[2:200]])[1:2], first)
    model.save(tmp_path / "model")
    script = "import sys, corpusmill as cm; print(cm.load(sys.argv[1]).transform([sys.argv[2]]).tobytes().hex())"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model", sample[0]], text=True)
    assert printed.strip() == first.tobytes().hex()


def test_every_token_of_a_long_document_counts(model):
    plain, ending = model.transform(["ship " * 25_000, "ship " * 25_000 + "congress " * 500])
    assert unit(plain) @ unit(ending) < 0.99


def test_only_a_document_with_no_known_word_gets_zeros(model, caplog):
    assert model.transform(["", "qqqq", "the"]).any(axis=1).tolist() == [False, False, True]
    assert "wordless documents: 2" in caplog.text
    assert cm.Doc2Vec(min_count=1).fit(FIVE).transform(FIVE).any(axis=1).all()


def test_half_of_a_document_finds_the_other(model, texts):
    words = [text.split() for text in texts if len(text) > 1000][:300]
    index = cm.Index(model, [" ".join(each[::2]) for each in words])
    assert np.mean([index.search(" ".join(each[1::2]), 1)[0].id == at for at, each in enumerate(words)]) > 0.3


def test_training_on_keeps_old_ids(model):
    later = model.train_on(["zebra crossing father"] * 50)
    assert later.vocabulary.tokens[: len(model)] == model.vocabulary.tokens
    assert later.transform(["zebra"]).any()


def test_a_job_writes_a_vector_for_each_document(job, cli, model, corpus):
    job("doc2vec", CORPUS, "out", "--dim", 50, "--sample", 1e-3, "--threads", 1)
    vectors, table = cm.read("out")
    assert cm.load("out").identity == model.identity
    order = table["id"].to_numpy().argsort(), corpus["id"].to_numpy().argsort()
    np.testing.assert_array_equal(vectors[order[0]], model.transform(corpus["text"])[order[1]])
    assert cli("search", "out", corpus["text"][5].as_py(), "--top", 1).startswith(corpus["id"][5].as_py())


def test_replicas_on_spark_equal_those_in_process(spark):
    documents, settings = topics(500)[0], cm.Doc2Vec(architecture="dm", dim=16, workers=2, threads=1, epochs=1)
    there = on_spark.fit(settings, spark.createDataFrame([(each,) for each in documents], "text array<int>"))
    np.testing.assert_allclose(there.outputs, settings.fit(documents).outputs, atol=1e-3)


@pytest.mark.parametrize("pooling", ["mean", "tfidf"])
def test_word_vectors_encode_a_document_as_their_mean(pooling):
    model = cm.Word2Vec(min_count=1, dim=8, pooling=pooling).fit(FIVE)
    weights = cm.Tfidf(norm="none", idf="smooth" if pooling == "tfidf" else "none").fit(FIVE).transform(FIVE).toarray()
    expected = weights @ model.vectors / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.transform(FIVE), expected, atol=1e-6)


def test_imported_vectors_get_their_weights_from_a_corpus(job, cli, five):
    model = cm.Word2Vec(min_count=1, dim=8, pooling="tfidf").fit(FIVE)
    cm.export(model, "words.txt", "word2vec")
    cli("import", "words.txt", "imported", "--format", "word2vec")
    job("pool", five, "weighted", "--vectors", "imported")
    np.testing.assert_allclose(cm.read("weighted").matrix, model.transform(FIVE), atol=1e-6)
    five.write_text("good cat\nunknown\n")
    assert "1 wordless" in job("encode", "weighted", five, "new")
    np.testing.assert_allclose(cm.read("new").matrix, [model.transform(["good cat"])[0], np.zeros(8)], atol=1e-6)
    plain = cm.Pool(vectors=model, pooling="mean").fit([])
    np.testing.assert_allclose(plain.transform(["good cat"])[0], model[["good", "cat"]].mean(axis=0), atol=1e-6)

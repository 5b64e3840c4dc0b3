import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import corpusmill as cm
from conftest import CORPUS, FIVE


def test_data_is_plain_parquet_and_reads_as_csr(job, corpus):
    job("tfidf", CORPUS, "out", "--min-df", 2)
    table, width = pq.read_table("out/data"), json.loads(Path("out/model/model.json").read_text())["width"]
    indices, values = table["indices"].combine_chunks(), table["values"].combine_chunks()
    by_hand = sparse.csr_matrix((values.flatten(), indices.flatten(), indices.offsets), (len(table), width))
    data, texts = cm.read("out"), dict(zip(corpus["id"].to_pylist(), corpus["text"].to_pylist(), strict=True))
    expected = cm.Tfidf(min_df=2).fit(corpus["text"]).transform([texts[each] for each in data.table["id"].to_pylist()])
    assert (by_hand != expected).nnz == (data.matrix != expected).nnz == 0
    batches = list(cm.read_batches("out", rows=3000))
    assert {len(batch.table) for batch in batches[:-1]} == {3000}
    assert (sparse.vstack([batch.matrix for batch in batches]) != expected).nnz == 0
    assert (
        cross_val_score(LogisticRegression(), data.matrix, data.table["source"].to_numpy() == "gutenberg", cv=2).min()
        > 0.9
    )


@pytest.mark.parametrize("preset", ["sklearn", "bm25"])
def test_the_search_command_agrees_with_the_index(job, cli, corpus, preset):
    job("tfidf", CORPUS, "out", "--preset", preset)
    index = cm.Index(cm.load("out"), corpus["text"], corpus["id"])
    hits = index.search("liberty and union", top=3)
    assert cli("search", "out", "liberty and union", "--top", 3).splitlines() == [
        f"{hit.id}\t{hit.score:.4f}\t{', '.join(hit.terms)}" for hit in hits
    ]
    assert cli("search", "out", "--like", hits[0].id).split()[0] == str(index.similar(hits[0].id)[0].id)


def test_a_query_from_another_model_is_refused(job, cli, five):
    job("tfidf", five, "out")
    assert cli("top-terms", "out", "five.txt:3", "--top", 2).split()[1::2] == ["cat", "she"]
    cm.Tfidf().fit(FIVE[:3]).save("other")
    assert "another model" in cli("search", "out", "cat", "--model", "other", fails=True)
    shutil.rmtree("out/model")
    shutil.copytree("other", "out/model")
    assert "another model" in cli("search", "out", "cat", fails=True)


def test_encode_applies_a_model_and_reports_truncation(job, five):
    (model := cm.Sequences(length=5).fit(FIVE[:2])).save("model")
    assert "1 truncated" in job("encode", "model", five, "out")
    np.testing.assert_array_equal(cm.read("out").matrix, model.transform(FIVE))


def test_a_scikit_learn_grid_search(corpus):
    part = corpus.take(np.random.default_rng(0).permutation(len(corpus))[:1500])
    texts, labels = part["text"].to_pylist(), part["source"].to_numpy() == "gutenberg"
    pipeline = make_pipeline(cm.SklearnEncoder(cm.Tfidf()), LogisticRegression(C=10))
    grid = {"sklearnencoder__max_size": [3, None], "sklearnencoder__tokenizer__stem": ["english"]}
    search = GridSearchCV(clone(pipeline), grid, cv=2).fit(texts, labels)
    assert search.best_params_["sklearnencoder__max_size"] is None
    assert search.best_score_ > 0.9
    assert "govern" in search.best_estimator_[:-1].get_feature_names_out()
    assert cm.SklearnEncoder(cm.Tfidf(min_df=2)).set_params(preset="bm25").method == cm.Tfidf(preset="bm25", min_df=2)


def test_batches_train_a_pytorch_classifier(job):
    torch = pytest.importorskip("torch")
    job("tfidf", CORPUS, "out", "--max-size", 2000)
    layer, right = torch.nn.Linear(2000, 1), []
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for batch in cm.read_batches("out", rows=256):
        labels = torch.from_numpy(batch.table["source"].to_numpy() == "gutenberg")
        scores = layer(torch.from_numpy(batch.matrix.toarray()))[:, 0]
        right.append(((scores > 0) == labels).float().mean().item())
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(scores, labels.float()).backward()
        optimizer.step()
    assert np.mean(right[-10:]) > 0.9


def test_word_vectors_fit_both_adapters(spark, corpus):
    from corpusmill.spark.ml import Encoder

    method, labels = cm.Word2Vec(dim=16, sample=1e-3, epochs=2), corpus["source"].to_numpy() == "gutenberg"
    pipeline = make_pipeline(cm.SklearnEncoder(method), LogisticRegression()).fit(corpus["text"], labels)
    assert pipeline.score(corpus["text"], labels) > 0.9
    frame = spark.createDataFrame([(text,) for text in FIVE], "text string")
    fitted = Encoder(method.replace(min_count=1)).fit(frame)
    np.testing.assert_array_equal(
        [row.features for row in fitted.transform(frame).collect()], fitted.model.transform(FIVE)
    )

import os
import resource
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import corpusmill as cm
from conftest import CORPUS, FIVE
from corpusmill import spark as on_spark
from corpusmill.base.errors import DivergenceError, InputError, SettingsError
from corpusmill.base.simd import aligned_matrix
from corpusmill.counts.cooccurrence import CELLS
from corpusmill.embeddings.glove_step import train_tiles
from corpusmill.embeddings.tiles import Tiling, assemble, cut
from test_word_vectors import median_rank

RECORD = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f8")])


@pytest.mark.parametrize(("window", "weighting"), [((3, 3), "distance"), ((0, 2), "flat"), ((40, 1), "distance")])
def test_cells_equal_a_plain_count(sample, window, weighting):
    model = cm.Cooccurrence(window=window, weighting=weighting, min_count=3).fit(sample[:150])
    expected = Counter()
    for tokens in cm.Words().tokenize(sample[:150]):
        ids = [model.vocabulary[token] for token in tokens if token in model.vocabulary]
        for at, word in enumerate(ids):
            for other in {*range(max(at - window[0], 0), min(at + window[1] + 1, len(ids)))} - {at}:
                expected[word, ids[other]] += 1 / abs(at - other) if weighting == "distance" else 1
    assert dict(model.matrix.todok().items()) == pytest.approx(dict(expected), rel=1e-5)


def test_sums_keep_their_precision_past_2_to_the_24():
    matrix = cm.Cooccurrence(window=40, weighting="flat").fit(["a " * 300_001]).matrix
    assert matrix[0, 0] == 2 * (40 * 300_001 - 820) > 2**24


def test_a_tiny_budget_and_few_files_give_the_same_counts(spark, sample):
    expected, limits = cm.Cooccurrence(window=15).fit(sample), resource.getrlimit(resource.RLIMIT_NOFILE)
    frame = spark.createDataFrame([(text,) for text in sample], "text string").repartition(11)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        models = [on_spark.fit(tiny := cm.Cooccurrence(window=15, buffer_mb=0), frame), tiny.fit(sample)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for model in models:
        assert model.identity == expected.identity
        assert (model.matrix != expected.matrix).nnz == 0


def test_the_export_has_stanfords_layout(tmp_path):
    cm.export(cm.Cooccurrence(min_count=1).fit(["a b a"]), tmp_path / "out", "stanford")
    assert (tmp_path / "out/vocab.txt").read_text() == "a 2\nb 1\n"
    assert np.fromfile(tmp_path / "out/cooccurrence.bin", RECORD).tolist() == [(1, 1, 1.0), (1, 2, 2.0), (2, 1, 2.0)]


@pytest.mark.skipif("STANFORD_GLOVE" not in os.environ, reason="STANFORD_GLOVE names the folder of Stanford's programs")
def test_cells_equal_stanfords(sample, tmp_path):
    cm.export(cm.Cooccurrence().fit(sample), tmp_path / "out", "stanford")
    text = "".join(" ".join(tokens) + "\n" for tokens in cm.Words().tokenize(sample)).encode()
    command = [Path(os.environ["STANFORD_GLOVE"], "cooccur"), "-vocab-file", "out/vocab.txt", "-window-size", "10"]
    # With nothing in its overflow file, cooccur counts the first cell twice.
    command += ["-max-product", "100000"]
    theirs = np.frombuffer(
        subprocess.run(command, input=text, cwd=tmp_path, capture_output=True, check=True).stdout, RECORD
    )
    ours = np.fromfile(tmp_path / "out/cooccurrence.bin", RECORD)
    np.testing.assert_array_equal(ours[["row", "column"]], theirs[["row", "column"]])
    np.testing.assert_allclose(ours["value"], theirs["value"], rtol=1e-5)


@pytest.mark.parametrize("value", [0.5, 30.0])
def test_the_update_is_adagrad_on_the_papers_loss(value):
    tiling, random = Tiling.plan(40, 64, 1, 1, seed=5), np.random.default_rng(0)
    matrices = [aligned_matrix(64, 16), aligned_matrix(64, 16), aligned_matrix(16, 16), aligned_matrix(16, 16)]
    for matrix in matrices:
        matrix[:] = random.uniform(0.1, 0.5, matrix.shape)
    i, j = tiling.places[[37, 18]]
    (w, c), (ours, theirs) = (
        (matrices[0][i].copy(), matrices[1][j].copy()),
        (matrices[2].reshape(-1, 4)[i].copy(), matrices[3].reshape(-1, 4)[j].copy()),
    )
    ((key, piece),) = cut(tiling, 0, pa.record_batch([[37], [18], [value]], schema=CELLS))
    loss, _ = train_tiles(matrices, tiling, assemble(tiling, key, [piece]), rate=0.1, x_max=10, alpha=0.75, dim=16)
    error = w @ c + ours[0] + theirs[0] - np.log(value)
    slope = min(1, value / 10) ** 0.75 * error
    assert loss == pytest.approx(slope * error / 2, rel=1e-5)
    for side, row, own, other, numbers in ((0, i, w, c, ours), (1, j, c, w, theirs)):
        step = 0.1 * slope * other
        np.testing.assert_allclose(matrices[side][row], own - step / np.sqrt(numbers[1] + np.mean(step**2)), atol=1e-6)
        bias = matrices[2 + side].reshape(-1, 4)[row, 0]
        assert bias == pytest.approx(numbers[0] - slope / np.sqrt(numbers[2] + slope**2), abs=1e-6)


@pytest.mark.parametrize("workers", [1, 16])
def test_related_words_are_neighbours(texts, workers):
    model = cm.GloVe(dim=50, workers=workers).fit(texts)
    assert median_rank(model) < 15
    assert model.losses[-1] < 0.6 * model.losses[0]


def test_any_number_of_threads_and_an_earlier_matrix_give_the_same_vectors(sample):
    vectors = cm.GloVe(dim=16, epochs=2, window=4, threads=1).fit(sample).vectors
    np.testing.assert_array_equal(cm.GloVe(dim=16, epochs=2, window=4, threads=5).fit(sample).vectors, vectors)
    matrix = cm.Cooccurrence(window=4).fit(sample)
    np.testing.assert_array_equal(cm.GloVe(dim=16, epochs=2, cooccurrence=matrix).fit().vectors, vectors)
    with pytest.raises(SettingsError, match="window is fixed"):
        cm.GloVe(cooccurrence=matrix, window=5)


@pytest.mark.parametrize("method", [cm.Cooccurrence(), cm.GloVe(), cm.GloVe(workers=2)], ids=repr)
def test_a_corpus_with_no_pairs_is_refused(method):
    with pytest.raises(InputError, match="No two words"):
        method.fit(["a", "b"] * 5)


def test_divergence_is_caught():
    with pytest.raises(DivergenceError, match="learning_rate"):
        cm.GloVe(learning_rate=1e4, min_count=1).fit(FIVE)


def test_the_jobs(job, cli, texts):
    job("cooccurrence", CORPUS, "pairs", "--window", 2, "--min-count", 50)
    expected = cm.Cooccurrence(window=2, min_count=50).fit(texts)
    assert cm.load("pairs").identity == expected.identity
    for matrix in (cm.read("pairs").matrix, cm.load("pairs").matrix):
        assert (matrix != expected.matrix).nnz == 0
    for workers in (1, 3):
        job("glove", "pairs", f"glove{workers}", "--dim", 16, "--epochs", 2, "--workers", workers)
        alone = cm.GloVe(cooccurrence=expected, dim=16, epochs=2, workers=workers).fit()
        np.testing.assert_allclose(
            cm.read(f"glove{workers}").matrix, alone.vectors, atol=1e-4 if workers == 1 else 0.02
        )
    assert len(cli("similar", "glove1", "she").splitlines()) == 10

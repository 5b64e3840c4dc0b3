import numpy as np
import pytest

import corpusmill as cm
from conftest import FIVE
from corpusmill.base.errors import DivergenceError, SettingsError, UnknownWordError
from corpusmill.base.monitor import Monitor
from corpusmill.embeddings.dealing import Deal
from corpusmill.embeddings.rounds import Run, Schedule

RELATED = [
    ("he", "she"),
    ("two", "three"),
    ("father", "mother"),
    ("would", "could"),
    ("morning", "evening"),
    ("mr", "mrs"),
]


def median_rank(model):
    answers = model.most_similar([word for word, _ in RELATED], top=len(model))
    return np.median([[w for w, _ in found].index(other) for (_, other), found in zip(RELATED, answers, strict=True)])


def topics(words=40_000):
    """Documents of one topic each, whose words are the numbers with that last digit."""
    random = np.random.default_rng(0)
    return [(random.integers(0, 8, 20) * 10 + random.integers(10)).tolist() for _ in range(words // 20)]


@pytest.fixture(scope="module")
def skipgram(texts):
    return cm.Word2Vec(dim=50, sample=1e-3, threads=1).fit(texts)


def test_related_words_are_neighbours(skipgram):
    assert median_rank(skipgram) < 10
    assert skipgram.losses == sorted(skipgram.losses, reverse=True)


@pytest.mark.parametrize("workers", [8, 48])
def test_quality_and_norms_hold_as_workers_grow(texts, skipgram, workers):
    model = skipgram.settings.replace(workers=workers).fit(texts)
    assert median_rank(model) < 10
    assert np.linalg.norm(model.vectors) == pytest.approx(np.linalg.norm(skipgram.vectors), rel=0.25)


def test_the_plain_mean_learns_less(texts, skipgram):
    ours, mean = (skipgram.settings.replace(workers=16, merge=rule).fit(texts) for rule in ("curvature", "mean"))
    assert ours.losses[-1] < mean.losses[-1] - 0.05


def test_many_workers_and_epochs_on_little_text_stay_finite(sample):
    one, many = (cm.Word2Vec(workers=workers, epochs=25, dim=16).fit(sample[:300]) for workers in (1, 48))
    assert np.linalg.norm(many.vectors) == pytest.approx(np.linalg.norm(one.vectors), rel=0.3)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("loss", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("method", [cm.Word2Vec, cm.FastText])
def test_every_combination_finds_the_topics(method, architecture, loss, workers):
    model = method(architecture=architecture, loss=loss, workers=workers, dim=16, sample=0, epochs=3).fit(topics())
    nearest = model.most_similar(model.vocabulary.tokens, top=1)
    assert all(word[-1] == found[0][0][-1] for word, found in zip(model.vocabulary, nearest, strict=True))


@pytest.mark.parametrize("workers", [1, 4])
def test_one_thread_repeats_bit_for_bit_in_any_order_of_documents(sample, workers):
    method = cm.FastText(dim=16, threads=1, workers=workers, epochs=2)
    assert (
        method.fit(sample).identity == method.fit(sample[::-1]).identity != method.replace(seed=2).fit(sample).identity
    )


def test_the_end_of_a_long_document_is_trained():
    document = "a b c d " * 6200 + "late word " * 100
    assert cm.Word2Vec(sample=0).fit([document]).outputs.any(axis=1).all()
    assert np.linalg.norm(cm.Word2Vec(sample=0).fit([document])["late"]) > 0.5


class Stopping(Monitor):
    def __init__(self, after=None, checkpoint=None):
        self.after, self.checkpoint, self.metrics = after, checkpoint, {}

    def metric(self, name, value, step=0):
        self.metrics[name] = value

    def save_checkpoint(self, checkpoint):
        self.checkpoint = checkpoint[0], {name: array.copy() for name, array in checkpoint[1].items()}
        if checkpoint[0]["rounds_done"] == self.after:
            raise KeyboardInterrupt

    def load_checkpoint(self):
        return self.checkpoint


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("method", [cm.Word2Vec(loss="hierarchical"), cm.FastText(), cm.GloVe(epochs=10)], ids=repr)
def test_a_resumed_run_ends_like_an_unbroken_one(sample, method, workers):
    method, stopped = method.replace(dim=16, threads=1, workers=workers, checkpoint_seconds=0), Stopping(after=8)
    with pytest.raises(KeyboardInterrupt):
        method.fit(sample, monitor=stopped)
    resumed = Stopping(checkpoint=stopped.checkpoint)
    assert method.fit(sample, monitor=resumed).identity == method.fit(sample).identity
    assert resumed.metrics["resumed_at_round"] == 8


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("method", [cm.Word2Vec, cm.FastText])
def test_divergence_names_the_setting_and_saves_no_nan(method, workers):
    monitor = Stopping()
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        method(learning_rate=50, sample=0, workers=workers, checkpoint_seconds=0).fit(
            ["a b c d e"] * 3000, monitor=monitor
        )
    assert monitor.checkpoint is None or all(np.isfinite(array).all() for array in monitor.checkpoint[1].values())


def test_losses_keep_counting_past_float32():
    from corpusmill.base.corpus import LocalCorpus

    run = Run(cm.Word2Vec(), cm.Vocabulary().fit(FIVE).vocabulary, LocalCorpus(FIVE), Monitor())
    losses = run.train(Schedule(1, 101, 1), [], lambda index: np.array([1.0, 0] if index else [2e8, 1e8]), 0.05, 10)
    assert losses == [(2e8 + 100) / 1e8]


def test_a_model_that_cannot_fit_is_refused_before_training():
    words = [f"{n * 7919**9:x}"[-20:] for n in range(150_000)]
    with pytest.raises(SettingsError, match="GiB of memory"):
        cm.FastText(dim=8192, min_count=1, max_n=12, buckets=2**30).fit([words])


def test_a_softmax_that_cannot_finish_is_refused():
    with pytest.raises(SettingsError, match="cannot finish"):
        cm.Word2Vec(loss="softmax", min_count=1).fit([list(range(60_000))])


@pytest.mark.parametrize("method", [cm.Word2Vec(), cm.Word2Vec(loss="hierarchical"), cm.FastText()], ids=repr)
def test_training_on_keeps_old_ids_and_learns_new_words(method):
    first = method.replace(dim=16, sample=0).fit(topics())
    second = first.train_on([["3", "13", "new", "23", "33"] * 4] * 100 + [list(map(str, d)) for d in topics(4000)])
    assert second.vocabulary.tokens == [*first.vocabulary.tokens, "new"]
    assert second.most_similar("new", top=1)[0][0].endswith("3")
    assert second.most_similar("15", top=1)[0][0].endswith("5")


def test_fasttext_gives_unseen_words_a_vector(sample):
    extra = ["that was an awesome and wonderful day", "she studies anthropology at the university"] * 20
    model = cm.FastText(min_n=3, max_n=3, dim=32, sample=1e-3).fit(sample + extra)
    assert model.ngrams("awesome") == ["<aw", "awe", "wes", "eso", "som", "ome", "me>"]
    assert "awme" not in model
    assert model.similarity("awme", "awesome") > model.similarity("awme", "anthropology")
    assert len(model.inputs) == len(model) + len(model.buckets) < 20_000


def test_queries_take_batches(skipgram):
    assert skipgram.most_similar(["he", "Two"], top=3)[1][0][0] == skipgram.most_similar("two", top=3)[0][0]
    answers = skipgram.analogy(["he", "man"], ["his", "men"], ["she", "woman"], top=5)
    assert "her" in dict(answers[0])
    assert [word for word, _ in answers[1]] == [word for word, _ in skipgram.analogy("man", "men", "woman", top=5)]
    with pytest.raises(UnknownWordError, match="qqq"):
        skipgram["qqq"]


@pytest.mark.parametrize("pooling", ["mean", "tfidf"])
def test_a_document_is_the_mean_of_its_words(pooling, caplog):
    model = cm.Word2Vec(min_count=1, pooling=pooling).fit(FIVE)
    weights = [2, 1] if pooling == "mean" else [2 * (np.log(6 / 2) + 1), np.log(6 / 5) + 1]
    expected = [np.average(model[["cat", "a"]], axis=0, weights=weights), np.zeros(100)]
    np.testing.assert_allclose(model.transform(["A cat zebra cat", "zebra"]), expected, atol=1e-7)
    assert "wordless documents: 1" in caplog.text
    assert cm.Index(model, FIVE).search("a bad temper", top=1)[0].id == 3


def test_the_copies_of_a_document_can_reach_every_round():
    plan = Deal.plan(160_000_000, rounds=32, workers=16, seed=1)
    assert {plan.slice_of(block) // 16 for block in range(plan.bucket_blocks)} == set(range(32))
    assert set(np.bincount([plan.slice_of(block) for block in range(plan.blocks)])) == {plan.blocks // plan.slices}

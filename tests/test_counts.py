import itertools
import math
from collections import Counter

import bm25s
import numpy as np
import pytest
from gensim import corpora, matutils, models
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer

import corpusmill as cm
from conftest import FIVE, FOREIGN
from corpusmill.base.errors import InputError, SettingsError


def assert_close(ours, theirs, tolerance=1e-6):
    assert ours.shape == theirs.shape
    assert abs(ours - theirs).max() <= tolerance


def test_counts_and_document_frequencies(sample):
    tokens = cm.Words().tokenize(sample)
    counts, frequencies = Counter(itertools.chain(*tokens)), Counter(itertools.chain(*map(set, tokens)))
    vocabulary = cm.Vocabulary().fit(sample).vocabulary
    assert vocabulary.tokens == sorted(counts, key=lambda token: (-counts[token], token))
    assert vocabulary.counts.tolist() == [counts[token] for token in vocabulary]
    assert vocabulary.document_frequencies.tolist() == [frequencies[token] for token in vocabulary]


@pytest.mark.parametrize("order", list(itertools.permutations(["pear", "fig", "kiwi"])))
def test_ties_go_by_token(order):
    assert cm.Vocabulary(max_size=2).fit(order).vocabulary.ids == {"fig": 0, "kiwi": 1}


@pytest.mark.parametrize("option", [{"min_count": 50}, {"min_df": 6}, {"max_df": 0.01}])
def test_pruning_everything_names_the_option(option):
    with pytest.raises(SettingsError, match=f"^{next(iter(option))}=.* leaves no words"):
        cm.Tfidf(**option).fit(FIVE)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"min_df": 3, "max_df": 0.2}, {"min_df": 3, "max_df": 0.2}),
        ({"ngrams": (1, 3), "tf": "log"}, {"ngram_range": (1, 3), "sublinear_tf": True}),
        ({"binary": True, "norm": "l1"}, {"binary": True, "norm": "l1"}),
        ({"idf": "none"}, {"use_idf": False}),
        ({"tokenizer": cm.Characters(unicode=False), "ngrams": (2, 4)}, {"analyzer": "char", "ngram_range": (2, 4)}),
    ],
)
def test_the_sklearn_preset_equals_sklearn(sample, ours, theirs):
    documents, peer = sample + FOREIGN, TfidfVectorizer(**theirs)
    model = cm.Tfidf(preset="sklearn", **ours).fit(documents)
    assert_close(model.transform(documents), peer.fit_transform(documents))
    assert model.vocabulary.tokens == peer.get_feature_names_out().tolist()
    assert_close(model.transform(["unseen qqq whale"]), peer.transform(["unseen qqq whale"]))


def test_bags_and_hashing_equal_sklearn(sample):
    documents = sample + FOREIGN
    assert_close(
        cm.BagOfWords(preset="sklearn").fit(documents).transform(documents), CountVectorizer().fit_transform(documents)
    )
    hashed = HashingVectorizer(n_features=2**10, norm=None).transform(documents)
    assert_close(cm.BagOfWords(preset="sklearn", hash_buckets=2**10).fit(documents).transform(documents), hashed)
    weighted = cm.Tfidf(preset="sklearn", hash_buckets=2**10).fit(documents).transform(documents)
    assert_close(weighted, TfidfTransformer().fit_transform(hashed))


def test_the_gensim_preset_equals_gensim(sample):
    documents = sample + FOREIGN
    tokens = cm.Words().tokenize(documents)
    for buckets, dictionary in (
        (None, corpora.Dictionary(tokens)),
        (4000, corpora.HashDictionary(id_range=4000, debug=False)),
    ):
        bags = [dictionary.doc2bow(each) for each in tokens]
        model = cm.Tfidf(preset="gensim", hash_buckets=buckets).fit(documents)
        theirs = matutils.corpus2csc(models.TfidfModel(bags)[bags], model.width).T.tocsr()
        columns = range(4000) if buckets else [dictionary.token2id[token] for token in model.vocabulary]
        assert_close(model.transform(documents), theirs[:, list(columns)])


def test_bm25_scores_equal_bm25s(sample):
    peer = bm25s.BM25()
    peer.index(cm.Words().tokenize(sample), show_progress=False)
    expected = peer.get_scores(["the", "people", "of", "the", "nation"])
    hits = cm.Index(cm.Tfidf(preset="bm25").fit(sample), sample).search("The people of the nation", top=20)
    np.testing.assert_allclose([hit.score for hit in hits], np.sort(expected)[::-1][:20], rtol=1e-5)
    np.testing.assert_allclose([hit.score for hit in hits], expected[[hit.id for hit in hits]], rtol=1e-5)


@pytest.mark.parametrize("tf", ["count", "relative", "boolean", "log", "augmented"])
@pytest.mark.parametrize("name", ["smooth", "plain", "ratio", "vocabulary", "none"])
def test_each_formula(tf, name):
    tfs = {"count": 2, "relative": 2 / 6, "boolean": 1, "log": 1 + math.log(2), "augmented": 0.5 + 0.5 * 2 / 3}
    idfs = {
        "smooth": math.log(4 / 3) + 1,
        "plain": math.log(3 / 2),
        "ratio": 3 / 2,
        "vocabulary": math.log(5 / 2),
        "none": 1,
    }
    model = cm.Tfidf(tf=tf, idf=name, norm="none").fit(documents := ["a a b b b c", "a d", "e"])
    assert model.transform(documents)[0, model.vocabulary["a"]] == pytest.approx(tfs[tf] * idfs[name])


def test_the_worked_examples():
    sequences = cm.Sequences(order="alphabetical").fit(FIVE)
    assert len(sequences.vocabulary) == 13
    assert sequences.transform(FIVE).tolist() == [
        [13, 7, 1, 4, 10, 0],
        [13, 7, 1, 2, 8, 0],
        [11, 7, 1, 4, 3, 0],
        [6, 5, 1, 2, 12, 0],
        [13, 8, 10, 7, 9, 4],
    ]
    binary = cm.BagOfWords(order="alphabetical", binary=True).fit(FIVE).transform(FIVE)
    assert binary.toarray()[0].tolist() == [1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1]
    for options, weight in (({}, 0.1022), ({"idf": "vocabulary"}, 0.2933)):
        assert cm.Tfidf(preset="textbook", **options).fit(FIVE).transform(FIVE)[0, 12] == pytest.approx(
            weight, abs=5e-5
        )
    pair = ["man eats dog", "dog eats man"]
    words, bigrams = (cm.BagOfWords(ngrams=n).fit(pair).transform(pair).toarray().tolist() for n in (1, 2))
    assert words[0] == words[1]
    assert bigrams[0] != bigrams[1]


@pytest.mark.parametrize(
    ("padding", "truncation", "expected"),
    [("post", "post", [[1, 0], [1, 2]]), ("pre", "pre", [[0, 1], [2, 4]]), ("pre", "post", [[0, 1], [1, 2]])],
)
def test_padding_and_truncation(padding, truncation, expected, caplog):
    model = cm.Sequences(length=2, padding=padding, truncation=truncation).fit(["a b c"])
    assert model.transform(["a", "a b unseen"]).tolist() == expected
    assert "truncated documents: 1" in caplog.text


def test_sequences_keep_their_length_and_decode(tmp_path):
    cm.Sequences().fit(FIVE).save(tmp_path / "model")
    model = cm.load(tmp_path / "model")
    assert model.transform(["cat"]).shape == (1, 6)
    assert model.decode(model.transform(["good zebra", ""])) == [["good", "<unk>"], []]
    with pytest.raises(InputError, match="no id"):
        model.decode([[99]])


def test_an_outlier_asks_for_length():
    with pytest.raises(SettingsError, match="Set length"):
        cm.Sequences().fit(["a"] * 100 + ["b " * 1000])


def test_one_hot_has_a_row_for_each_token():
    model = cm.OneHot(tokenizer="characters", order="alphabetical").fit(["abc"])
    matrix, offsets = model.transform_with_offsets(["ca", "", "zb"])
    assert matrix.toarray().tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert offsets.tolist() == [0, 2, 2, 4]


def test_a_supplied_vocabulary_keeps_its_order(tmp_path):
    (path := tmp_path / "words.txt").write_text("phone\nzebra\ncat\n")
    assert cm.BagOfWords(vocabulary=path).fit(FIVE).transform(["cat cat phone dog"]).toarray().tolist() == [[1, 0, 2]]
    earlier = cm.Vocabulary(tokenizer=cm.Words(stem="english"), max_size=3).fit(FIVE)
    model = cm.Tfidf(vocabulary=earlier).fit(["goods and cats"])
    assert model.vocabulary.tokens == earlier.vocabulary.tokens
    assert model.top_terms(["goods"]) == [[("good", 1.0)]]


def test_search_gives_the_terms_that_matched():
    index = cm.Index(cm.Tfidf().fit(FIVE), FIVE, ids="abcde")
    hits = index.search("bad temper", top=5)
    assert [(hit.id, hit.terms) for hit in hits] == [("d", ["temper", "bad"]), ("b", ["bad"])]
    assert index.search("zebra") == []
    assert index.similar("a", top=1)[0].id == "e"


def test_search_scales_unnormalised_rows():
    documents = ["cat " * 9 + "dog", "dog"]
    assert cm.Index(cm.BagOfWords().fit(documents), documents).search("dog dog")[0][:2] == (1, pytest.approx(1))

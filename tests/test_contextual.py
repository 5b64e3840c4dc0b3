import functools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import corpusmill as cm
from conftest import FIVE, FOREIGN
from corpusmill import spark as on_spark
from corpusmill.base.errors import InputError, ModelError, SettingsError
from corpusmill.base.matrices import unit
from corpusmill.text.offsets import word_offsets

sentence_transformers = pytest.importorskip("sentence_transformers")
torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
pytestmark = pytest.mark.transformer

MINI, BERT = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"


@functools.cache
def fitted(**options):
    return cm.Contextual(**options).fit([])


def test_it_equals_sentence_transformers(sample):
    texts = [text[:600] for text in sample[:40]] + FOREIGN
    expected = sentence_transformers.SentenceTransformer(MINI, device="cpu").encode(texts)
    np.testing.assert_allclose(fitted().transform(texts), expected, atol=1e-4)
    assert np.einsum("ij,ij->i", fitted(precision="bfloat16").transform(texts), expected).min() > 0.99


def tiny_xlnet(folder):
    pieces = [
        (piece, -1.0)
        for piece in ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "▁", *"abcdeghilmnoprst"]
    ]
    transformers.XLNetTokenizer(vocab=pieces).save_pretrained(folder)
    config = transformers.XLNetConfig(vocab_size=40, d_model=32, n_layer=2, n_head=2, d_inner=32)
    transformers.XLNetModel(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("name", "layer"), [(BERT, -2), ("distilbert/distilgpt2", 3), ("google-t5/t5-small", -1), ("xlnet", -1)]
)
def test_any_layer_of_any_encoder_equals_the_network_on_one_text_alone(name, layer, tmp_path):
    name = tiny_xlnet(tmp_path) if name == "xlnet" else name
    texts = [*FIVE, "cat"]
    vectors = cm.Contextual(model=name, layer=layer, pooling="mean").fit([]).transform([*texts, ""])
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = (transformers.T5EncoderModel if "t5" in name else transformers.AutoModel).from_pretrained(name).eval()
    with torch.no_grad():
        states = [network(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in texts]
    expected = np.array([each.hidden_states[layer][0].mean(axis=0).numpy() for each in states])
    np.testing.assert_allclose(vectors[:-1], expected, atol=1e-3 * abs(expected).max())
    assert np.isfinite(vectors).all()


def test_bank_has_two_meanings_in_bert_and_one_in_word2vec():
    texts = [
        "We fished from the grassy bank of the river.",
        "The boat drifted toward the muddy bank of the stream.",
        "She took money out of her account at the bank today.",
        "He asked the bank for a loan and some cash.",
    ]
    vectors, words = cm.Contextual(model=BERT, level="word").fit([]).words(texts)
    banks = unit(vectors[words["word"].to_numpy() == "bank"])
    cosines = banks @ banks.T
    assert min(cosines[0, 1], cosines[2, 3]) > cosines[:2, 2:].max() + 0.1
    static = cm.Word2Vec(min_count=1).fit(texts)
    assert static.vocabulary.tokens.count("bank") == 1
    assert static["bank"].shape == (100,)


def test_every_word_of_a_long_text_gets_its_span_and_its_tokens_mean(sample):
    texts = ["An unaffable 😀 café.", "", max(sample, key=len), FOREIGN[4]]
    vectors, words = fitted(level="word", max_tokens=64).words(texts)
    assert np.bincount(words["document"]).tolist() == word_offsets(texts).lengths.tolist()
    assert all(texts[row["document"]][row["start"] : row["end"]] == row["word"] for row in words.to_pylist())
    assert {"unaffable", "北京", "日本語"} <= set(words["word"].to_pylist())
    peer = sentence_transformers.SentenceTransformer(MINI, device="cpu")
    assert peer.tokenizer.tokenize(texts[0])[1:4] == ["una", "##ffa", "##ble"]
    tokens = peer.encode(texts[0], output_value="token_embeddings").numpy()
    np.testing.assert_allclose(vectors[1], tokens[2:5].mean(axis=0), atol=1e-4)


def test_the_end_of_a_long_document_is_never_dropped_silently(texts, caplog):
    start = " ".join(texts[:40])[:13_000]
    pair = [start + " The ship sank in the storm." * 20, start + " Congress raised the income tax." * 20]
    pooled = fitted().transform(pair)
    assert abs(pooled[0] - pooled[1]).max() > 1e-3
    assert "windowed documents: 2" in caplog.text
    cut = fitted(long_documents="truncate").transform(pair)
    np.testing.assert_allclose(cut[0], cut[1], atol=1e-6)
    assert "truncated documents: 2" in caplog.text
    with pytest.raises(InputError, match="more than 256 tokens"):
        fitted(long_documents="fail").transform(pair)


def test_a_saved_model_outlives_the_folder_that_it_came_from(tmp_path):
    model = cm.Contextual(model=tiny_xlnet(tmp_path / "network")).fit([])
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "network")
    np.testing.assert_array_equal(cm.load(tmp_path / "model").transform(FIVE), model.transform(FIVE))


def test_mistakes_are_named(tmp_path, monkeypatch):
    with pytest.raises(SettingsError, match="the last is 6"):
        fitted(layer=7)
    with pytest.raises(SettingsError, match="512 positions"):
        fitted(max_tokens=600)
    with pytest.raises(ModelError, match="Cannot load the model"):
        fitted(model=str(tmp_path))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ModelError, match=r"pip install '\.\[contextual\]'"):
        cm.Contextual().fit([])


def test_it_is_scored_on_the_words_of_the_others(tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("good\tbad\t3\nphone\tmobile\t9\ncat\ttemper\t1\ncar\tauto\t9\n")
    scores = cm.evaluate([fitted(), cm.Word2Vec(min_count=1).fit(FIVE)], similarity=pairs)
    assert [(each.covered, each.total) for each in scores] == [(3, 4)] * 2
    assert scores[0].score >= 0.5


def test_a_job_encodes_and_can_be_searched(job, cli, five, spark):
    job("contextual", five, "out")
    vectors, table = cm.read("out")
    np.testing.assert_allclose(vectors[table["id"].to_numpy().argsort()], fitted().transform(FIVE), atol=1e-5)
    assert cli("search", "out", "a kitten", "--top", 1).startswith("five.txt:3")
    assert "torch" in json.loads(Path("out/manifest.json").read_text())["versions"]
    words = on_spark.transform(fitted(level="word"), spark.createDataFrame([(7, "a bank")], "id int, text string"))
    assert [tuple(row[:4]) for row in words.collect()] == [(7, "a", 0, 1), (7, "bank", 2, 6)]

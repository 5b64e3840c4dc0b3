import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors

import corpusmill as cm
from conftest import FOREIGN
from corpusmill.base.errors import InputError, ModelError, OutputError

UNSEEN = ["awme", "cafés", "日本語", "x", "पानीपत"]
GENSIM = {"word2vec": {}, "vec": {}, "word2vec-binary": {"binary": True}, "glove": {"no_header": True}}


@pytest.fixture(scope="module")
def model(sample):
    return cm.FastText(dim=10, epochs=1, buckets=5000, min_n=1, tokenizer=cm.Whitespace()).fit(sample + FOREIGN * 5)


@pytest.mark.parametrize("format", GENSIM)
def test_gensim_reads_ours_and_we_read_gensims(model, format, tmp_path):
    cm.export(model, tmp_path / "ours", format)
    theirs = KeyedVectors.load_word2vec_format(tmp_path / "ours", **GENSIM[format])
    assert theirs.index_to_key == model.vocabulary.tokens
    np.testing.assert_array_equal(theirs.vectors, model.vectors)
    theirs.save_word2vec_format(tmp_path / "theirs", binary="binary" in format, write_header=format != "glove")
    for name in ("ours", "theirs"):
        imported = cm.import_model(tmp_path / name, format)
        np.testing.assert_array_equal(imported[model.vocabulary.tokens], model.vectors)


def test_fasttext_gives_our_vectors_for_any_word(model, tmp_path):
    cm.export(model, path := str(tmp_path / "model.bin"), "fasttext")
    theirs, by_gensim, again = fasttext.load_model(path), load_facebook_vectors(path), cm.import_model(path, "fasttext")
    for word in [*UNSEEN, "the", "Café", "किताब"]:
        assert theirs.get_subwords(word)[0][word in model :] == model.ngrams(word)
        for vector in (theirs.get_word_vector(word), by_gensim[word], again[word]):
            np.testing.assert_allclose(vector, model[word], atol=1e-5)


def test_a_word2vec_model_fits_fasttexts_format(sample, tmp_path):
    cm.export(model := cm.Word2Vec(dim=10, epochs=1).fit(sample), path := str(tmp_path / "model.bin"), "fasttext")
    np.testing.assert_array_equal(fasttext.load_model(path).get_word_vector("the"), model["the"])
    np.testing.assert_array_equal(cm.import_model(path, "fasttext").vectors, model.vectors)


def test_we_read_fasttexts_own_model(sample, tmp_path):
    (tmp_path / "text").write_text("\n".join(sample[:500] + FOREIGN * 5))
    theirs = fasttext.train_unsupervised(str(tmp_path / "text"), dim=10, epoch=1, bucket=3000, thread=10, verbose=0)
    theirs.save_model(str(tmp_path / "model.bin"))
    ours = cm.import_model(tmp_path / "model.bin", "fasttext")
    assert ours.vocabulary.tokens == theirs.words
    for word in [*UNSEEN, "the", "</s>", "Unseen"]:
        np.testing.assert_allclose(ours[word], theirs.get_word_vector(word), atol=1e-5)


def test_tensorboard_reads_the_projector_files(model, tmp_path):
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.projector import projector_plugin

    cm.export(model, folder := tmp_path / "projector", "tensorboard")
    plugin = projector_plugin.ProjectorPlugin(TBContext(logdir=str(folder)))
    plugin._update_configs()
    (embedding,) = plugin._configs["."].embeddings
    np.testing.assert_array_equal(
        projector_plugin._read_tensor_tsv_file(str(folder / embedding.tensor_path)), model.vectors
    )
    assert (folder / embedding.metadata_path).read_text().splitlines() == model.vocabulary.tokens
    np.testing.assert_array_equal(cm.import_model(folder, "tensorboard").vectors, model.vectors)


@pytest.mark.parametrize("token", ["ice cream", "10\u2009km"])
def test_tokens_with_spaces_are_refused_or_replaced(token, tmp_path):
    cm.Word2Vec(min_count=1, dim=4).fit([[token, "b"]]).save(tmp_path / "model")
    assert token in cm.load(tmp_path / "model")
    with pytest.raises(ModelError, match="--spaces"):
        cm.export(tmp_path / "model", tmp_path / "out", "word2vec-binary")
    assert not (tmp_path / "out").exists()
    cm.export(tmp_path / "model", tmp_path / "out", "word2vec", spaces="_")
    assert "_".join(token.split()) in KeyedVectors.load_word2vec_format(tmp_path / "out")
    with pytest.raises(OutputError, match="--overwrite"):
        cm.export(tmp_path / "model", tmp_path / "out", "glove", spaces="_")


@pytest.mark.parametrize(
    ("format", "content", "place"),
    [
        ("word2vec", b"2 2\na 1 2\nb 1\n", "line 3"),
        ("word2vec", b"2 2\na 1 2\nb 1 2 3\n", "line 3"),
        ("word2vec", b"2 2\na 1 x\nb 1 2\n", "line 2"),
        ("word2vec", b"3 2\na 1 2\n", "after 1 words"),
        ("word2vec", b"a 1 2\n", "line 1"),
        ("word2vec", b"2 1\na 1\na 2\n", "as word 2"),
        ("glove", b"a 0.5 1\nb nan 1\n", "word 2"),
        ("glove", b"a 0.5 1\n\xff 1 1\n", "line 2"),
        ("word2vec-binary", b"2 1\na \0\0\0\0\nb \0\0", "byte 10"),
        ("fasttext", b"not a model" * 20, "first 8 bytes"),
        ("fasttext", b"", "byte 0"),
    ],
)
def test_a_damaged_file_names_the_place(format, content, place, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=place):
        cm.import_model(tmp_path / "file", format)


@pytest.mark.parametrize(("share", "place"), [(0.01, "word"), (0.5, "input matrix"), (0.99, "output matrix")])
def test_a_cut_fasttext_model_names_the_part(model, share, place, tmp_path):
    cm.export(model, path := tmp_path / "model.bin", "fasttext")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"at byte .* ends in .*{place}"):
        cm.import_model(path, "fasttext")


def test_the_commands(model, cli):
    model.save("model")
    cli("export", "model", "words.vec", "--format", "vec")
    cli("import", "words.vec", "again", "--format", "vec")
    assert cli("similar", "again", "the", "--top", 2) == cli("similar", "model", "the", "--top", 2)
    assert cli("analogy", "again", "he", "his", "she").split()[0] == model.analogy("he", "his", "she")[0][0]
    assert "not in the vocabulary" in cli("similar", "again", "qqq", fails=True)

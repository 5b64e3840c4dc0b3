import io
import json

import numpy as np
import pyarrow as pa
import pytest
import regex
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt import apply_bpe, learn_bpe
from tokenizers import pre_tokenizers

import corpusmill as cm
from conftest import FIVE, FOREIGN
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.monitor import Monitor
from corpusmill.base.strings import padded_bytes
from corpusmill.text.bpe import BpeModel
from corpusmill.text.bpe_pieces import LONGEST_PIECE, PATTERNS, byte_pieces
from corpusmill.text.lexicon import Lexicon

TRICKY = st.lists(
    st.sampled_from([*"'''   \n\tstrevmldA1²!é\u0301\u00a0\u3000\x1c\x85日😀", "'ll", "aaaaaaaa"]), max_size=90
).map("".join)


def pieces(texts, split="marks"):
    spans = byte_pieces(padded_bytes(pa.array(texts, pa.string())), split)
    found = [spans.data[a:b].tobytes().decode() for a, b in zip(spans.starts, spans.ends, strict=True)]
    return [found[a:b] for a, b in zip(spans.offsets, spans.offsets[1:], strict=False)]


def hugging_face(documents, split, size, special=()):
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    splitting = pre_tokenizers.Split(tokenizers.Regex(PATTERNS[split]), "isolated")
    marks = pre_tokenizers.Sequence([splitting, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])
    peer.pre_tokenizer = marks if split == "marks" else pre_tokenizers.ByteLevel(add_prefix_space=False)
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": list(special)}
    peer.train_from_iterator(documents, tokenizers.trainers.BpeTrainer(vocab_size=size, show_progress=False, **options))
    return peer


@pytest.fixture(scope="module")
def documents(sample):
    return sample + FOREIGN * 3 + ["aaaaaaa abababab aaa"] * 9


@pytest.fixture(scope="module")
def model(documents):
    return cm.Bpe(vocab_size=1500, special_tokens=["<pad>"], end_token="<end>").fit(documents)


@pytest.mark.parametrize("split", PATTERNS)
@given(st.lists(TRICKY | st.text(), min_size=1, max_size=5))
def test_the_splitter_equals_its_regular_expression(split, texts):
    pattern = PATTERNS[split].replace(r"\s", r"\p{White_Space}").replace(r"\S", r"\P{White_Space}")
    assert pieces(texts, split) == [regex.findall(pattern, text) for text in texts]


@given(st.lists(TRICKY | st.text(), max_size=5))
def test_any_text_decodes_back(model, texts):
    assert model.decode(model.encode(texts)) == texts


def test_marks_keep_words_whole():
    assert pieces(["किताब पानी น้ำ"]) == [["किताब", " पानी", " น้ำ"]]


@pytest.mark.parametrize("split", PATTERNS)
@pytest.mark.parametrize("size", [3000, 10**6])
def test_merges_and_ids_equal_hugging_faces(documents, split, size):
    ours, peer = (
        cm.Bpe(vocab_size=size, split=split, special_tokens=["<s>"]).fit(documents),
        hugging_face(documents, split, size, ["<s>"]),
    )
    assert ours.merges == [tuple(merge) for merge in json.loads(peer.to_str())["model"]["merges"]]
    assert ours.vocabulary.ids == peer.get_vocab()
    unseen = [text[::-1] for text in documents]
    assert ours.encode(unseen) == [each.ids for each in peer.encode_batch(unseen)]


def test_characters_equal_subword_nmt(sample, tmp_path):
    lines, codes = [" ".join(text.split()) for text in sample[:400] + FOREIGN * 3], io.StringIO()
    learn_bpe.learn_bpe(lines, codes, 700)
    model = cm.Bpe(alphabet="characters", merges=700).fit(lines)
    cm.export(model, tmp_path / "codes", "subword-nmt")
    assert (tmp_path / "codes").read_text() == codes.getvalue()
    peer = apply_bpe.BPE(codes)
    ours = [
        " ".join(t.removesuffix("</w>") if t.endswith("</w>") else t + "@@" for t in row)
        for row in model.tokenize(lines)
    ]
    assert ours == [peer.segment(line) for line in lines]
    assert model.decode(model.encode([*lines, "Ω"])) == [*lines, "\ufffd"]


def test_counts_are_64_bit():
    counted = Lexicon(pa.array(["cd", "ab"]), np.array([7, 5 * 10**9]), np.ones(2), {})
    assert BpeModel.from_counts(cm.Bpe(merges=2), counted, Monitor()).merges == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize("alphabet", ["bytes", "characters"])
def test_a_giant_run_is_cut_by_one_rule(alphabet):
    giant = "".join(np.random.default_rng(0).choice([*"abé日"], 1_000_000))
    model = cm.Bpe(merges=50, alphabet=alphabet).fit([giant])
    assert len(model.merges) == 50
    assert model.decode(model.encode(giant)).replace(" ", "") == giant
    assert max(len(piece.encode()) for piece in pieces(["x " + giant, "y"])[0]) == LONGEST_PIECE


def test_pruning_and_a_small_corpus_are_reported(caplog):
    model = cm.Bpe(max_pieces=3).fit(FIVE)
    assert "rarest pieces were left out" in caplog.text
    assert f"only {len(model.merges)} of the" in caplog.text
    assert model.summary()["pruned_pieces"] == 10
    with pytest.raises(SettingsError, match="too small"):
        cm.Bpe(vocab_size=100)


def test_text_that_spells_a_special_token_stays_text(model):
    *ids, last = model.encode("a <end> <pad>")
    assert last == model.special_ids["<end>"] == 1
    assert min(ids) > 1
    assert model.decode([*ids, last], keep_special=True) == "a <end> <pad><end>"


def test_tokenizers_and_transformers_load_the_export(model, documents, tmp_path):
    from transformers import AutoTokenizer

    cm.export(model, path := tmp_path / "tokenizer.json", "tokenizer-json")
    expected = model.encode(documents)
    assert [each.ids for each in tokenizers.Tokenizer.from_file(str(path)).encode_batch(documents)] == expected
    assert AutoTokenizer.from_pretrained(tmp_path)(documents)["input_ids"] == expected
    assert cm.import_model(path, "tokenizer-json").encode(documents) == expected


def test_importing_a_gpt2_style_file(documents, tmp_path):
    peer = hugging_face(documents, "gpt2", 900)
    peer.add_special_tokens(["<|endoftext|>"])
    peer.save(str(path := tmp_path / "tokenizer.json"))
    model = cm.import_model(path, "tokenizer-json")
    assert model.encode(documents) == [each.ids for each in peer.encode_batch(documents)]
    assert model.special_ids == {"<|endoftext|>": 900}
    for part, value, cause in [
        ("normalizer", tokenizers.normalizers.NFC(), "normalizer"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True), "adds a space"),
        ("pre_tokenizer", pre_tokenizers.Whitespace(), "not byte-level"),
    ]:
        changed = tokenizers.Tokenizer.from_str(peer.to_str())
        setattr(changed, part, value)
        changed.save(str(path))
        with pytest.raises(InputError, match=cause):
            cm.import_model(path, "tokenizer-json")


def test_it_is_a_tokenizer_for_other_methods(model):
    bag = cm.BagOfWords(tokenizer=model).fit(FIVE)
    assert set(bag.vocabulary) == {model.tokens[at] for ids in model.encode(FIVE) for at in ids[:-1]}


def test_the_job_writes_ids_and_shards(job, cli, five):
    job("bpe", five, "out", "--merges", 30, "--end-token", "<end>", "--special-tokens", "[PAD]")
    ids = cm.read("out").table["ids"].to_pylist()
    assert ids == cm.Bpe(merges=30, special_tokens=["[PAD]", "<end>"], end_token="<end>").fit(FIVE).encode(FIVE)
    cli("export", "out", "shards", "--format", "token-shards")
    flat, offsets = np.fromfile("shards/shard-00000.bin", np.uint16), np.load("shards/shard-00000.offsets.npy")
    assert [part.tolist() for part in np.split(flat, offsets[1:-1])] == ids

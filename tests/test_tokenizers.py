import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill as cm
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.sorting import byte_order
from corpusmill.base.strings import StringTable, whole_strings
from corpusmill.text import streams


def words(text, **options):
    return cm.Words(**options).tokenize([text])[0]


def test_marks_stay_in_their_words():
    assert words("किताब पानी น้ำ") == ["किताब", "पानी", "น้ำ"]


def test_composed_and_decomposed_spellings_are_one_word():
    assert words("Café CAFE\u0301") == ["café", "café"]
    assert cm.Whitespace().tokenize(["cafe\u0301, café,"]) == [["café,", "café,"]]


def test_every_unicode_space_splits():
    assert cm.Whitespace().tokenize(["10\u2009km\u00a0a\u3000b"]) == [["10", "km", "a", "b"]]


def test_scripts_without_spaces_are_segmented():
    assert {"我们", "北京", "学习"} <= set(words("我们在北京学习。"))
    assert "勉強" in words("日本語を勉強します")
    assert words("ฉันกินข้าว") == ["ฉัน", "กิน", "ข้าว"]
    assert words("我们在北京", segment=False) == ["我们在北京"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("A b_c, 1x", {}, "a b_c 1x"),
        ("Hello World", {"lowercase": False}, "Hello World"),
        ("Hi, you!", {"punctuation": "keep"}, "hi , you !"),
        ("don’t", {}, "don t"),
        ("don’t 'go'", {"contractions": "keep"}, "don't go"),
        ("I can't, we're", {"contractions": "expand"}, "i can not we are"),
        ("well-known - x", {"hyphens": "keep"}, "well-known x"),
        ("in 1999 b2b", {"numbers": "drop"}, "in b2b"),
        ("in 1999", {"numbers": "mask"}, "in <number>"),
        ("Ångström पानी", {"strip_accents": True}, "angstrom पानी"),
        ("The interest of information", {"stop_words": "english"}, "interest information"),
        ("der Hund", {"stop_words": "de"}, "hund"),
        ("one Two three", {"stop_words": ["two"]}, "one three"),
        ("running ponies", {"stem": "english"}, "run poni"),
        ("mice were", {"lemmatize": "english"}, "mouse be"),
        ("see #nlp, @me", {"pattern": r"[#@]\w+"}, "#nlp @me"),
    ],
)
def test_options(text, options, expected):
    assert words(text, **options) == expected.split()


def test_a_stop_list_file_is_stored_in_the_model(tmp_path):
    (path := tmp_path / "stop.txt").write_bytes("\ufeffone\r\n\r\ntwo \r\n".encode())
    cm.Vocabulary(tokenizer=cm.Words(stop_words=path)).fit(["one two three"]).save(tmp_path / "model")
    path.unlink()
    assert cm.load(tmp_path / "model").settings.tokenizer.tokenize(["two three one"]) == [["three"]]


def test_characters():
    assert cm.Characters().tokenize(["Ab  e\u0301"]) == [["a", "b", " ", "é"]]


def test_spelling_moves_rare_words_to_common_ones(tmp_path):
    cm.Spelling().fit(["the government of the people"] * 30 + ["govern goverment"] + ["peoples"] * 3).save(
        tmp_path / "m"
    )
    assert cm.load(tmp_path / "m").tokenize(["Goverment poeple peoples zebra teh"]) == [
        ["government", "people", "peoples", "zebra", "teh"]
    ]


@given(st.lists(st.text(), max_size=6))
def test_plain_words_equal_pythons_pattern(texts):
    expected = [re.findall(r"\w+", text) for text in texts]
    assert cm.Words(unicode=False, lowercase=False).tokenize(texts) == expected


@given(st.lists(st.text("ab \t\n\u00a0\u2009e\u0301é日", max_size=200), max_size=6))
def test_whitespace_equals_split(texts):
    assert cm.Whitespace().tokenize(texts) == [unicodedata.normalize("NFC", text).split() for text in texts]


@given(st.lists(st.text("ab\0é", max_size=30), max_size=300))
def test_the_string_table_numbers_and_sorts_like_python(strings):
    table, distinct = StringTable(), list(dict.fromkeys(strings))
    assert table.intern(whole_strings(pa.array(strings, pa.string()))).tolist() == [distinct.index(s) for s in strings]
    assert [distinct[at] for at in byte_order(table.strings())] == sorted(distinct)


def test_replacing_a_full_stream_changes_nothing(sample, monkeypatch):
    expected = cm.Tfidf().fit(sample)
    monkeypatch.setattr(streams, "STREAM_BYTES", 0)
    model = cm.Tfidf().fit(sample)
    assert model.identity == expected.identity
    assert (model.transform(sample) != expected.transform(sample)).nnz == 0


@pytest.mark.parametrize("container", [list, iter, pd.Series, pa.array, lambda x: np.array(x, object)])
def test_missing_texts_keep_their_rows(container):
    assert cm.Words().tokenize(container(["a b", None, "", "c"])) == [["a", "b"], [], [], ["c"]]


def test_nan_is_a_missing_text():
    assert cm.Words().tokenize([float("nan"), "a"]) == [[], ["a"]]


def test_tokens_and_item_ids_are_used_as_they_are():
    assert cm.Vocabulary().fit([["New York", "X"], ["X"]]).vocabulary.tokens == ["X", "New York"]
    assert cm.Vocabulary().fit([[7, 10**12], [7]]).vocabulary[7] == 0


def test_mistakes_name_the_remedy():
    with pytest.raises(InputError, match="not one string"):
        cm.Tfidf().fit("text")
    with pytest.raises(SettingsError, match="Did you mean 'english'"):
        cm.Words(stem="englsh")
    with pytest.raises(SettingsError, match="Did you mean 'min_df'"):
        cm.Tfidf(mindf=2)

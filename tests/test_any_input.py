"""Our own readers give a result or one of our errors, whatever the bytes; and the limits hold."""

import contextlib
import csv
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusmill as cm
from conftest import FIVE
from corpusmill.analysis.judgements import read_analogies, read_similarities
from corpusmill.base import documents
from corpusmill.base.errors import CorpusmillError, InputError, SettingsError
from corpusmill.pipeline.files import Pipeline
from corpusmill.spark.layouts import look
from corpusmill.spark.sources import Reading
from corpusmill.spark.storage import locate
from corpusmill.text import counting

# Places as shares of the file's length, with the bytes to put there and how many to take out.
DAMAGE = st.lists(st.tuples(st.floats(0, 1) | st.floats(0, 0.03), st.binary(max_size=4), st.integers(0, 4)), max_size=3)


def damaged(data, damage):
    for share, added, removed in damage:
        at = int(share * len(data))
        data = data[:at] + added + data[at + removed :]
    return data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def exports(folder):
    vectors, bpe = cm.FastText(min_count=1, dim=3, buckets=20).fit(FIVE), cm.Bpe(merges=9).fit(FIVE)
    formats = dict.fromkeys(["word2vec", "word2vec-binary", "glove", "fasttext"], vectors) | {"tokenizer-json": bpe}
    for name, model in formats.items():
        cm.export(model, folder / name, name)
    return {name: (folder / name).read_bytes() for name in formats}


@pytest.mark.parametrize("format", ["word2vec", "word2vec-binary", "glove", "fasttext", "tokenizer-json"])
@given(damage=DAMAGE)
def test_a_damaged_export_is_refused_or_gives_a_model_that_works(exports, folder, format, damage):
    (folder / "damaged").write_bytes(damaged(exports[format], damage))
    try:
        model = cm.import_model(folder / "damaged", format)
    except CorpusmillError as error:
        assert damage and "damaged" in str(error)
    else:
        assert len(model.transform(FIVE)) == 5


@pytest.mark.parametrize(
    "method", [cm.Bpe(merges=9), cm.Phrases(min_count=1, threshold=0.1), cm.Doc2Vec(min_count=1, dim=3)], ids=repr
)
@settings(max_examples=60)
@given(damage=DAMAGE, choice=st.integers(0, 9))
def test_a_damaged_model_is_refused_or_works(folder, method, damage, choice):
    if not (original := folder / method.kind).exists():
        method.fit(FIVE).save(original)
    files = sorted(original.iterdir())
    (copy := folder / f"{method.kind}-copy").mkdir(exist_ok=True)
    for number, file in enumerate(files):
        # A new file, since an earlier model may still map the old one.
        (copy / file.name).unlink(missing_ok=True)
        (copy / file.name).write_bytes(damaged(file.read_bytes(), damage if number == choice % len(files) else []))
    with contextlib.suppress(CorpusmillError):
        assert len(cm.load(copy).transform(FIVE)) == 5


SMALL_FILES = {
    "pairs.tsv": (b"a\tb\t1.5\nc\td\t2\n", read_similarities),
    "questions.txt": (b": one\na b c d\n", read_analogies),
    "stop.txt": (b"a\nb\n", lambda path: cm.Words(stop_words=path)),
    "words.txt": (b"a b\nc d\n", lambda path: cm.Align(pairs=path)),
    "p.yaml": (
        b"corpus: a\noutput: b\nstages:\n  bow: {min_df: 2}\n  report: {after: [bow]}\n",
        lambda path: Pipeline.read(str(path)),
    ),
    "a.csv": (b'id,text\n1,"a\nb"\n', lambda path: look(locate(path).entry(), Reading(), False)),
    "a.json": (b'[{"text": "a"}, {"text": "b"}]', lambda path: look(locate(path).entry(), Reading(), False)),
    "a.jsonl": (b'{"text": "a"}\n{"text": "b"}', lambda path: look(locate(path).entry(), Reading(), False)),
}


@pytest.mark.parametrize("name", SMALL_FILES)
@given(damage=DAMAGE)
def test_a_damaged_small_file_gets_an_error_of_ours_or_none(folder, name, damage):
    content, read = SMALL_FILES[name]
    (folder / name).write_bytes(damaged(content, damage))
    try:
        read(folder / name)
    except CorpusmillError as error:
        assert damage, error


@pytest.mark.parametrize("name", list(SMALL_FILES)[:5])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_small_files_as_windows_saves_them(tmp_path, name, encoding):
    (content, read), path = SMALL_FILES[name], tmp_path / name
    path.write_bytes(content)
    expected = read(path)
    path.write_bytes(content.decode().replace("\n", "\r\n\r\n").encode(encoding))
    assert read(path) == expected
    path.write_bytes(content + "# café".encode("cp1252"))
    with pytest.raises(CorpusmillError, match=f"{name} is not UTF-8"):
        read(path)


@given(
    rows=st.lists(
        st.tuples(st.text('ab,;\t"\n é', max_size=8), st.text('ab,;\t"\n é', min_size=1, max_size=8)),
        min_size=1,
        max_size=4,
    ),
    delimiter=st.sampled_from(",;\t|"),
)
def test_the_dialect_of_any_written_table_is_found(folder, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("label", "text"), *rows])
    (path := folder / "table.csv").write_bytes(text.getvalue().encode())
    layout = look(locate(path).entry(), Reading(), False)
    assert (layout.delimiter, layout.names, layout.needs_copy) == (delimiter, ("label", "text"), False)


def test_a_quote_left_open_far_into_a_file_is_found(job):
    rows = "".join(f'{number},"one, two,"\n' for number in range(40_000))
    Path("a.csv").write_text(f'id,text\n{rows}last,a 5" disk\n')
    assert "40,001 documents" in job("bow", "a.csv", "out")
    Path("b.csv").write_text(f'id,text\n{rows}open,"he said ""no"" and\nlost,text\n')
    assert "A quote in b.csv is never closed" in job("bow", "b.csv", "other", fails=True)


@pytest.mark.parametrize(
    ("kind", "ids"), [("bow", [7, 8, 7, 7, None]), ("bow", list("abaac")), ("clean", [7, 8, 7, 7, 9])]
)
def test_repeated_ids_are_kept_and_reported(job, kind, ids):
    pq.write_table(pa.table({"id": ids, "text": FIVE}), "a.parquet")
    job(kind, "a.parquet", "out")
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (manifest["documents_written"], manifest["metrics"]["duplicate_ids"]) == (5, 2)
    assert manifest["warnings"] == [f"2 documents repeat an id, such as {ids[0]!r}. All are kept."]


def test_one_large_gzip_file_is_spread_over_the_cores(job):
    lines = np.random.default_rng(0).integers(97, 123, (100_000, 100), np.uint8)
    lines[:, -1] = 10
    with pa.output_stream("a.txt.gz") as file:
        file.write(lines.tobytes())
    job("tokenize", "a.txt.gz", "out")
    assert len(list(Path("out/data").glob("part-*"))) == 2


def test_limits_are_refused_by_name(monkeypatch, cli):
    with open("large.txt", "wb") as file:
        file.truncate(documents.MOST_DOCUMENT_BYTES + 1)
    assert "large.txt has 268,435,457 bytes" in cli(
        "bow", "large.txt", "out", "--format", "files", "--no-tracking", fails=True
    )
    monkeypatch.setattr(documents, "MOST_DOCUMENT_BYTES", 25)
    with pytest.raises(InputError, match="A document has 29 bytes"):
        cm.Tfidf().fit(FIVE)
    monkeypatch.setattr(counting, "MOST_TOKENS", 5)
    with pytest.raises(SettingsError, match="would pass 5 tokens"):
        cm.Tfidf().fit(FIVE[:3])
    assert cm.Tfidf(max_size=5).fit(FIVE[:3]).width == 5

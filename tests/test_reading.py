import bz2
import csv
import gzip
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill as cm
from corpusmill.base.errors import InputError
from corpusmill.spark.failures import plain_errors
from corpusmill.spark.reading import Reader
from corpusmill.spark.sources import Reading, find_source
from corpusmill.spark.storage import locate

ROWS = [("a", "x", 'He said "café",\nthen left; \\ ok'), ("b", "y", None), ("c", "ñ", " two  spaces ")]
RECORDS = [dict(zip(("id", "label", "text"), row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def as_csv(rows=ROWS, header=("id", "label", "text"), **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue()


def as_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := io.BytesIO())
    return sink.getvalue()


@pytest.fixture
def read(spark, tmp_path):
    def documents(files, path="", **options):
        for name, content in files.items():
            (file := tmp_path / "in é +%20" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        with plain_errors():
            reader = Reader(
                find_source(str(tmp_path / "in é +%20" / path)), Reading(**options), locate(tmp_path / "scratch")
            )
            rows = sorted(map(tuple, reader.documents().collect()))
            assert sorted(str(row[0]) for row in reader.texts().collect()) == sorted(str(row[-1]) for row in rows)
        return rows

    return documents


FORMS = {
    "parquet": {"a.parquet": as_parquet(RECORDS[:1]), "deep/er/b[1].parquet": as_parquet(RECORDS[1:])},
    "json lines": {"a.jsonl": JSON_LINES, "README.md": "About", "_SUCCESS": "", "empty.jsonl": ""},
    "json with NaN": {"a.jsonl": JSON_LINES.replace("null", "NaN")},
    "json array": {"a.json": json.dumps(RECORDS, indent=2)},
    "gzip": {"a.jsonl.gz": gzip.compress(JSON_LINES.encode())},
    "bzip2": {"a.csv.bz2": bz2.compress(as_csv().encode())},
    "zstd": {"a.jsonl.zst": pa.compress(JSON_LINES.encode(), "zstd", asbytes=True)},
    "json in utf-16": {"a.jsonl": JSON_LINES.replace("}\n", "}\r\n\r\n").encode("utf-16")},
    "mixed line ends": {"a.csv": as_csv().replace("\r\n", "\n", 2), "b.csv": "id,label,text\n"},
    "old Mac line ends": {"a.csv": as_csv().replace("\r\n", "\r")},
    "spaces after commas": {
        "a.csv": as_csv(quoting=csv.QUOTE_ALL)
        .replace('","', '", "')
        .replace('"id", "label", "text"', "id, label, text")
    },
    "csv": {"a.csv": as_csv()},
    "tsv": {"a.tsv": as_csv(delimiter="\t", lineterminator="\n")},
    "spreadsheet": {
        "a.csv": ("Export;;\r\n\r\n" + as_csv(header=("ID", "label", "Text "), delimiter=";") + ";;\r\n").encode(
            "utf-8-sig"
        )
    },
    "other order": {
        "a.csv": as_csv(ROWS[:1]),
        "b.csv": as_csv([row[::-1] for row in ROWS[1:]], ("text", "label", "id")),
    },
    "mixed": {"a.csv": as_csv(ROWS[:1]), "b.parquet": as_parquet(RECORDS[1:2]), "c.jsonl": json.dumps(RECORDS[2])},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_documents(read, form):
    assert read(FORMS[form]) == ROWS


def test_windows_1252_needs_its_name(read):
    with pytest.raises(InputError, match=r"a\.csv is not UTF-8.*--encoding"):
        read({"a.csv": as_csv().encode("cp1252")})
    assert read({}, encoding="windows-1252") == ROWS


def test_made_ids_do_not_depend_on_splitting(read, spark):
    files = {"a b.txt": "".join(f"line {n}\r\n" for n in range(1, 60)), "sub/c+d.txt": "\ufeffline 1\n\n"}
    expected = sorted(
        [(f"a b.txt:{n}", f"line {n}") for n in range(1, 60)] + [("sub/c+d.txt:1", "line 1"), ("sub/c+d.txt:2", "")]
    )
    assert read(files) == expected
    spark.conf.set("spark.sql.files.maxPartitionBytes", 150)
    try:
        assert read({}) == expected
        assert read({}, where="text = 'line 44'") == [("a b.txt:44", "line 44")]
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert read({}, "sub", format="files") == [("c+d.txt", "line 1\n\n")]


def test_partition_folders_globs_and_filters(read):
    files = {f"year={year}/p.parquet": as_parquet([{"text": f"of {year}"}]) for year in (1, 2)}
    assert read(files, where="year > 1") == [("year=2/p.parquet:1", 2, "of 2")]
    assert read({}, "*=1/*.parquet", columns=[]) == [("year=1/p.parquet:1", "of 1")]


def test_files_that_are_copied_keep_their_partition_columns(read):
    files = {f"year={year}/p.csv": f"text\nof {year}\n".encode("utf-16") for year in (1, 2)}
    assert read(files) == [("year=1/p.csv:1", 1, "of 1"), ("year=2/p.csv:1", 2, "of 2")]


def test_lists_of_tokens_and_item_ids(read):
    assert read({"a.jsonl": '{"n": 1, "items": [5, 6]}'}, text_column="items", id_column="n") == [(1, ["5", "6"])]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": JSON_LINES, "b.jsonl": JSON_LINES + '{"text": "cut'}, r'b\.jsonl is broken: \{"text": "cut'),
        ({"a.jsonl": JSON_LINES.encode() + b'{"text": "\xff"}'}, r"a\.jsonl is not UTF-8"),
        ({"a.txt": b"fine\ncaf\xe9\n"}, r"a\.txt is not UTF-8"),
        ({"a.csv": as_csv() + "d,too,many,fields\r\n"}, r"a\.csv does not have the header's 3 fields: d,too"),
        ({"a.csv": as_csv() + 'd,x,"never closed\r\ne,y,z\r\n'}, r"a\.csv has a broken quote"),
        ({"a.csv": as_csv(), "b.csv": "id,texts\n1,x\n"}, r"b\.csv has no column 'text'\. Did you mean 'texts'"),
        ({"a.csv": "id,type,body\n1,text,x\n2,text,y\n"}, r"a\.csv has no column 'text'"),
        ({"a.csv": as_csv() + ",,,stray\r\n"}, "does not have the header's"),
        ({"a.jsonl": '{"body": "x"}'}, r"a\.jsonl has no column 'text'"),
        ({"a.parquet": as_parquet([{"body": "x"}])}, r"a\.parquet has no column 'text'"),
        ({"a.parquet": as_parquet(RECORDS)[:-9]}, r"Cannot read .*a\.parquet"),
        ({"a.jsonl": '{"text": null}\n' * 5}, "All 5 values"),
        ({"a.txt.gz": gzip.compress(bytes(range(97, 123)) * 999)[:-20]}, r"a\.txt\.gz"),
        ({"a.jsonl.xz": "x"}, "archive"),
        ({"a.jsonl": JSON_LINES, "notes.txt": "x"}, "mixes plain text"),
        ({"README.md": "x"}, "no input files"),
    ],
)
def test_what_cannot_be_read_names_its_file_and_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def test_invalid_utf8_in_parquet_names_its_file(job):
    pq.write_table(pa.table({"text": pa.array([b"fine", b"caf\xe9"]).view(pa.string())}), "bad.parquet")
    assert "bad.parquet is not UTF-8" in job("bow", "bad.parquet", "out", fails=True)
    assert not Path("out").exists()


def test_missing_texts_keep_their_rows_and_are_counted(job):
    Path("a.jsonl").write_text('{"text": "a"}\n{"text": null}\n{"text": ""}\n{"text": NaN}\n{"other": 1}\n')
    assert "5 documents, 4 empty" in job("bow", "a.jsonl", "out")
    assert cm.read("out").matrix.toarray().tolist() == [[1], [0], [0], [0], [0]]


def test_bad_records_can_be_set_aside_up_to_a_share(job):
    Path("a.jsonl").write_text(JSON_LINES + "broken\n")
    assert "1 of 4 records are bad" in job("bow", "a.jsonl", "out", "--on-bad-record", "skip", fails=True)
    job("bow", "a.jsonl", "out", "--on-bad-record", "skip", "--max-bad-share", 0.5)
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert [manifest[name] for name in ("documents_read", "documents_written", "bad_records")] == [4, 3, 1]
    assert pq.read_table("out/rejected").to_pylist() == [
        {"file": "a.jsonl", "problem": "is broken", "record": b"broken"}
    ]


def test_a_table_and_a_fitting_sample(job, spark):
    spark.range(400).selectExpr("id", "concat('w', id) as text").createOrReplaceTempView("documents")
    job("bow", "table:documents", "out", "--fit-fraction", 0.25)
    rows, columns = cm.read("out").matrix.shape
    assert rows == 400
    assert 70 < columns < 130
    assert "--overwrite" in job("bow", "table:documents", "out", "--fit-fraction", 0.25, fails=True)

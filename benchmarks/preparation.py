"""BPE, words, phrases and near-duplicates beside gigabpe, Hugging Face, gigatoken, gensim and datasketch."""

import hashlib
import json
import os
import random
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import Bench, texts
from benchmarks.counts import job
from benchmarks.harness import at_least, at_most, call, corpusmill, faster, show, timed

SIZE = 32_000


def _digest(value: Any) -> str:
    """Equal digests on two lines mean equal results."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]


def train_ours(corpus: str, split: str, export: str) -> dict[str, str]:
    import corpusmill as cm

    documents, method = pq.read_table(corpus, columns=["text"])["text"], cm.Bpe(vocab_size=SIZE, split=split)
    method.fit(documents[:2000])
    for _ in range(5):
        with timed():
            model = method.fit(documents)
    cm.export(model, export, "tokenizer-json")
    return {"merges": _digest(model.merges), "ids": _digest(model.encode(documents[:20_000]))}


def train_gigabpe(lines: str) -> None:
    import gigabpe

    for _ in range(5):
        with timed():
            gigabpe.train_bpe([lines], vocab_size=SIZE, pretokenizer="bytelevel")


def _hugging_face(batches: Any, split: str) -> Any:
    from tokenizers import Regex, Tokenizer, models, trainers
    from tokenizers import pre_tokenizers as pre

    from corpusmill.text.bpe_pieces import PATTERNS

    peer, byte_level = Tokenizer(models.BPE()), pre.ByteLevel(add_prefix_space=False, use_regex=split == "gpt2")
    peer.pre_tokenizer = (
        byte_level if split == "gpt2" else pre.Sequence([pre.Split(Regex(PATTERNS[split]), "isolated"), byte_level])
    )
    trainer = trainers.BpeTrainer(vocab_size=SIZE, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    peer.train_from_iterator(batches, trainer)
    return peer


def train_hugging_face(corpus: str, split: str) -> dict[str, str]:
    documents = texts(corpus)
    with timed():
        peer = _hugging_face(documents, split)
    ids = [each.ids for each in peer.encode_batch(documents[:20_000])]
    return {"merges": _digest(json.loads(peer.to_str())["model"]["merges"]), "ids": _digest(ids)}


def encode(corpus: str, path: str, contender: str) -> None:
    """From a list of strings to each library's own container, by a tokenizer that has met no text."""
    documents = texts(corpus)
    for _ in range(3):
        if contender == "tokenizers":
            import tokenizers

            run = tokenizers.Tokenizer.from_file(path).compile().encode_batch
        elif contender == "gigatoken":
            import gigatoken
            import tokenizers

            run = gigatoken.Tokenizer(tokenizers.Tokenizer.from_file(path)).encode_batch
        else:
            import corpusmill as cm

            run = cm.import_model(path, "tokenizer-json").transform
        run(["warm é"])
        with timed():
            encoded = run(documents)
        del encoded


def bpe(bench: Bench) -> None:
    (lines := bench.fresh()).write_text("\n".join(texts(bench.corpus)), encoding="utf-8")
    giga = show("gigabpe, training", call(train_gigabpe, lines))
    for split in ("marks", "gpt2"):
        peer = show(f"Hugging Face, training, {split}", call(train_hugging_face, bench.corpus, split))
        ours = show(f"ours, training, {split}", call(train_ours, bench.corpus, split, exported := bench.fresh()))
        print(f"  => merges and ids: {'equal' if ours.facts == peer.facts else 'DIFFERENT'}")
    faster("training", ours, giga, 2)
    ours = show("ours, encoding", call(encode, bench.corpus, exported, "ours"))
    show("gigatoken, encoding", call(encode, bench.corpus, exported, "gigatoken"))
    if python := os.environ.get("TOKENIZERS_1_PYTHON"):
        faster(
            "encoding",
            ours,
            show("tokenizers 1.0, encoding", call(encode, bench.corpus, exported, "tokenizers", python=python)),
            2,
        )
    else:
        print("  tokenizers 1.0 was not run: set TOKENIZERS_1_PYTHON to a Python that has it, pyarrow and psutil.")


def hugging_face_job(corpus: str, output: str) -> None:
    def batches() -> Any:
        for file in sorted(Path(corpus).iterdir()):
            yield from (
                batch["text"].to_pylist() for batch in pq.ParquetFile(file).iter_batches(10_000, columns=["text"])
            )

    peer = _hugging_face(batches(), "gpt2")
    with pq.ParquetWriter(output, schema := pa.schema([("ids", pa.list_(pa.int32()))])) as writer:
        for batch in batches():
            writer.write_table(pa.table([[each.ids for each in peer.encode_batch_fast(batch)]], schema=schema))


def bpe_job(bench: Bench) -> None:
    job(bench, "bpe", bench.five, runs=1)
    peer = show("Hugging Face, training and encoding, x8", call(hugging_face_job, bench.x8, bench.fresh()))
    ours = show("ours, whole command, x8", job(bench, "bpe", bench.x8, "--split", "gpt2", runs=1))
    faster("x8", ours, peer, 8)
    at_most("memory", ours.megabytes / 1000, 3, " GB")


def count_words(corpus: str, **options: Any) -> None:
    import corpusmill as cm

    documents, method = texts(corpus), cm.BagOfWords(tokenizer=cm.Words(**options))
    method.fit(documents[:2000]).transform(documents[:2000])
    for _ in range(3):
        with timed():
            method.fit(documents).transform(documents)


def phrases_ours(corpus: str) -> dict[str, Any]:
    import corpusmill as cm

    documents, method = texts(corpus), cm.Phrases(joiner=" ")
    method.fit(documents[:2000])
    for _ in range(3):
        with timed():
            model = method.fit(documents)
    return {"phrases": len(model.phrases), "digest": _digest(sorted(model.phrases))}


def phrases_gensim(tokens: str) -> dict[str, Any]:
    from gensim.models.phrases import Phrases

    documents = [line.split() for line in Path(tokens).read_text(encoding="utf-8").split("\n")]
    with timed():
        found = Phrases(documents, min_count=5, threshold=0.5, scoring="npmi", delimiter=" ").export_phrases()
    return {"phrases": len(found), "digest": _digest(sorted(found))}


def words(bench: Bench) -> None:
    plain = show("ours, bag of plain words", call(count_words, bench.corpus))
    stemmed = show(
        "ours, with stop words and stems", call(count_words, bench.corpus, stop_words="english", stem="english")
    )
    at_most("stop words and stems, time", stemmed.seconds / plain.seconds, 1.5)
    peer = show("gensim, phrases", call(phrases_gensim, bench.tokens))
    faster("phrases", show("ours, phrases", call(phrases_ours, bench.corpus)), peer, 10)


def _shingles(words: list[str]) -> set[str]:
    return {" ".join(words[at : at + 5]) for at in range(max(len(words) - 4, 1))}


def _plant(bench: Bench) -> tuple[Path, int, int]:
    """The corpus, then copies of up to 2,000 texts with words changed until their similarity falls to 0.9."""
    documents, copies, chance = texts(bench.corpus), [], random.Random(1)
    for text in documents:
        if len(copies) < 2000 and 100 <= len(words := re.findall(r"\w+", text.lower())) <= 1000 and text.isascii():
            original, copy = _shingles(words), words
            while True:
                (changed := list(copy))[chance.randrange(len(words))] = f"new{chance.random():.9f}".replace(".", "")
                if len(original & _shingles(changed)) < 0.9 * len(original | _shingles(changed)):
                    break
                copy = changed
            copies += [" ".join(copy)] * (copy != words)
    table = pa.table({"id": range(len(documents) + len(copies)), "text": documents + copies})
    pq.write_table(table, path := bench.scratch / "planted.parquet", row_group_size=30_000)
    return path, len(documents), len(copies)


def deduplicate_datasketch(corpus: str, output: str) -> None:
    from datasketch import MinHash, MinHashLSH

    table, index, kept = pq.read_table(corpus), MinHashLSH(threshold=0.8, num_perm=128), []
    shingled = ([s.encode() for s in _shingles(re.findall(r"\w+", text.lower()))] for text in table["text"].to_pylist())
    for row, signature in enumerate(MinHash.generator(shingled, num_perm=128)):
        if not index.query(signature):
            index.insert(row, signature, check_duplication=False)
            kept.append(row)
    pq.write_table(table.take(kept), output)


def near_duplicates(bench: Bench) -> None:
    corpus, originals, copies = _plant(bench)

    def found(output: Path) -> dict[str, float]:
        ids = pq.read_table(output, columns=["id"])["id"].to_numpy()
        return {
            "removed": originals + copies - len(ids),
            "found": round(1 - (ids >= originals).sum() / max(copies, 1), 4),
        }

    job(bench, "clean", bench.five, "--deduplicate", "near", runs=1)
    peer = show("datasketch", call(deduplicate_datasketch, corpus, output := bench.fresh()).having(**found(output)))
    ours = corpusmill("clean", corpus, output := bench.fresh(), "--deduplicate", "near", cwd=bench.scratch)
    faster("near-duplicates", ours := show("ours, whole command", ours.having(**found(output / "data"))), peer, 4)
    at_least(f"found of {copies} planted pairs", ours.facts["found"], 0.95, "")


SUITES = {"bpe": bpe, "bpe-job": bpe_job, "words": words, "near-duplicates": near_duplicates}

"""A co-occurrence matrix as the input of Stanford's `shuffle` and `glove`."""

from pathlib import Path

import numpy as np

from corpusmill.base.errors import ModelError
from corpusmill.counts.cooccurrence import CooccurrenceModel

_RECORD = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f8")])


def write_records(model: CooccurrenceModel, folder: Path, spaces: str | None) -> None:
    tokens = model.vocabulary.writable_tokens(spaces)
    if "<unk>" in tokens:
        raise ModelError("Stanford's programs refuse a vocabulary that holds <unk>. Drop it with stop_words.")
    folder.mkdir()
    with (folder / "vocab.txt").open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{token} {count}\n" for token, count in zip(tokens, model.vocabulary.counts, strict=True))
    with (folder / "cooccurrence.bin").open("wb") as file:
        for cells in model.batches():
            records = np.empty(len(cells), _RECORD)
            rows, columns, records["value"] = (column.to_numpy() for column in cells.columns)
            # Stanford's ids start at 1.
            records["row"], records["column"] = rows + 1, columns + 1
            file.write(records.data)

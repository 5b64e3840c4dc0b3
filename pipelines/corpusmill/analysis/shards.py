"""A BPE job's ids as flat files, for training language models."""

import json
from pathlib import Path

import numpy as np

from corpusmill.analysis.outputs import JobOutput
from corpusmill.base.ragged import Ragged


def write_shards(output: JobOutput, folder: Path) -> None:
    """A shard for each file of `data/`: its ids back to back, and int64 offsets of its documents, in their order."""
    kind, shards = np.dtype("<u2" if output.model.vocab_size <= 2**16 else "<u4"), []
    folder.mkdir()
    for number, file in enumerate(output.files):
        name, lengths = f"shard-{number:05d}", [np.zeros(1, np.int64)]
        with (folder / f"{name}.bin").open("wb") as shard:
            for table in output._replace(files=[file]).tables(16_384, ["ids"]):
                for ids in map(Ragged.from_arrow, table["ids"].chunks):
                    shard.write(ids.values.astype(kind).data)
                    lengths.append(ids.lengths)
        np.save(folder / f"{name}.offsets.npy", offsets := np.cumsum(np.concatenate(lengths)))
        shards.append({"name": name, "documents": len(offsets) - 1, "tokens": int(offsets[-1])})
    index = {"dtype": kind.name, "vocab_size": output.model.vocab_size, "special_ids": output.model.special_ids}
    (folder / "index.json").write_text(json.dumps(index | {"shards": shards}, indent=2))

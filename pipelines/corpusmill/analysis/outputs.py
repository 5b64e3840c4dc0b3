"""A job's `data/` as SciPy and NumPy matrices, with no JVM."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.folders import part_files
from corpusmill.base.matrices import cells_to_csr, to_csr, to_dense
from corpusmill.base.model_folders import load


class Data(NamedTuple):
    """Row i of `matrix` belongs to row i of `table`. Where there is no matrix, as for tokens, all is in `table`."""

    matrix: Any
    table: pa.Table


class JobOutput(NamedTuple):
    name: str
    manifest: dict[str, Any]
    model: Any
    files: Sequence[Callable[[], IO[bytes]]]

    @classmethod
    def at(cls, folder: str | os.PathLike[str]) -> "JobOutput":
        path = Path(folder)
        path = path.parent if path.name == "data" and (path.parent / "manifest.json").exists() else path
        if not (path / "manifest.json").exists():
            raise InputError(f"{folder} is not the output of a finished job: it has no manifest.json.")
        files = [partial(pa.OSFile, str(file)) for file in part_files(path / "data")]
        if not files:
            raise InputError(f"{path / 'data'} has lost its files. Run the job again.")
        return cls(str(folder), json.loads((path / "manifest.json").read_bytes()), load(path), files)

    def tables(self, rows: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Tables of up to `rows` rows. At least one comes."""
        for number, open_file in enumerate(self.files):
            try:
                with open_file() as raw:
                    file = pq.ParquetFile(raw, pre_buffer=False)
                    if not file.metadata.num_rows:
                        yield file.read(columns)
                    yield from (pa.Table.from_batches([batch]) for batch in file.iter_batches(rows, columns=columns))
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"File {number + 1} in {self.name}/data is damaged: {error}") from None

    def as_data(self, table: pa.Table) -> Data:
        names, model = table.column_names, self.model
        if names == ["row", "column", "value"]:
            return Data(cells_to_csr(table, len(model.vocabulary)), model.vocabulary.table())
        ours = model.columns.names
        if "indices" in ours:
            matrix = to_csr(table["indices"].chunks, table["values"].chunks, model.width)
            return Data(matrix, table.drop_columns(["indices", "values"]))
        if "vector" in ours or names == ["token", "vector"]:
            return Data(to_dense(table["vector"].chunks, model.dim), table.drop_columns("vector"))
        if hasattr(model, "length"):
            return Data(to_dense(table["ids"].chunks, model.length), table.drop_columns("ids"))
        return Data(None, table)


def read(output: str | os.PathLike[str]) -> Data:
    """All of a job's data: sparse rows as CSR, sequences and vectors as an array, and the ids and labels beside it."""
    job = JobOutput.at(output)
    return job.as_data(pa.concat_tables(job.tables(1 << 14)))


def read_batches(output: str | os.PathLike[str], rows: int = 1024) -> Iterator[Data]:
    """The same in batches of `rows` rows, of which only the last is shorter, in bounded memory."""
    if rows < 1:
        raise SettingsError(f"rows={rows} is not allowed: it should be 1 or more.")
    job, waiting = JobOutput.at(output), list[pa.Table]()
    for table in job.tables(max(rows, 1024)):
        ready = pa.concat_tables([*waiting, table])
        whole = len(ready) - len(ready) % rows
        yield from (job.as_data(ready.slice(start, rows)) for start in range(0, whole, rows))
        waiting = [ready.slice(whole)] if whole < len(ready) else []
    yield from map(job.as_data, waiting)

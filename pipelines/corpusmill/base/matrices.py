"""Between Arrow's list columns and SciPy's and NumPy's matrices."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusmill.base.threads import in_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SPARSE_COLUMNS = pa.schema([("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float32()))])
DENSE_COLUMNS = pa.schema([("vector", pa.list_(pa.float32()))])


def flat(chunks: list[pa.Array]) -> np.ndarray:
    """The items of all the lists, copied on threads. `chunks` is emptied as they go, so both never fill memory."""
    parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks]
    chunks.clear()
    if len(parts) == 1:
        return parts[0].copy()
    ends = np.cumsum([len(part) for part in parts])
    joined = np.empty(ends[-1], parts[0].dtype)

    def move(at: int) -> None:
        joined[ends[at] - len(parts[at]) : ends[at]], parts[at] = parts[at], None

    # The newest first, since the allocator gives memory back only from the end.
    in_threads(move, reversed(range(len(parts))))
    return joined


def to_csr(indices: list[pa.Array], values: list[pa.Array], width: int) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    ends = np.cumsum(np.concatenate([[0], *(np.diff(chunk.offsets) for chunk in indices)]))
    offsets = ends.astype(np.int32) if ends[-1] < 2**31 else ends
    return csr_matrix((flat(values), flat(indices), offsets), shape=(len(ends) - 1, width))


def to_dense(chunks: list[pa.Array], width: int) -> np.ndarray:
    return flat(chunks).reshape(-1, width)


def from_dense(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(matrix.ravel()))


def cells_to_csr(cells: pa.Table, size: int) -> "csr_matrix":
    """From the columns row, column and value."""
    from scipy.sparse import csr_matrix

    rows, columns, values = (column.to_numpy() for column in cells.columns)
    return csr_matrix((values, (rows, columns)), shape=(size, size))


def unit(rows: Any) -> Any:
    """Dense or CSR rows, scaled to length 1. A row of zeros stays so."""
    if isinstance(rows, np.ndarray):
        return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
    norms = np.sqrt(np.asarray(rows.power(2).sum(axis=1)).ravel())
    return type(rows)((rows.data / np.repeat(norms, np.diff(rows.indptr)), rows.indices, rows.indptr), rows.shape)

"""Between Arrow's list columns and SciPy's and NumPy's matrices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SPARSE_COLUMNS = pa.schema([("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float32()))])


def flat(chunks: Sequence[pa.Array]) -> np.ndarray:
    return np.concatenate([chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks])


def to_csr(indices: Sequence[pa.Array], values: Sequence[pa.Array], width: int) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    ends = np.cumsum(np.concatenate([[0], *(np.diff(chunk.offsets) for chunk in indices)]))
    offsets = ends.astype(np.int32) if ends[-1] < 2**31 else ends
    return csr_matrix((flat(values), flat(indices), offsets), shape=(len(ends) - 1, width))


def to_dense(chunks: Sequence[pa.Array], width: int) -> np.ndarray:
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

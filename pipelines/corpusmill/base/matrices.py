"""Between Arrow's list columns and SciPy's and NumPy's matrices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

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

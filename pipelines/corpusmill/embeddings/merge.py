"""Merging replicas as if their workers had taken their steps one after another.

Along a direction of curvature c, a row that takes steps of total size s covers 1 - exp(-x) of the way to its
optimum, with x = s c. Each of k workers covers 1 - exp(-x / k). So their sum is scaled by

    (1 - exp(-x)) / (k (1 - exp(-x / k)))

which gives the sum where a row is far from converged and the mean where it has converged.
"""

import numpy as np

from corpusmill.base.jit import inline, kernel
from corpusmill.base.simd import LANES, clamp, load, splat, store
from corpusmill.embeddings.replicas import Change

_SAMPLE_ROWS = 4096
_CHUNK_ROWS = 8192


def representative_rows(usage: np.ndarray) -> np.ndarray:
    """Rows spread evenly over the cumulative usage, so that their plain mean is a usage-weighted one."""
    cumulative = np.cumsum(usage)
    return np.searchsorted(cumulative, (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS * cumulative[-1])


def mean_rows(matrix: np.ndarray, change: Change, rows: np.ndarray) -> np.ndarray:
    """These rows as the plain mean of the replicas would leave them."""
    return matrix[rows] + change.total[rows] / np.maximum(change.workers[rows], 1).astype(np.float32)[:, None]


def second_moment(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / len(rows)


def merge_mean(matrix: np.ndarray, change: Change) -> None:
    matrix += np.divide(change.total, np.maximum(change.workers, 1)[:, None], out=change.total, dtype=np.float32)


def merge_by_curvature(matrix: np.ndarray, change: Change, steps: np.ndarray, moment: np.ndarray) -> None:
    """Add the scaled change. `steps` is each row's s; `moment` is the second moment of the vectors that rows meet."""
    if not np.isfinite(moment).all():
        # The replicas diverged, which the round's loss will show.
        return
    curvatures, directions = np.linalg.eigh(moment)
    curvatures, steps = np.maximum(curvatures, 0), steps.astype(np.float32)
    for start in range(0, len(matrix), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        rotated = change.total[rows] @ directions
        _scale(rotated, steps[rows], change.workers[rows], curvatures)
        matrix[rows] += rotated @ directions.T


def shrinkage(x: np.ndarray, workers: np.ndarray) -> np.ndarray:
    """The factor for single numbers, such as biases."""
    x = np.maximum(x, 1e-9)
    return np.expm1(-x) / (workers * np.expm1(-x / workers))


@inline
def _covered(x: np.ndarray) -> np.ndarray:
    """(1 - exp(-x)) / x within 2%, with exp(x) as its cubic."""
    rest = splat(1) + x * (splat(1 / 2) + x * splat(1 / 6))
    return rest / (splat(1) + x * rest)


@kernel
def _scale(rotated: np.ndarray, steps: np.ndarray, workers: np.ndarray, curvatures: np.ndarray) -> None:
    width = rotated.shape[1]
    for row in range(len(rotated)):
        if workers[row] > 1:
            for d in range(0, width, LANES):
                x = clamp(splat(steps[row]) * load(curvatures, d), 1e9)
                factor = _covered(x) / _covered(x * splat(1 / workers[row]))
                store(rotated, row * width + d, load(rotated, row * width + d) * factor)

"""What tasks do with their share of the data: gather it up to a budget, and part it by key."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def gathered(items: Iterable[T], size: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Runs of consecutive items. Each but the last just reaches the budget."""
    waiting, total = [], 0
    for item in items:
        waiting.append(item)
        if (total := total + size(item)) >= budget:
            yield waiting
            waiting, total = [], 0
    if waiting:
        yield waiting


def rows_by_key(owners: np.ndarray, keys: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each key in `range(keys)`, with the positions in `owners` that hold it."""
    # NumPy sorts small integers by radix.
    small = owners.astype(np.min_scalar_type(keys))
    return enumerate(np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(small, minlength=keys))[:-1]))

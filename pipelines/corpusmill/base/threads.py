"""Running kernels, which release the GIL, side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> list[R]:
    """`function` of each item, in order."""
    items = list(items)
    threads = min(threads or cores(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def ahead_in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The same, but only a few results ahead of their reader, so that they are never all in memory."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(cores()) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > cores():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

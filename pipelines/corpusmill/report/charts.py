"""The geometry of the report's charts. The template draws them as SVG, and escapes every label."""

from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 360, 220
LEFT, RIGHT, TOP, BOTTOM = 46, WIDTH - 14, 8, HEIGHT - 36
MAP_WIDTH, MAP_HEIGHT = 1120, 480

Ticks = list[tuple[float, str]]


class Chart(NamedTuple):
    title: str
    x_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    points: list[tuple[float, float]]
    is_filled: bool


def _short(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{letter}"
    return f"{number:.4g}"


def _axis(values: np.ndarray, is_log: bool, start: float, end: float) -> tuple[np.ndarray, Ticks]:
    scaled = np.log10(values) if is_log else values.astype(float)
    low, high = scaled.min(), max(scaled.max(), scaled.min() + 1e-3)
    power = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= (high - low) / 5)
    step = np.ceil(step) if is_log or values.dtype.kind == "i" else step
    marks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step

    def placed(numbers: np.ndarray) -> np.ndarray:
        return np.round(start + (numbers - low) / (high - low) * (end - start), 1)

    return placed(scaled), list(zip(placed(marks), map(_short, 10**marks if is_log else marks), strict=True))


def line(title: str, x_label: str, x: np.ndarray, y: np.ndarray, logs: str = "", is_filled: bool = False) -> Chart:
    """`logs` names the axes that are logarithmic."""
    (xs, x_ticks), (ys, y_ticks) = _axis(x, "x" in logs, LEFT, RIGHT), _axis(y, "y" in logs, BOTTOM, TOP)
    return Chart(title, x_label, x_ticks, y_ticks, list(zip(xs.tolist(), ys.tolist(), strict=True)), is_filled)


def zipf(title: str, counts: np.ndarray) -> Chart:
    ordered = np.sort(counts[counts > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(ordered), 200).round().astype(np.int64))
    return line(title, "rank of the token", ranks, ordered[ranks - 1], "xy")


def coverage(title: str, counts: np.ndarray, total: int) -> Chart:
    covered = np.cumsum(np.sort(counts)[::-1]) * (100 / max(total, counts.sum()))
    ranks = np.unique(np.geomspace(1, len(covered), 200).round().astype(np.int64))
    return line(title, "size of the vocabulary", ranks, covered[ranks - 1], "x")


def histogram(title: str, unit: str, lengths: np.ndarray) -> Chart:
    lengths = np.maximum(lengths, 1)
    counts, edges = np.histogram(lengths, np.unique(np.geomspace(lengths.min(), lengths.max() + 1, 30).round()))
    return line(title, unit, edges.repeat(2), np.concatenate([[0], counts.repeat(2), [0]]), "x", is_filled=True)


def labels(words: list[str], places: np.ndarray) -> list[tuple[str, float, float]]:
    """Each word with its place on the map, leaving out those that would lie on an earlier one."""
    if not words:
        return []
    shares = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    shown: list[tuple[str, float, float]] = []
    for word, (x, y) in zip(words, (shares * (MAP_WIDTH - 120, MAP_HEIGHT - 30) + (60, 20)).round(1), strict=True):
        if all(abs(y - b) > 12 or abs(x - a) > 3.6 * (len(word[:24]) + len(other)) + 4 for other, a, b in shown):
            shown.append((word[:24], x, y))
    return shown

"""The three scores of word vectors, computed the same way for ours and for each peer's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

SETS = ("wordsim353", "simlex999", "analogies")
_ANALOGY_WORDS = 30_000


def scores(words: Sequence[str], vectors: np.ndarray, judgements: Path) -> dict[str, float]:
    """`words` run from the commonest. Pairs and questions with an unknown word are left out."""
    # Late, since contenders' processes import this module.
    from scipy.stats import spearmanr

    ids = {word: index for index, word in enumerate(words)}
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    found = {}
    for name in SETS[:2]:
        pairs = [row for row in _rows(judgements / f"{name}.tsv", 3) if row[0] in ids and row[1] in ids]
        cosines = [vectors[ids[a]] @ vectors[ids[b]] for a, b, _ in pairs]
        found[name] = spearmanr(cosines, [float(row[2]) for row in pairs]).statistic
    asked = np.array(
        [[ids.get(word, len(ids)) for word in row] for row in _rows(judgements / "questions-words.txt", 4)]
    )
    common = vectors[:_ANALOGY_WORDS]
    asked, right = asked[asked.max(axis=1) < len(common)], 0
    for batch in np.array_split(asked, 32):
        cosines = (common[batch[:, 1]] - common[batch[:, 0]] + common[batch[:, 2]]) @ common.T
        np.put_along_axis(cosines, batch[:, :3], -np.inf, axis=1)
        right += np.count_nonzero(cosines.argmax(axis=1) == batch[:, 3])
    found["analogies"] = right / max(len(asked), 1)
    return {name: round(float(score), 3) for name, score in found.items()}


def _rows(path: Path, columns: int) -> list[list[str]]:
    rows = (line.lower().split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return [row for row in rows if len(row) == columns]

"""What training draws from: random bits, the odds of keeping a word, noise words and the Huffman tree."""

import numpy as np
from numba import int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import fold
from corpusmill.base.ragged import Ragged


@inline
def next_random(state: int) -> tuple[int, int]:
    """The next state and 64 random bits, by wyrand."""
    state = uint64(state) + uint64(0xA0761D6478BD642F)
    return state, fold(state, state ^ uint64(0xE7037ED1A0B428DB))


def seed_for(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0] >> 1)


def keep_odds(counts: np.ndarray, sample: float) -> np.ndarray:
    """min(1, sqrt(t / f) + t / f) for a word with share f, as in word2vec."""
    if not sample:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(ratio) + ratio, 1)


def alias_table(shares: np.ndarray) -> np.ndarray:
    """Walker's table: a (threshold, alias) pair a word, so that a draw touches one cache line."""
    table = np.empty((len(shares), 2), np.uint32)
    table[:, 0], table[:, 1] = 2**32 - 1, np.arange(len(shares))
    scaled = shares * len(shares)
    _pair_aliases(scaled, np.flatnonzero(scaled < 1), np.flatnonzero(scaled >= 1), table)
    return table


@kernel
def _pair_aliases(scaled: np.ndarray, small: np.ndarray, large: np.ndarray, table: np.ndarray) -> None:
    donor = 0
    for low in small:
        # A donor that has given too much is itself short, and is filled at once.
        while donor < len(large) and scaled[low] < 1:
            high = large[donor]
            table[low, 0], table[low, 1] = np.uint32(max(scaled[low], 0.0) * 4294967295.0), high
            scaled[high] -= 1 - scaled[low]
            if scaled[high] >= 1:
                break
            low, donor = high, donor + 1


@inline
def draw(table: np.ndarray, bits: int) -> int:
    word = ((bits >> uint64(32)) * uint64(len(table))) >> uint64(32)
    alias = uint64(table[word, 1])
    return int64(word if np.uint32(bits) < table[word, 0] else alias)


def huffman_paths(counts: np.ndarray) -> Ragged:
    """Each word's inner nodes from the root down, as 2 * node + bit. The tree is fastText's, so its outputs fit."""
    order = np.argsort(-counts, kind="stable")
    size = len(counts)
    weights, parents = np.full(2 * size - 1, 2**62), np.zeros(2 * size - 1, np.int64)
    weights[:size] = np.maximum(counts[order], 1)
    depths = np.zeros(2 * size - 1, np.int64)
    _build_tree(weights, parents, depths)
    paths = Ragged.from_lengths(np.empty(depths[:size].sum(), np.int32), depths[:size])
    _walk_up(parents, *paths)
    return paths.take(np.argsort(order))


@kernel
def _build_tree(weights: np.ndarray, parents: np.ndarray, depths: np.ndarray) -> None:
    """Join the two lightest of two sorted queues, the leaves and the inner nodes. parents[n] is 2 * node + bit."""
    size = (len(weights) + 1) // 2
    leaf, inner = size - 1, size
    for node in range(size, len(weights)):
        weight = 0
        for bit in range(2):
            if leaf >= 0 and weights[leaf] < weights[inner]:
                child, leaf = leaf, leaf - 1
            else:
                child, inner = inner, inner + 1
            weight += weights[child]
            parents[child] = 2 * (node - size) + bit
        weights[node] = weight
    for node in range(len(weights) - 2, -1, -1):
        depths[node] = depths[size + (parents[node] >> 1)] + 1


@kernel
def _walk_up(parents: np.ndarray, steps: np.ndarray, offsets: np.ndarray) -> None:
    size = len(offsets) - 1
    for word in range(size):
        node = word
        for at in range(offsets[word + 1] - 1, offsets[word] - 1, -1):
            steps[at] = parents[node]
            node = size + (parents[node] >> 1)

"""The walk over a block of documents that feeds windows to the training step."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import prefetch
from corpusmill.base.ragged import Ragged, frozen
from corpusmill.base.simd import LANES, aligned_matrix, load, splat, store
from corpusmill.embeddings.sampling import draw, next_random
from corpusmill.embeddings.step import BATCH, GROUP, logistic_gradients, logistic_loss, score, softmax_gradients, update

LOSSES = ("negative", "hierarchical", "softmax")
NEGATIVE, HIERARCHICAL, SOFTMAX = range(len(LOSSES))
# Logarithms would double the cost of a step, so the loss is measured on one window in this many.
_MEASURE_EVERY = 64


class Objective(NamedTuple):
    """What to predict from what. Tables that the loss or the model does not use are empty."""

    is_cbow: bool
    loss: int
    negatives: int
    backward: int
    forward: int
    most_targets: int
    # uint32 [words]: a word is kept if 32 random bits do not exceed this.
    keep: np.ndarray
    alias: np.ndarray
    # Each word's nodes from the root down, as 2 * row + bit. The first GROUP are rows of `top`, not of the outputs.
    paths: Ragged
    top: np.ndarray
    # Each word's input rows. Without any, a word's id is its row.
    parts: Ragged


class _Scratch(NamedTuple):
    # Two sets of targets: the next window's are drawn early, so that their rows are on the way from memory.
    targets: np.ndarray
    signs: np.ndarray
    work: np.ndarray
    contexts: np.ndarray
    # Row 0 is CBOW's mean as it trains, and row 1 as it was made. `first` names row 0.
    mean: np.ndarray
    first: np.ndarray
    # The composed vectors of the words in the window, and each as it was when it entered.
    ring: np.ndarray
    entered: np.ndarray
    # This block's own copy of the top of the Huffman tree, which threads would otherwise fight over in every window.
    top: np.ndarray


def train_block(
    inputs: np.ndarray,
    outputs: np.ndarray,
    objective: Objective,
    block: Ragged,
    rates: tuple[float, float],
    seed: int,
    threads: int = 1,
) -> np.ndarray:
    """One pass over documents of word ids, the rate falling linearly. Returns the measured [loss, predictions]."""
    words, offsets = np.empty(len(block.values) + 1, np.int32), np.zeros_like(block.offsets)
    _subsample(frozen(block.values), frozen(block.offsets), objective.keep, seed, words, offsets)
    groups, width = -(-objective.most_targets // GROUP), inputs.shape[1]
    reach = objective.backward + objective.forward
    slots = 1 << reach.bit_length() if objective.parts.rows else 1
    scratch = _Scratch(
        np.minimum(np.arange(groups * GROUP), len(outputs) - 1).reshape(1, groups, GROUP).repeat(2, axis=0),
        np.zeros((2, groups, LANES), np.float32),
        aligned_matrix(groups * BATCH, LANES).reshape(groups, BATCH, LANES),
        np.zeros(reach, np.int64),
        aligned_matrix(2, width),
        np.zeros(1, np.int64),
        aligned_matrix(slots, width),
        aligned_matrix(slots, width),
        aligned_matrix(len(objective.top), width),
    )
    scratch.top[:] = before = outputs[objective.top]
    measured = _walk(inputs, outputs, objective, words[: offsets[-1]], offsets, *rates, seed + 1, scratch)
    # These rows settle within a block, so the threads' changes are averaged.
    outputs[objective.top] += (scratch.top - before) / np.float32(threads)
    return np.array(measured)


@kernel
def _subsample(
    ids: np.ndarray, documents: np.ndarray, keep: np.ndarray, seed: int, words: np.ndarray, offsets: np.ndarray
) -> None:
    state, kept = uint64(seed), 0
    for document in range(len(documents) - 1):
        for word in ids[documents[document] : documents[document + 1]]:
            state, bits = next_random(state)
            words[uint64(kept)] = word
            kept += np.uint32(bits) <= keep[np.uint32(word)]
        offsets[document + 1] = kept


@inline
def _prefetch_row(matrix: np.ndarray, row: int) -> None:
    for d in range(0, matrix.shape[1], LANES):
        prefetch(matrix, row * matrix.shape[1] + d)


@inline
def _choose_targets(
    objective: Objective, word: int, state: int, outputs: np.ndarray, targets: np.ndarray, signs: np.ndarray
) -> tuple[int, int]:
    """Fill in the output rows that `word` is scored against. Returns the random state and the number of groups."""
    if objective.loss == SOFTMAX:
        return state, len(targets)
    first = objective.paths.offsets[word] if objective.loss == HIERARCHICAL else 0
    count = objective.paths.offsets[word + 1] - first if objective.loss == HIERARCHICAL else objective.negatives + 1
    groups = (count + GROUP - 1) // GROUP
    for group in range(groups):
        for lane in range(GROUP):
            t = group * GROUP + lane
            if t >= count:
                row, sign = targets[group, 0], 0
            elif objective.loss == HIERARCHICAL:
                step = objective.paths.values[first + t]
                row, sign = int64(step >> 1), 2 * (step & 1) - 1
            elif t == 0:
                row, sign = int64(word), 1
            else:
                state, bits = next_random(state)
                row = draw(objective.alias, bits)
                sign = 0 if row == word else -1
            targets[group, lane], signs[group, lane] = row, sign
            if group or objective.loss == NEGATIVE:
                _prefetch_row(outputs, row)
    return state, groups


@inline
def _average(matrix: np.ndarray, rows: np.ndarray, means: np.ndarray, at: int, copies: np.ndarray, copy: int) -> None:
    """means[at] = copies[copy] = the mean of matrix[rows]."""
    width, share = matrix.shape[1], splat(1 / len(rows))
    for d in range(0, width, LANES):
        summed = splat(0)
        for row in rows:
            summed += load(matrix, int64(row) * width + d)
        store(means, at * width + d, summed * share)
        store(copies, copy * width + d, summed * share)


@inline
def _spread(matrix: np.ndarray, rows: np.ndarray, means: np.ndarray, at: int, copies: np.ndarray, copy: int) -> None:
    """Add what a mean has learned since `_average` to each of its rows, undivided, as word2vec and fastText do."""
    width = matrix.shape[1]
    for d in range(0, width, LANES):
        change = load(means, at * width + d) - load(copies, copy * width + d)
        for row in rows:
            place = int64(row) * width + d
            store(matrix, place, load(matrix, place) + change)


@inline
def _slide(inputs: np.ndarray, objective: Objective, words: np.ndarray, at: int, scratch: _Scratch) -> None:
    """Move the window to `at`. A word's n-grams are read once as it enters and written once as it leaves."""
    leaving, entering, last = at - objective.backward - 1, at + objective.forward, len(scratch.ring) - 1
    rows, starts = objective.parts
    if leaving >= 0:
        word, slot = words[leaving], leaving & last
        _spread(inputs, rows[starts[word] : starts[word + 1]], scratch.ring, slot, scratch.entered, slot)
    if entering + 1 < len(words):
        word = words[entering + 1]
        for row in rows[starts[word] : starts[word + 1]]:
            _prefetch_row(inputs, int64(row))
    if entering < len(words):
        word, slot = words[entering], entering & last
        _average(inputs, rows[starts[word] : starts[word + 1]], scratch.ring, slot, scratch.entered, slot)


@kernel
def _walk(
    inputs: np.ndarray,
    outputs: np.ndarray,
    objective: Objective,
    words: np.ndarray,
    offsets: np.ndarray,
    first_rate: float,
    last_rate: float,
    seed: int,
    scratch: _Scratch,
) -> tuple[float, float]:
    """Predict each word from its context: each context word in turn, or for CBOW their mean."""
    if len(words) == 0:
        return 0.0, 0.0
    is_composed, work = len(objective.parts.values) > 0, scratch.work
    source = scratch.ring if is_composed else inputs
    first_outputs = scratch.top if objective.loss == HIERARCHICAL else outputs
    state, next_groups = _choose_targets(
        objective, words[0], uint64(seed), outputs, scratch.targets[0], scratch.signs[0]
    )
    loss, predictions, windows, document = 0.0, 0.0, 0, 0
    for at in range(-objective.forward, len(words) + objective.backward + 1):
        if is_composed:
            _slide(inputs, objective, words, at, scratch)
        elif at + objective.forward + 1 < len(words):
            _prefetch_row(inputs, int64(words[at + objective.forward + 1]))
        if at < 0 or at >= len(words):
            continue
        now, groups = at & 1, next_groups
        following = words[min(at + 1, len(words) - 1)]
        state, next_groups = _choose_targets(
            objective, following, state, outputs, scratch.targets[1 - now], scratch.signs[1 - now]
        )
        while offsets[document + 1] <= at:
            document += 1
        state, bits = next_random(state)
        share, count = int64(bits >> uint64(32)), 0
        start = max(offsets[document], at - min(objective.backward, 1 + (share * objective.backward >> 32)))
        stop = min(offsets[document + 1], at + 1 + min(objective.forward, 1 + (share * objective.forward >> 32)))
        for other in range(start, stop):
            if other != at:
                scratch.contexts[count] = other & (len(scratch.ring) - 1) if is_composed else words[other]
                count += 1
        if count == 0:
            continue
        matrix, rows = source, scratch.contexts[:count]
        if objective.is_cbow:
            _average(source, rows, scratch.mean, 0, scratch.mean, 1)
            matrix, rows = scratch.mean, scratch.first
        rate = np.float32(first_rate + (last_rate - first_rate) * at / len(words))
        is_measured, windows = windows % _MEASURE_EVERY == 0, windows + 1
        for begin in range(0, len(rows), BATCH):
            batch, size, batch_loss = rows[begin:], min(BATCH, len(rows) - begin), 0.0
            for group in range(groups):
                score(
                    matrix, batch, size, outputs if group else first_outputs, scratch.targets[now, group], work[group]
                )
                if objective.loss != SOFTMAX:
                    if is_measured:
                        batch_loss += logistic_loss(scratch.signs[now, group], size, work[group])
                    logistic_gradients(scratch.signs[now, group], size, rate, work[group])
            if objective.loss == SOFTMAX:
                batch_loss = softmax_gradients(len(outputs), words[at], size, rate, work)
            for group in range(groups):
                update(
                    matrix, batch, size, outputs if group else first_outputs, scratch.targets[now, group], work[group]
                )
            if is_measured:
                loss, predictions = loss + batch_loss, predictions + size
        if objective.is_cbow:
            _spread(source, scratch.contexts[:count], scratch.mean, 0, scratch.mean, 1)
    return loss, predictions

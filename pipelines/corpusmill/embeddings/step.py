"""The one training step: a few input rows against a few output rows, as two small matrix products in registers.

Targets come in groups of GROUP. `targets[g]` holds a group's output rows and `signs[g]` a vector whose lane t is
+1 for a target to predict, -1 for one to reject and 0 for padding. `work[g, c]` is a vector of context c's scores
against group g, and then of its gradients.
"""

import numpy as np

from corpusmill.base.jit import inline
from corpusmill.base.simd import LANES, clamp, load, splat, store, totals

GROUP = 6
# The most contexts in one step. All their updates to a target are added at once, so more would overshoot.
BATCH = 10
_SCORE_LIMIT = 16


@inline
def score(
    inputs: np.ndarray, contexts: np.ndarray, count: int, outputs: np.ndarray, targets: np.ndarray, work: np.ndarray
) -> None:
    """work[c, t] = inputs[contexts[c]] . outputs[targets[t]], for c < count and one group."""
    width = inputs.shape[1]
    t0, t1, t2 = targets[0] * width, targets[1] * width, targets[2] * width
    t3, t4, t5 = targets[3] * width, targets[4] * width, targets[5] * width
    for c in range(count):
        row = contexts[c] * width
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
        for d in range(0, width, LANES):
            x = load(inputs, row + d)
            s0, s1 = s0 + x * load(outputs, t0 + d), s1 + x * load(outputs, t1 + d)
            s2, s3 = s2 + x * load(outputs, t2 + d), s3 + x * load(outputs, t3 + d)
            s4, s5 = s4 + x * load(outputs, t4 + d), s5 + x * load(outputs, t5 + d)
        store(work, c * LANES, totals((s0, s1, s2, s3, s4, s5)))


@inline
def logistic_gradients(signs: np.ndarray, count: int, rate: float, work: np.ndarray) -> None:
    """Turn scores s into rate * sign * sigmoid(-sign * s), with exp(x) as the 16th power of a cubic in x / 16."""
    sign, one = load(signs, 0), splat(1)
    for c in range(count):
        y = clamp(load(work, c * LANES) * sign, _SCORE_LIMIT) * splat(1 / 16)
        power = one + y * (one + y * (splat(1 / 2) + y * splat(1 / 6)))
        for _ in range(4):
            power *= power
        store(work, c * LANES, splat(rate) * sign / (one + power))


@inline
def logistic_loss(signs: np.ndarray, count: int, work: np.ndarray) -> float:
    """The sum of -ln sigmoid(sign * s) over one group's scores."""
    loss = 0.0
    for c in range(count):
        for t in range(GROUP):
            if signs[t]:
                margin = np.float64(signs[t] * work[c, t])
                loss += np.log1p(np.exp(-abs(margin))) + 0.5 * (abs(margin) - margin)
    return loss


@inline
def softmax_gradients(size: int, word: int, count: int, rate: float, work: np.ndarray) -> float:
    """Turn scores against all `size` words into rate * (is the word - softmax). Returns the summed loss."""
    loss = 0.0
    for c in range(count):
        highest, mass = work[0, c, 0], 0.0
        for t in range(size):
            highest = max(highest, work[t // GROUP, c, t % GROUP])
        loss -= work[word // GROUP, c, word % GROUP] - highest
        for t in range(size):
            weight = work[t // GROUP, c, t % GROUP] = np.exp(work[t // GROUP, c, t % GROUP] - highest)
            mass += weight
        loss += np.log(mass)
        for t in range(-(-size // GROUP) * GROUP):
            work[t // GROUP, c, t % GROUP] = rate * ((t == word) - work[t // GROUP, c, t % GROUP] / mass) * (t < size)
    return loss


@inline
def update(
    inputs: np.ndarray, contexts: np.ndarray, count: int, outputs: np.ndarray, targets: np.ndarray, work: np.ndarray
) -> None:
    """With G = work[:count], add G @ outputs[targets] to inputs[contexts] and G.T @ inputs[contexts] to the outputs."""
    width = inputs.shape[1]
    t0, t1, t2 = targets[0] * width, targets[1] * width, targets[2] * width
    t3, t4, t5 = targets[3] * width, targets[4] * width, targets[5] * width
    for d in range(0, width, LANES):
        o0, o1, o2 = load(outputs, t0 + d), load(outputs, t1 + d), load(outputs, t2 + d)
        o3, o4, o5 = load(outputs, t3 + d), load(outputs, t4 + d), load(outputs, t5 + d)
        d0 = d1 = d2 = d3 = d4 = d5 = splat(0)
        for c in range(np.uint64(count)):
            g0, g1, g2 = splat(work[c, 0]), splat(work[c, 1]), splat(work[c, 2])
            g3, g4, g5 = splat(work[c, 3]), splat(work[c, 4]), splat(work[c, 5])
            place = contexts[c] * width + d
            x = load(inputs, place)
            d0, d1, d2, d3, d4, d5 = d0 + g0 * x, d1 + g1 * x, d2 + g2 * x, d3 + g3 * x, d4 + g4 * x, d5 + g5 * x
            store(inputs, place, x + g0 * o0 + g1 * o1 + g2 * o2 + g3 * o3 + g4 * o4 + g5 * o5)
        # Loaded again, since two targets may be one row.
        store(outputs, t0 + d, load(outputs, t0 + d) + d0)
        store(outputs, t1 + d, load(outputs, t1 + d) + d1)
        store(outputs, t2 + d, load(outputs, t2 + d) + d2)
        store(outputs, t3 + d, load(outputs, t3 + d) + d3)
        store(outputs, t4 + d, load(outputs, t4 + d) + d4)
        store(outputs, t5 + d, load(outputs, t5 + d) + d5)


@inline
def pull(vector: np.ndarray, outputs: np.ndarray, targets: np.ndarray, work: np.ndarray) -> None:
    """The half of `update` that changes one input, for when the outputs are fixed."""
    width = outputs.shape[1]
    for d in range(0, width, LANES):
        moved = load(vector, d)
        for t in range(GROUP):
            moved += splat(work[0, t]) * load(outputs, targets[t] * width + d)
        store(vector, d, moved)

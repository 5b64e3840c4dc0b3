"""The loop that every trainer runs in: rounds, loss per epoch, checkpoints and the guard against divergence."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from corpusmill.base.corpus import Corpus
from corpusmill.base.errors import DivergenceError
from corpusmill.base.monitor import Checkpoint, Monitor
from corpusmill.base.threads import cores, in_threads
from corpusmill.embeddings.settings import Trained
from corpusmill.text.lexicon import Lexicon

# Quality is measured up to this many workers, and with no fewer tokens for each.
_MOST_AUTO_WORKERS = 64
_TOKENS_FOR_A_WORKER = 300_000
# Healthy vectors have numbers of about 1.
_LARGEST_NUMBER = 1e4


class Schedule(NamedTuple):
    epochs: int
    rounds_per_epoch: int
    workers: int

    @property
    def rounds(self) -> int:
        return self.epochs * self.rounds_per_epoch

    def slices(self, index: int) -> range:
        first = index % self.rounds_per_epoch * self.workers
        return range(first, first + self.workers)


def choose_threads(settings: Trained, available: int | None = None) -> int:
    return settings.threads if settings.threads != "auto" else available or cores()


def randomize(matrix: np.ndarray, bound: float, seed: int) -> None:
    """Fill with numbers uniform in plus or minus `bound`, the same on any number of threads."""

    def fill(start: int) -> None:
        rows = matrix[start : start + 4096]
        uniform = np.random.default_rng([seed, start]).random(rows.shape, np.float32)
        np.multiply(uniform - np.float32(0.5), np.float32(2 * bound), out=rows)

    in_threads(fill, range(0, len(matrix), 4096))


class Run:
    """One training run, which goes on from the monitor's checkpoint if that is of the same settings and counts."""

    def __init__(self, settings: Trained, vocabulary: Lexicon, corpus: Corpus, monitor: Monitor) -> None:
        self._settings, self._monitor, self._tokens = settings, monitor, int(vocabulary.counts.sum())
        described = json.dumps([settings.describe(result_only=True), vocabulary.corpus], sort_keys=True).encode()
        self._key = hashlib.sha256(described + vocabulary.counts.tobytes()).hexdigest()
        checkpoint = monitor.load_checkpoint()
        self._resumed: Checkpoint | None = checkpoint if checkpoint and checkpoint[0]["key"] == self._key else None
        if self._resumed:
            self.workers = int(self._resumed[0]["workers"])
        elif settings.workers != "auto":
            self.workers = settings.workers
        elif corpus.is_one_machine:
            self.workers = 1
        else:
            self.workers = max(1, min(corpus.slots, _MOST_AUTO_WORKERS, self._tokens // _TOKENS_FOR_A_WORKER))

    def slices(self, schedule: Schedule, index: int) -> tuple[range, range]:
        """A round's slices: those that one replica trains on alone, and those that get a replica each."""
        keys, warm = schedule.slices(index), self.warm_slices(schedule, index)
        return keys[:warm], keys[warm:]

    def warm_slices(self, schedule: Schedule, index: int) -> int:
        """How many of this round's slices one replica trains on alone, before the others join.

        Replicas that start from noise would each settle on their own axes, and cancel when summed.
        """
        an_epoch = schedule.rounds_per_epoch * schedule.workers
        warm = min(-(-self._settings.warm_tokens * an_epoch // self._tokens), -(-an_epoch * schedule.epochs // 5))
        return int(np.clip(warm - index * schedule.workers, 0, schedule.workers))

    def train(
        self,
        schedule: Schedule,
        matrices: Sequence[np.ndarray],
        run_round: Callable[[int], np.ndarray],
        learning_rate: float,
        hopeless_loss: float,
        other_state: Sequence[np.ndarray] = (),
    ) -> list[float]:
        """Call `run_round`, which changes `matrices` and returns [loss, predictions]. Returns each epoch's loss."""
        saved_arrays = {f"matrix{index}": matrix for index, matrix in enumerate([*matrices, *other_state])}
        first, sums = 0, np.zeros((schedule.epochs, 2))
        if self._resumed:
            state, arrays = self._resumed
            first, sums = state["rounds_done"], np.array(state["loss_sums"])
            for name, matrix in saved_arrays.items():
                matrix[:] = arrays[name]
            self._resumed = None
            self._monitor.metric("resumed_at_round", first)
        started = saved = time.monotonic()
        for index in range(first, schedule.rounds):
            epoch, done = index // schedule.rounds_per_epoch, index + 1
            self._monitor.progress(f"Training, epoch {epoch + 1} of {schedule.epochs}", index, schedule.rounds)
            loss, predictions = measured = run_round(index)
            is_due = done < schedule.rounds and time.monotonic() - saved >= self._settings.checkpoint_seconds
            # A few predictions can be bad by chance.
            is_sound = np.isfinite(loss) and loss <= hopeless_loss * (predictions + 10)
            if not is_sound or ((is_due or done == schedule.rounds) and not all(map(_is_bounded, matrices))):
                raise DivergenceError(
                    f"Training diverged in epoch {epoch + 1}. Lower learning_rate, which is {learning_rate:g}."
                )
            sums[epoch] += measured
            if done % schedule.rounds_per_epoch == 0 and sums[epoch, 1]:
                self._monitor.metric("loss", sums[epoch, 0] / sums[epoch, 1], epoch + 1)
            if is_due:
                state = {"key": self._key, "workers": self.workers, "rounds_done": done, "loss_sums": sums.tolist()}
                self._monitor.save_checkpoint((state, saved_arrays))
                saved = time.monotonic()
        seconds = max(time.monotonic() - started, 1e-9)
        words = self._tokens * (schedule.rounds - first) / schedule.rounds_per_epoch
        self._monitor.metric("words_per_second", words / seconds)
        self._monitor.metric("workers", self.workers)
        return (sums[:, 0] / np.maximum(sums[:, 1], 1)).tolist()


def _is_bounded(matrix: np.ndarray) -> bool:
    return bool(matrix.min(initial=0) > -_LARGEST_NUMBER and matrix.max(initial=0) < _LARGEST_NUMBER)

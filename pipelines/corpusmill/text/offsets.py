"""Where each word of a text stands, in characters."""

import itertools

import numpy as np
import regex

from corpusmill.base.ragged import Ragged
from corpusmill.text.settings import Words

_RUN = regex.compile(r"\w+")


def word_offsets(texts: list[str]) -> Ragged:
    """A row of (start, end) pairs for each text. A run in a script without spaces is split as `Words` splits it."""
    runs = [list(_RUN.finditer(text)) for text in texts]
    foreign = list({run[0] for found in runs for run in found if not run[0].isascii()})
    split = zip(foreign, Words(lowercase=False).tokenize(foreign), strict=True) if foreign else ()
    # Composing accents can change a run's length, and such a run stays whole.
    lengths = {run: list(map(len, words)) for run, words in split if "".join(words) == run}
    rows = [
        [
            span
            for run in found
            for span in itertools.pairwise(itertools.accumulate([run.start(), *lengths.get(run[0], [len(run[0])])]))
        ]
        for found in runs
    ]
    spans = np.array([span for row in rows for span in row], np.int64).reshape(-1, 2)
    return Ragged.from_lengths(spans, np.array(list(map(len, rows))))

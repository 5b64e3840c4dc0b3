"""The `Characters` tokenizer, and character n-grams."""

import unicodedata
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.jit import kernel
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans
from corpusmill.text.settings import Characters
from corpusmill.text.streams import Split

# Two or more of the characters that Python's \s matches.
_SPACES = r"[\t-\r\x1c- \x85\p{Z}]{2,}"


class CharacterStream(Split):
    def __init__(self, settings: Characters, ngrams: tuple[int, int] = (1, 1)) -> None:
        super().__init__(partial(character_ngrams, ngrams=ngrams))
        self._settings = settings

    def prepare(self, texts: pa.Array) -> pa.Array:
        is_foreign = pc.invert(pc.string_is_ascii(texts))
        foreign = [self._fold(text) for text in texts.filter(is_foreign).to_pylist()]
        if self._settings.lowercase:
            texts = pc.ascii_lower(texts)
        if foreign:
            texts = pc.replace_with_mask(texts, is_foreign, pa.array(foreign, texts.type))
        return pc.replace_substring_regex(texts, _SPACES, " ")

    def _fold(self, text: str) -> str:
        text = text.lower() if self._settings.lowercase else text
        return unicodedata.normalize("NFC", text) if self._settings.unicode else text


def character_ngrams(text: Ragged, ngrams: tuple[int, int]) -> Spans:
    """Each run of ngrams[0] to ngrams[1] code points, ordered by start and then by length."""
    room = int(text.offsets[-1] - text.offsets[0]) * (ngrams[1] - ngrams[0] + 1)
    starts, ends, offsets = np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(text.rows + 1, np.int64)
    _find_ngrams(text.values, text.offsets, *ngrams, starts, ends, offsets)
    return Spans(text.values, starts[: offsets[-1]], ends[: offsets[-1]], offsets)


@kernel
def _find_ngrams(
    data: np.ndarray,
    documents: np.ndarray,
    shortest: int,
    longest: int,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
) -> None:
    at = np.uint64(0)
    for document in range(len(documents) - 1):
        last = documents[document + 1]
        for start in range(documents[document], last):
            if data[np.uint64(start)] & 0xC0 == 0x80:
                continue
            end, size = start, 0
            while size < longest and end < last:
                end, size = end + 1, size + 1
                while end < last and data[np.uint64(end)] & 0xC0 == 0x80:
                    end += 1
                if size >= shortest:
                    starts[at], ends[at] = start, end
                    at += np.uint64(1)
        offsets[document + 1] = at

"""Splitting text into the pieces that BPE merges within.

For bytes this is GPT-2's regular expression, worked out on bit masks of 64 bytes each. A piece starts where the
class of character changes, except that a space joins the word after it.
"""

from functools import cache, partial

import numpy as np
import regex
from numba import int64, uint64

from corpusmill.base.jit import inline, kernel
from corpusmill.base.machine import bytes_between, count_ones, trailing_zeros
from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import Spans
from corpusmill.text.spans import ascii_letters, ascii_spaces, low_bits, unspaced_runs, write_positions
from corpusmill.text.streams import Split, Stream

PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "marks": r"'s|'t|'re|'ve|'m|'ll|'d| ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+",
}
# A longer run is cut, in training and encoding alike, so that time stays linear in the text.
LONGEST_PIECE = 4096
# The columns of `masks`. The first three, and _OTHER, are also the classes of characters.
_LETTER, _NUMBER, _SPACE, _OTHER, _DOCUMENT, _START = range(6)


def piece_stream(alphabet: str, split: str) -> Stream:
    return Split(_word_pieces if alphabet == "characters" else partial(byte_pieces, split=split))


@cache
def _classes(split: str) -> np.ndarray:
    """The class of each code point. Planes 4 to 13 are empty, and plane 14 has only marks."""
    classes = np.full(0x110000, _OTHER, np.uint8)
    letters = r"[\p{L}\p{M}]+" if split == "marks" else r"\p{L}+"
    for first, last in ((0, 0x40000), (0xE0000, 0xE0200)):
        characters = np.arange(first, last, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
        for kind, pattern in ((_LETTER, letters), (_NUMBER, r"\p{N}+"), (_SPACE, r"\p{White_Space}+")):
            for match in regex.finditer(pattern, characters):
                classes[first + match.start() : first + match.end()] = kind
    return classes


def byte_pieces(text: Ragged, split: str) -> Spans:
    data, documents = text.values[text.offsets[0] :], text.offsets - text.offsets[0]
    size = int(documents[-1])
    masks = np.zeros((size // 64 + 2, 6), np.uint64)
    starts, offsets = np.empty(size + 80, np.int64), np.empty_like(documents)
    _classify(data, size, _classes(split), masks)
    _find_starts(data, documents, masks, starts, offsets)
    return _cut_giants(Spans(data, starts[: offsets[-1]], starts[1 : offsets[-1] + 1], offsets))


def _word_pieces(text: Ragged) -> Spans:
    return _cut_giants(unspaced_runs(text))


def _cut_giants(spans: Spans) -> Spans:
    lengths = spans.ends - spans.starts
    if lengths.max(initial=0) <= LONGEST_PIECE:
        return spans
    rows, cuts = [], []
    for row in np.flatnonzero(lengths > LONGEST_PIECE):
        cut = spans.starts[row]
        while spans.ends[row] - cut > LONGEST_PIECE:
            cut += LONGEST_PIECE
            while spans.data[cut] & 0xC0 == 0x80:
                cut -= 1
            rows.append(row)
            cuts.append(cut)
    starts, ends = np.insert(spans.starts, np.add(rows, 1), cuts), np.insert(spans.ends, rows, cuts)
    return Spans(spans.data, starts, ends, spans.offsets + np.searchsorted(rows, spans.offsets))


@inline
def _bit(at: int) -> int:
    return uint64(1) << uint64(at & 63)


@kernel
def _classify(data: np.ndarray, size: int, classes: np.ndarray, masks: np.ndarray) -> None:
    """Set the bit of each byte in the mask of its character's class."""
    for at in range(0, size, 64):
        block = at >> 6
        masks[block, _LETTER] |= ascii_letters(data, at)
        masks[block, _NUMBER] |= bytes_between(data, at, 48, 57)
        masks[block, _SPACE] |= ascii_spaces(data, at)
        leaders = bytes_between(data, at, 0xC0, 0xFF) & low_bits(size - at)
        while leaders:
            shift = trailing_zeros(leaders)
            leaders &= leaders - uint64(1)
            first = int64(data[at + shift])
            length = 2 + (first >= 0xE0) + (first >= 0xF0)
            point = first & (0x7F >> length)
            for step in range(1, length):
                point = point << 6 | (data[at + shift + step] & 0x3F)
            kind, bits = classes[min(point, len(classes) - 1)], low_bits(length)
            masks[block, kind] |= bits << uint64(shift)
            masks[block + 1, kind] |= (bits >> uint64(1)) >> uint64(63 - shift)


@inline
def _before(masks: np.ndarray, block: int, column: int) -> int:
    """Bit i is that of byte i - 1."""
    return masks[block, column] << uint64(1) | (masks[block - 1, column] >> uint64(63) if block else uint64(0))


@inline
def _after(masks: np.ndarray, block: int, column: int) -> int:
    return masks[block, column] >> uint64(1) | masks[block + 1, column] << uint64(63)


@inline
def _contraction(data: np.ndarray, at: int, masks: np.ndarray) -> int:
    """The length of the 's, 't, 'm, 'd, 're, 've or 'll that starts here within one document, or 0."""
    first, second = data[at + 1], data[at + 2]
    if masks[(at + 1) >> 6, _DOCUMENT] & _bit(at + 1):
        return 0
    if first == 115 or first == 116 or first == 109 or first == 100:
        return 2
    is_long = ((first == 114 or first == 118) and second == 101) or (first == 108 and second == 108)
    return 3 if is_long and not masks[(at + 2) >> 6, _DOCUMENT] & _bit(at + 2) else 0


@kernel
def _find_starts(
    data: np.ndarray, documents: np.ndarray, masks: np.ndarray, starts: np.ndarray, offsets: np.ndarray
) -> None:
    """Write where each piece starts, then the end of the text; and each document's first piece."""
    size, follows_blank = documents[-1], uint64(0)
    for at in documents:
        masks[at >> 6, _DOCUMENT] |= _bit(at)
    for block in range(len(masks) - 1):
        at, spaces = block << 6, masks[block, _SPACE]
        blanks = bytes_between(data, at, 32, 32)
        changes = spaces ^ _before(masks, block, _SPACE)
        for kind in (_LETTER, _NUMBER):
            changes |= masks[block, kind] ^ _before(masks, block, kind)
        changes &= spaces | ~(blanks << uint64(1) | follows_blank)
        follows_blank = blanks >> uint64(63)
        # The last of several spaces parts from the others, if a word follows.
        last_spaces = spaces & ~_after(masks, block, _SPACE) & ~_after(masks, block, _DOCUMENT) & low_bits(size - at)
        wide = last_spaces & bytes_between(data, at, 0x80, 0xFF)
        masks[block, _START] = (changes | (last_spaces & ~wide) | masks[block, _DOCUMENT]) & low_bits(size + 1 - at)
        while wide:
            place = at + trailing_zeros(wide)
            wide &= wide - uint64(1)
            while data[place] & 0xC0 == 0x80:
                place -= 1
            masks[place >> 6, _START] |= _bit(place)
    count, document = 0, 0
    for block in range(len(masks) - 1):
        at = block << 6
        apostrophes = masks[block, _START] & bytes_between(data, at, 39, 39) & low_bits(size - at)
        while apostrophes:
            place = at + trailing_zeros(apostrophes)
            apostrophes &= apostrophes - uint64(1)
            length = _contraction(data, place, masks)
            if length:
                masks[(place + 1) >> 6, _START] &= ~_bit(place + 1)
                masks[(place + length) >> 6, _START] |= _bit(place + length)
        while document < len(documents) and documents[document] < at + 64:
            offsets[document] = count + count_ones(masks[block, _START] & low_bits(documents[document] - at))
            document += 1
        count = write_positions(masks[block, _START], at, starts, count)

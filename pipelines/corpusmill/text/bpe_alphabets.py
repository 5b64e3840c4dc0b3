"""The symbols that BPE starts from: bytes, spelled as GPT-2 spells them, or characters with an end-of-word mark."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.ragged import Ragged
from corpusmill.base.strings import padded_bytes

END_OF_WORD = "</w>"
_UNKNOWN = "\ufffd"

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Each byte's character, in the order of those characters. The bytes that would not print take U+0100 and up.
BYTE_SPELLING = {byte: chr(byte) for byte in _VISIBLE}
BYTE_SPELLING |= {byte: chr(256 + at) for at, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}
_BYTES_OF = {ord(character): byte for byte, character in BYTE_SPELLING.items()}


class Alphabet(Protocol):
    def __init__(self, ids: dict[str, int]) -> None:
        """`ids` holds the alphabet's tokens at least."""

    @staticmethod
    def tokens(pieces: pa.Array) -> list[str]:
        """The alphabet for these pieces."""

    def symbols(self, pieces: pa.Array) -> Ragged: ...

    @staticmethod
    def text(tokens: Iterable[str]) -> str: ...


class Bytes:
    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = np.array([ids[BYTE_SPELLING[byte]] for byte in range(256)], np.int32)

    @staticmethod
    def tokens(pieces: pa.Array) -> list[str]:
        return list(BYTE_SPELLING.values())

    def symbols(self, pieces: pa.Array) -> Ragged:
        data, offsets = padded_bytes(pieces)
        return Ragged(self._ids.take(data[: offsets[-1]]), offsets)

    @staticmethod
    def text(tokens: Iterable[str]) -> str:
        # Ids that a language model makes up may end in the middle of a character.
        return "".join(tokens).translate(_BYTES_OF).encode("latin-1").decode(errors="replace")


def _code_points(pieces: pa.Array) -> Ragged:
    data, offsets = padded_bytes(pieces)
    points = np.frombuffer(data[: offsets[-1]].tobytes().decode().encode("utf-32-le"), "<i4")
    return Ragged.from_lengths(points, pc.utf8_length(pieces).to_numpy())


class Characters:
    """Each character comes twice: inside a word and at its end. One that training never met becomes U+FFFD."""

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = np.empty((2, 0x110000), np.int32)
        for row, ending in zip(self._ids, ("", END_OF_WORD), strict=True):
            row[:] = ids[_UNKNOWN + ending]
            for character in (token for token in ids if len(token) == 1):
                row[ord(character)] = ids[character + ending]

    @staticmethod
    def tokens(pieces: pa.Array) -> list[str]:
        characters = sorted({_UNKNOWN, *map(chr, np.flatnonzero(np.bincount(_code_points(pieces).values)))})
        return [character + ending for character in characters for ending in ("", END_OF_WORD)]

    def symbols(self, pieces: pa.Array) -> Ragged:
        points, offsets = _code_points(pieces)
        symbols = self._ids[0, points]
        symbols[offsets[1:] - 1] = self._ids[1, points[offsets[1:] - 1]]
        return Ragged(symbols, offsets)

    @staticmethod
    def text(tokens: Iterable[str]) -> str:
        return "".join(t.removesuffix(END_OF_WORD) + " " * t.endswith(END_OF_WORD) for t in tokens).rstrip(" ")


ALPHABETS: dict[str, type[Alphabet]] = {"bytes": Bytes, "characters": Characters}

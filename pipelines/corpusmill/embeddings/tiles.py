"""A co-occurrence matrix cut into square tiles, whose rows and columns stay in cache while GloVe trains on them.

Words are dealt out to bands in turn, so bands weigh the same. Tile `diagonal * bands + b` has the rows of band b and
the columns of band `b + diagonal`. The tiles of one diagonal share no row and no column, so threads may train them
in any order with one result. A cell is one uint64: its scrambled place in the tile, over its logarithm as float32.
Sorting those shuffles a tile, in the same way however its cells arrived.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, uint32, uint64

from corpusmill.base.corpus import Pair
from corpusmill.base.errors import ModelError
from corpusmill.base.jit import inline, kernel
from corpusmill.base.ragged import Ragged, frozen

_BAND_BYTES = 750_000
_BANDS = (32, 256)


class Tiles(NamedTuple):
    numbers: np.ndarray
    cells: Ragged


class Tiling(NamedTuple):
    """With several workers, worker w owns the bands of rows b with b % workers == w."""

    words: int
    bands: int
    workers: int
    rounds: int
    salt: int

    @classmethod
    def plan(cls, words: int, row_bytes: int, workers: int, rounds: int, seed: int) -> "Tiling":
        bands = max(int(np.clip(words * row_bytes // _BAND_BYTES, *_BANDS)), -(-words // 2**16))
        return cls(words, -(-bands // workers) * workers, workers, rounds, seed * 0x9E3779B1 % 2**32)

    @property
    def band_rows(self) -> int:
        return -(-self.words // self.bands)

    @property
    def places(self) -> np.ndarray:
        """Each word's row in the matrices that train."""
        return np.arange(self.words) % self.bands * self.band_rows + np.arange(self.words) // self.bands

    @property
    def keys(self) -> int:
        return self.bands if self.workers == 1 else self.rounds * self.workers

    def tiles_of(self, key: int) -> np.ndarray:
        """For one worker a key is a diagonal. For several it is one worker's share of one round of each epoch."""
        numbers = np.arange(self.bands**2).reshape(self.bands, self.bands)
        if self.workers == 1:
            return numbers[key]
        return numbers[key // self.workers :: self.rounds, key % self.workers :: self.workers].ravel()


def cut(tiling: Tiling, _band: int, cells: pa.RecordBatch) -> Iterator[Pair]:
    """Some cells, as a piece for each key."""
    rows, columns, values = (frozen(column.to_numpy()) for column in cells.columns)
    if not len(cells):
        return
    if min(rows.min(), columns.min()) < 0 or max(rows.max(), columns.max()) >= tiling.words or not values.min() > 0:
        raise ModelError("The co-occurrence matrix is damaged: a cell lies outside it, or is not positive.")
    wanted = [tiling.tiles_of(key) for key in range(tiling.keys)]
    slots = np.argsort(np.concatenate(wanted)).reshape(tiling.bands, tiling.bands)
    packed, offsets = np.empty(len(cells), np.uint64), np.zeros(tiling.bands**2 + 2, np.int64)
    logarithms = np.log(values.astype(np.float32)).view(np.uint32)
    _pack(rows, columns, logarithms, slots, tiling.salt, packed, offsets)
    start = 0
    for key, numbers in enumerate(wanted):
        piece, start = Ragged(packed, offsets[:-1]).slice(start, start + len(numbers)), start + len(numbers)
        if len(piece.values):
            yield key, piece


def assemble(tiling: Tiling, key: int, pieces: Iterable[Ragged]) -> Tiles:
    numbers, joined = tiling.tiles_of(key), Ragged.concatenate(list(pieces))
    by_tile = joined.take(np.arange(joined.rows).reshape(-1, len(numbers)).T.ravel())
    cells = Ragged(by_tile.values, by_tile.offsets[:: joined.rows // len(numbers)].copy())
    for tile in range(cells.rows):
        cells.row(tile).sort()
    return Tiles(numbers, cells)


def together(groups: Sequence[Tiles]) -> Tiles:
    return Tiles(np.concatenate([tiles.numbers for tiles in groups]), Ragged.concatenate([t.cells for t in groups]))


@inline
def _scramble(place: int, salt: int) -> int:
    mixed = uint32(uint32(place ^ salt) * uint32(0x85EBCA6B))
    return uint32(uint32(mixed ^ (mixed >> uint32(16))) * uint32(0xC2B2AE35))


@inline
def place_in_tile(cell: int, salt: int) -> tuple[int, int]:
    """The reverse of `_scramble`, by the inverses of its multipliers: a row and a column."""
    mixed = uint32(uint32(cell >> uint64(32)) * uint32(0x7ED1B41D))
    place = int64(uint32(uint32(mixed ^ (mixed >> uint32(16))) * uint32(0xA5CB9243))) ^ salt
    return place >> 16, place & 0xFFFF


@kernel
def _pack(
    rows: np.ndarray,
    columns: np.ndarray,
    logarithms: np.ndarray,
    slots: np.ndarray,
    salt: int,
    packed: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """A counting sort: `slots[diagonal, band]` is where that tile comes in `offsets`."""
    bands = uint32(len(slots))
    for is_writing in range(2):
        for at in range(len(rows)):
            row, column = uint32(rows[at]), uint32(columns[at])
            band = int64(row % bands)
            # A negative diagonal counts from the end.
            slot = slots[int64(column % bands) - band, band]
            if is_writing:
                place = _scramble(int64(row // bands) << 16 | int64(column // bands), salt)
                packed[uint64(offsets[slot + 1])] = uint64(place) << uint64(32) | uint64(logarithms[at])
            offsets[slot + 2 - is_writing] += 1
        for slot in range(1, len(offsets) * (1 - is_writing)):
            offsets[slot] += offsets[slot - 1]

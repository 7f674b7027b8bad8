"""Summaries of a grid that cost what has changed, not what the grid costs: they are kept by tile."""

import math

import numpy as np

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.grids.grid import Box
from stream.inference.jit.compiled import kernel

TILE = 32
_SLACK = 1 + 1e-12


def tiles_of(box: Box, size: int, margin: int = 0) -> tuple[slice, slice]:
    return (
        slice(max(box.row - margin, 0) // size, (box.row_end + margin - 1) // size + 1),
        slice(max(box.column - margin, 0) // size, (box.column_end + margin - 1) // size + 1),
    )


@kernel
def _summarise(weights: Floats, stale: Bools, sums: Floats, highest: Floats) -> float:
    """Brings the stale tiles up to date, and returns the sum of all."""
    total = 0.0
    column_sums, column_highest = np.empty(TILE), np.empty(TILE)  # By column, so that the inner loop vectorises.
    for tile_row in range(stale.shape[0]):
        for tile_column in range(stale.shape[1]):
            if stale[tile_row, tile_column]:
                for column in range(TILE):
                    column_sums[column] = column_highest[column] = 0
                for row in range(tile_row * TILE, min(tile_row * TILE + TILE, len(weights))):
                    cells = weights[row, tile_column * TILE : (tile_column + 1) * TILE]
                    for column in range(len(cells)):
                        column_sums[column] += cells[column]
                        column_highest[column] = max(column_highest[column], cells[column])
                tile_sum = tile_highest = 0.0
                for column in range(TILE):
                    tile_sum, tile_highest = tile_sum + column_sums[column], max(tile_highest, column_highest[column])
                sums[tile_row, tile_column], highest[tile_row, tile_column] = tile_sum, tile_highest
                stale[tile_row, tile_column] = False
            total += sums[tile_row, tile_column]
    return total


class Tiles:
    """The sum and the highest weight of each tile."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        tiles = math.ceil(shape[0] / TILE), math.ceil(shape[1] / TILE)
        self.highest = np.zeros(tiles)
        self._stale = np.ones(tiles, np.bool_)
        self._sums = np.zeros(tiles)
        self._total: float | None = None

    def touch(self, box: Box) -> None:
        self._stale[tiles_of(box, TILE)] = True
        self._total = None

    def total(self, weights: Floats) -> float:
        if self._total is None:
            self._total = _summarise(weights, self._stale, self._sums, self.highest)
        return self._total

    def peak(self, weights: Floats) -> int:
        self.total(weights)
        row, column = (TILE * index for index in divmod(int(self.highest.argmax()), self.highest.shape[1]))
        tile = weights[row : row + TILE, column : column + TILE]
        down, right = divmod(int(tile.argmax()), tile.shape[1])
        return int((row + down) * weights.shape[1] + column + right)


def best_cells(values: Floats, count: int) -> Ints:
    """The flat positions of the highest positive values, best first. Of equals, the first wins."""
    flat = values.ravel()
    least = np.partition(flat, -count)[-count] if 0 < count < len(flat) else 0.0
    places = np.flatnonzero(flat >= least if least > 0 else flat > 0)
    return places[np.argsort(-flat[places], kind="stable")[:count]]


class Footprint:
    """A sensor's chances in the cells around it, made ready to be convolved with blocks of a grid of this shape."""

    def __init__(self, chances: Floats, shape: tuple[int, int]) -> None:
        self.radius = len(chances) // 2
        self.area = float(chances.sum())
        self.block = TILE * math.ceil(max(1.5 * self.radius, 1) / TILE)
        self.blocks = math.ceil(shape[0] / self.block), math.ceil(shape[1] / self.block)
        self._padded = [_smooth(min(self.block + self.radius, side) + self.radius) for side in shape]
        self._spectrum = np.fft.rfft2(_wrapped(chances, self._padded))

    def convolve(self, window: Floats) -> Floats:
        """Right for a block, given the cells within the radius of it."""
        values = np.fft.irfft2(np.fft.rfft2(window, self._padded) * self._spectrum, self._padded)
        return values[: window.shape[0], : window.shape[1]]


class BestLook:
    """Finds the cell from which a look finds most: the highest point of the grid convolved with a footprint.

    Each block of cells has an upper bound, and only a block that leads is worked out. A miss can only lower values,
    so what a block was last worth stays a bound. Values are compared in single precision, so that equal places tie.
    """

    def __init__(self, footprint: Footprint, terrain: Floats | None, barred: Bools | None = None) -> None:
        """No look can be made from a cell that is `barred`."""
        self.barred = barred
        self._footprint = footprint
        self._terrain = terrain
        self._bounds = np.full(footprint.blocks, np.inf)
        self._places = np.full(footprint.blocks, -1)

    def touch(self, box: Box, rose: bool) -> None:
        blocks = tiles_of(box, self._footprint.block, self._footprint.radius)
        self._places[blocks] = -1
        if rose:
            self._bounds[blocks] = np.inf

    def find(self, weights: Floats, highest: Floats) -> tuple[int, float]:
        """The best cell and its value, given the highest weight in each tile."""
        if np.isinf(self._bounds).any():
            self._bounds = np.where(np.isinf(self._bounds), self._ceilings(highest), self._bounds)
        while self._places.flat[block := int(self._bounds.argmax())] < 0:
            self._places.flat[block], self._bounds.flat[block] = self._work_out(weights, block)
        return int(self._places.flat[block]), float(self._bounds.flat[block])

    def _ceilings(self, highest: Floats) -> Floats:
        tiles, margin = self._footprint.block // TILE, math.ceil(self._footprint.radius / TILE)
        for blocks in self._bounds.shape:
            nearby = [highest[max(block * tiles - margin, 0) : (block + 1) * tiles + margin] for block in range(blocks)]
            highest = np.array([rows.max(axis=0) for rows in nearby]).T
        return _rounded(highest * self._footprint.area * _SLACK)

    def _work_out(self, weights: Floats, block: int) -> tuple[int, float]:
        size, radius = self._footprint.block, self._footprint.radius
        row, column = (size * index for index in divmod(block, self._bounds.shape[1]))
        above, before = min(row, radius), min(column, radius)
        window = slice(row - above, row + size + radius), slice(column - before, column + size + radius)
        seen = weights[window] if self._terrain is None else weights[window] * self._terrain[window]
        values = _rounded(self._footprint.convolve(seen)[above : above + size, before : before + size])
        if self.barred is not None:
            values[self.barred[row : row + size, column : column + size]] = -np.inf
        down, right = divmod(int(values.argmax()), values.shape[1])
        return (row + down) * weights.shape[1] + column + right, max(float(values[down, right]), 0.0)


def _rounded(values: Floats) -> Floats:
    """To 24 bits, at any magnitude."""
    return ((values.view(np.int64) + (1 << 28)) & ~((1 << 29) - 1)).view(np.float64)


def _smooth(size: int) -> int:
    """The next length that suits the FFT."""
    return min(odd << max(math.ceil(math.log2(size / odd)), 0) for odd in (1, 3, 5, 9, 15))


def _wrapped(footprint: Floats, shape: list[int]) -> Floats:
    """A centred footprint with its middle moved to the first cell. Where it overlaps itself, no cell is that far."""
    radius = len(footprint) // 2
    rows, columns = (np.arange(-min(radius, side // 2), min(radius, side // 2) + 1) for side in shape)
    wrapped = np.zeros(shape)
    wrapped[np.ix_(rows, columns)] = footprint[np.ix_(rows + radius, columns + radius)]
    return wrapped

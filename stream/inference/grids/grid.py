"""Square cells on a plane. Arrays are rows by columns, with row 0 at the lowest y."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream.inference.arrays import Floats, Ints


class Box(NamedTuple):
    """A block of cells, from the first row and column up to but not including the ends."""

    row: int
    row_end: int
    column: int
    column_end: int

    @property
    def cells(self) -> int:
        return max(self.row_end - self.row, 0) * max(self.column_end - self.column, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row_end), slice(self.column, self.column_end)

    def within(self, other: "Box") -> "Box":
        row, column = max(self.row, other.row), max(self.column, other.column)
        row_end, column_end = min(self.row_end, other.row_end), min(self.column_end, other.column_end)
        return Box(row, max(row, row_end), column, max(column, column_end))

    def inside(self, other: "Box") -> "Box":
        """The same cells, counted from the corner of a box that holds them."""
        return Box(
            self.row - other.row, self.row_end - other.row, self.column - other.column, self.column_end - other.column
        )


@dataclass(frozen=True)
class Grid:
    """Rows and columns of square cells."""

    x: float
    y: float
    """The centre of the first cell."""
    cell: float
    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def whole(self) -> Box:
        return Box(0, self.rows, 0, self.columns)

    @property
    def xs(self) -> Floats:
        return self.x + self.cell * np.arange(self.columns, dtype=np.float64)

    @property
    def ys(self) -> Floats:
        return self.y + self.cell * np.arange(self.rows, dtype=np.float64)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edges: west, south, east, north."""
        west, south = self.x - self.cell / 2, self.y - self.cell / 2
        return west, south, west + self.columns * self.cell, south + self.rows * self.cell

    def centre(self, index: int) -> tuple[float, float]:
        row, column = divmod(index, self.columns)
        return self.x + column * self.cell, self.y + row * self.cell

    def cells_at(self, x: Floats, y: Floats) -> Ints:
        """The flat position of each point's cell, or -1 beyond the grid."""
        rows, columns = np.floor((y - self.y) / self.cell + 0.5), np.floor((x - self.x) / self.cell + 0.5)
        on_grid = (rows >= 0) & (rows < self.rows) & (columns >= 0) & (columns < self.columns)
        return np.where(on_grid, rows * self.columns + columns, -1).astype(np.int64)

    def box(self, x0: float, y0: float, x1: float, y1: float, reach: float) -> Box:
        """The cells that come within `reach`, along each axis, of the rectangle between two points."""
        return Box(
            *_span((min(y0, y1) - reach - self.y) / self.cell, (max(y0, y1) + reach - self.y) / self.cell, self.rows),
            *_span(
                (min(x0, x1) - reach - self.x) / self.cell, (max(x0, x1) + reach - self.x) / self.cell, self.columns
            ),
        )

    def distances(self, box: Box, x: float, y: float) -> Floats:
        east = self.x - x + self.cell * np.arange(box.column, box.column_end)
        north = self.y - y + self.cell * np.arange(box.row, box.row_end)
        distances: Floats = np.sqrt(east**2 + north[:, None] ** 2)
        return distances


def _span(low: float, high: float, count: int) -> tuple[int, int]:
    # Not with min and max, which take three times as long, and this runs for every fix.
    first = 0 if low < 0 else int(low + 0.5) if low < count else count
    end = 0 if high < -1 else int(high + 1.5) if high < count - 1 else count
    return first, end

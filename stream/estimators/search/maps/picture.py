"""A map as a PNG, north up, that covers exactly the grid."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Bools, Floats
from stream.inference.planning.swaths import Raster, block_sums

_LEAST_SIDE, _MOST_SIDE = 512, 1024
_RAMP = np.array([(252, 251, 246), (253, 226, 160), (247, 158, 84), (214, 74, 62), (110, 22, 66)])
_ROUTE_COLOURS = [(8, 69, 148), (0, 122, 94), (20, 20, 20), (0, 150, 214), (106, 61, 154)]
_LAND_COLOURS = [(214, 219, 200), (84, 96, 70)]
_LAND, _SHORE = 254, 255
_SHADES = _LAND - len(_ROUTE_COLOURS)
_CONTRAST = 20
"""About a normal cloud's peak over the edge of its 95% region."""
_FAINT = 0.2
"""Land hides shades below this. Darker ones are what has stranded, and show through."""


def shading(probability: Floats, has_coast: bool = False) -> tuple[Floats, int]:
    """From 0 to 1 for each pixel, and how many cells wide a pixel is."""
    values = probability
    if (factor := -(-max(values.shape) // _MOST_SIDE)) > 1:
        values = block_sums(values, factor) / block_sums(np.ones(values.shape), factor)
    # A sharp peak must not wash out the rest, so the darkest shade is for all of the likeliest tenth.
    rising = np.sort(values, axis=None)
    held = np.cumsum(rising)
    top = max(rising[np.searchsorted(held, 0.9 * held[-1])], 1e-300)
    if has_coast:  # What strands is far denser than what floats, and would leave the sea blank.
        top = min(top, max(_CONTRAST * rising[np.searchsorted(held, 0.05 * held[-1])], 1e-300))
    return np.sqrt(np.clip(values, 0, top) / top), factor


def shade_colours(shades: Floats) -> NDArray[np.uint8]:
    channels = [np.interp(shades, np.linspace(0, 1, len(_RAMP)), channel) for channel in _RAMP.T]
    return np.stack(channels, axis=-1).astype(np.uint8)


def _land_on(land: bytes, raster: Raster) -> Bools:
    import shapely

    from stream.inference.planning.shares import shares_of

    return shares_of(shapely.from_wkb(land), raster) > 0.5


def map_png(snapshot: Snapshot, routes: Sequence[Floats] = ()) -> bytes:
    """Darker is likelier. Routes, in grid coordinates, go on a paler map."""
    values, factor = shading(snapshot.probability, bool(snapshot.land))
    shades = np.rint(values * (_SHADES // 2 if routes else _SHADES - 1)).astype(np.uint8)
    zoom = -(-_LEAST_SIDE // max(shades.shape))
    shades = shades.repeat(zoom, 0).repeat(zoom, 1)
    if snapshot.land:
        dry = _land_on(snapshot.land, Raster(snapshot.corner, snapshot.cell * factor / zoom, shades.shape))
        shades[dry & (values < _FAINT).repeat(zoom, 0).repeat(zoom, 1)] = _LAND
        shades[np.diff(dry, axis=0, prepend=dry[:1]) | np.diff(dry, axis=1, prepend=dry[:, :1])] = _SHORE
    image = Image.fromarray(shades[::-1])
    palette = np.vstack([shade_colours(np.linspace(0, 1, _SHADES)), _ROUTE_COLOURS, _LAND_COLOURS])
    image.putpalette(palette.astype(np.uint8).tobytes())

    pen = ImageDraw.Draw(image)
    for number, route in enumerate(routes):
        colour = _SHADES + number % len(_ROUTE_COLOURS)
        pixels = snapshot.grid.to_pixels(route) * zoom / factor
        line = [(x, image.height - y) for x, y in pixels.tolist()]
        pen.line(line, fill=colour, width=2, joint="curve")
        pen.circle(line[0], 4, fill=colour, outline=0)
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()

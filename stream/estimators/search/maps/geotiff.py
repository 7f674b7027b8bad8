"""Layers of a grid as a GeoTIFF, for a GIS."""

from collections.abc import Sequence

import numpy as np

from stream.errors import BeliefstreamError
from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Floats


def geotiff(snapshot: Snapshot, layers: Sequence[Floats]) -> bytes:
    """One band a layer, cell for cell, in the grid's own projection."""
    try:
        import rasterio
    except ImportError:
        raise BeliefstreamError("GeoTIFF needs the geotiff extra, or `pip install rasterio`") from None
    rows, columns = snapshot.grid.shape
    west, north = snapshot.grid.from_pixels(np.array([0, rows]))
    transform = rasterio.Affine(snapshot.cell, 0, west, 0, -snapshot.cell, north)
    size = {"width": columns, "height": rows, "count": len(layers), "dtype": "float32"}
    with rasterio.MemoryFile() as file:
        with file.open(driver="GTiff", crs=snapshot.crs, transform=transform, compress="deflate", **size) as raster:
            raster.write(np.stack(layers, dtype=np.float32)[:, ::-1])
        return bytes(file.read())

"""Reads a file of values onto a grid: a NumPy array with one value a cell, or a GeoTIFF in any projection."""

from pathlib import Path

import numpy as np

from stream.errors import ConfigError
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Floats

GEOTIFF = (".tif", ".tiff")


def _checked(values: Floats, path: Path) -> Floats:
    if np.isinf(values).any() or (values < 0).any():
        raise ConfigError(f"{path}: the values must be finite and not negative")
    return values


def _array(path: Path, geometry: Geometry) -> Floats:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise ConfigError(f"{path}: not an array of numbers saved by numpy.save ({error})") from None
    if values.dtype.kind not in "biuf":
        raise ConfigError(f"{path}: it holds {values.dtype} and not numbers")
    if values.shape != geometry.shape:
        raise ConfigError(f"{path}: its shape is {values.shape}, but the grid's rows and columns are {geometry.shape}")
    return _checked(np.array(values, np.float64, order="C"), path)


def _geotiff(path: Path, geometry: Geometry, resampling: str) -> tuple[Floats, float]:
    """The values on the grid, and the sum of all that the file holds."""
    try:
        import rasterio
        from rasterio.warp import Resampling, reproject
    except ImportError:
        raise ConfigError(f"{path}: reading a GeoTIFF needs the geotiff extra, or `pip install rasterio`") from None
    try:
        with rasterio.open(path, driver="GTiff") as source:
            values = _checked(source.read(1, masked=True).astype(np.float64).filled(np.nan), path)
            crs, transform = source.crs, source.transform
    except rasterio.errors.RasterioError as error:
        raise ConfigError(f"{path}: not a GeoTIFF that can be read ({error})") from None
    if geometry.crs and not crs:
        raise ConfigError(f"{path}: it does not say where on the Earth it lies")
    west, _, _, north = geometry.bounds
    plane = crs or "EPSG:3857"  # On a plane the file's coordinates are the grid's, so any one system serves for both.
    gridded = np.full(geometry.shape, np.nan)
    reproject(
        values,
        gridded,
        src_transform=transform,
        src_crs=plane,
        src_nodata=np.nan,
        dst_transform=rasterio.Affine(geometry.cell, 0, west, 0, -geometry.cell, north),
        dst_crs=geometry.crs or plane,
        dst_nodata=np.nan,
        resampling=Resampling[resampling],
    )
    if np.isnan(gridded).all():
        raise ConfigError(f"{path}: it does not overlap the grid")
    return np.ascontiguousarray(gridded[::-1]), float(np.nansum(values))


def raster_prior(path: Path, geometry: Geometry) -> Floats:
    if path.suffix.lower() in GEOTIFF:
        values, total = _geotiff(path, geometry, "sum")
    else:
        values, total = _array(path, geometry), 0.0
    values = np.nan_to_num(values)
    if not 0 < (total := max(total, values.sum())) < np.inf:
        raise ConfigError(f"{path}: the values must have a positive, finite sum")
    return values / total


def raster_terrain(path: Path, geometry: Geometry) -> Floats:
    values = _geotiff(path, geometry, "average")[0] if path.suffix.lower() in GEOTIFF else _array(path, geometry)
    values = np.nan_to_num(values, nan=1)
    if values.max() > 1 + 1e-9:
        raise ConfigError(f"{path}: terrain factors are from 0 to 1, but it holds {values.max():g}")
    return np.minimum(values, 1)

"""`map`: a search's belief as regions, a picture or a GeoTIFF."""

import argparse

from stream.cli.belief_options import add_belief_options, read_belief
from stream.cli.map_files import add_output_option, as_json, check_outputs, write_or_print
from stream.config.loading import load_config
from stream.estimators.search.maps.geojson import regions_geojson
from stream.estimators.search.maps.geotiff import geotiff
from stream.estimators.search.maps.picture import map_png


def _levels(text: str) -> list[float]:
    try:
        levels = [float(part.strip().removesuffix("%")) / 100 for part in text.split(",")]
    except ValueError:
        levels = []
    if not levels or not all(0.01 <= level <= 1 for level in levels):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of percentages from 1 to 100, such as 50,75,95")
    return levels


def configure(parser: argparse.ArgumentParser) -> None:
    add_output_option(parser, "regions as .geojson, or the map as .png or .tif")
    parser.add_argument("--levels", type=_levels, default="50,75,95", help="of the regions (default: %(default)s)")
    add_belief_options(parser)


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    check_outputs(args, [".geojson", ".png", ".tif"], [*args.files, *config.files])
    snapshot = read_belief(args, config)
    makers = {
        ".geojson": lambda: as_json(regions_geojson(snapshot, args.levels)),
        ".png": lambda: map_png(snapshot),
        ".tif": lambda: geotiff(snapshot, [snapshot.probability]),
    }
    write_or_print(args.output, makers)

"""`map`: a search's belief as regions, areas, a picture, a GeoTIFF or a briefing."""

import argparse

from stream.cli.belief_options import add_belief_options, read_belief
from stream.cli.map_files import add_output_option, check_outputs, title_of, write_or_print
from stream.config.loading import load_config
from stream.estimators.search.maps.exports import map_exports


def _levels(text: str) -> list[float]:
    try:
        levels = [float(part.strip().removesuffix("%")) / 100 for part in text.split(",")]
    except ValueError:
        levels = []
    if not levels or not all(0.01 <= level <= 1 for level in levels):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of percentages from 1 to 100, such as 50,75,95")
    return levels


def configure(parser: argparse.ArgumentParser) -> None:
    add_output_option(
        parser, "regions as .geojson or .kml, areas as .csv, the map as .png or .tif, a briefing as .html"
    )
    parser.add_argument("--areas", action="store_true", help="put the areas in a .geojson or .kml file, not regions")
    parser.add_argument("--levels", type=_levels, default="50,75,95", help="of the regions (default: %(default)s)")
    add_belief_options(parser)


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    check_outputs(args, [".geojson", ".kml", ".csv", ".png", ".tif", ".html"], [*args.files, *config.files])
    snapshot = read_belief(args, config)
    write_or_print(args.output, map_exports(snapshot, title_of(args), config.timezone, args.levels, args.areas))

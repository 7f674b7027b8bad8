// Between a grid's metres and the Earth, to second order around its centre: enough to draw by, never to report.

const RADIANS = Math.PI / 180;
const [EQUATORIAL_RADIUS, ECCENTRICITY_SQUARED] = [6378137, 0.00669437999];
const [TILE_PIXELS, DEEPEST_ZOOM, MOST_TILES] = [256, 19, 80];

function radii(lat) {
  const squeeze = 1 - ECCENTRICITY_SQUARED * Math.sin(lat * RADIANS) ** 2;
  const across = EQUATORIAL_RADIUS / Math.sqrt(squeeze);
  return { across, along: (across * (1 - ECCENTRICITY_SQUARED)) / squeeze };
}

export function toGrid(grid, { lat, lon }) {
  const { across, along } = radii((lat + grid.lat) / 2);
  const turn = (((((lon - grid.lon) % 360) + 540) % 360) - 180) * RADIANS;
  const x = across * Math.cos(lat * RADIANS) * turn;
  return { x, y: along * (lat - grid.lat) * RADIANS + (x * turn * Math.sin(lat * RADIANS)) / 2 };
}

/** The Web Mercator tiles that cover a view, as the chart library's images. */
export function tileImages(url, grid, { x, y, width, height, scale }) {
  const { across, along } = radii(grid.lat);
  const lat = Math.max(-85, Math.min(85, grid.lat + y / along / RADIANS));
  const parallel = 2 * Math.PI * across * Math.cos(lat * RADIANS);
  const zoom = Math.max(0, Math.min(DEEPEST_ZOOM, Math.round(Math.log2(parallel / (TILE_PIXELS * scale)))));
  const side = 2 ** zoom;
  const middleColumn = ((grid.lon + 180) / 360 + x / parallel) * side;
  const middleRow = ((1 - Math.asinh(Math.tan(lat * RADIANS)) / Math.PI) / 2) * side;
  const corner = (column, row) =>
    toGrid(grid, {
      lon: (360 * column) / side - 180,
      lat: Math.atan(Math.sinh(Math.PI * (1 - (2 * row) / side))) / RADIANS,
    });
  const around = (middle, pixels) => {
    const reach = (pixels * scale * side) / parallel / 2;
    const first = Math.floor(middle - reach - 0.1);
    return Array.from(
      { length: Math.min(MOST_TILES, Math.ceil(middle + reach + 0.1) - first) },
      (_, step) => first + step,
    );
  };
  const rows = around(middleRow, height).filter((row) => row >= 0 && row < side);
  const image = (column, row) => {
    const [west, east] = [corner(column, row + 0.5), corner(column + 1, row + 0.5)];
    const [north, south] = [corner(column + 0.5, row), corner(column + 0.5, row + 1)];
    const source = url
      .replace("{z}", zoom)
      .replace("{x}", ((column % side) + side) % side)
      .replace("{y}", row);
    const place = { x: west.x, y: north.y, sizex: east.x - west.x + scale, sizey: north.y - south.y + scale };
    return { source, ...place, xref: "x", yref: "y", sizing: "stretch", layer: "below" };
  };
  return rows.flatMap((row) => around(middleColumn, width).map((column) => image(column, row))).slice(0, MOST_TILES);
}

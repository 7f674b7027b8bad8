// The frame of a search map: where it looks, how it is panned and zoomed, and its scale.

import { h } from "./dom.js";
import { tileImages } from "./earth.js";
import { distance } from "./format.js";
import { heatTrace, layers } from "./layers.js";
import { axis, chart, plot } from "./plot.js";
import { refine } from "./route.js";
import { themed } from "./theme.js";

const FINEST_SIDE = 256;
const SCALE_PIXELS = 110;
const SETTLE_MS = 250;
// Each is a step right and up, as a share of the frame, and a factor on the scale.
const KEYS = {
  ArrowLeft: [-0.2, 0, 1], ArrowRight: [0.2, 0, 1], ArrowUp: [0, 0.2, 1], ArrowDown: [0, -0.2, 1],
  "+": [0, 0, 2 / 3], "=": [0, 0, 2 / 3], "-": [0, 0, 1.5], 0: null,
};

export function searchMap(view, preview) {
  const drawn = (element) => draw(element, view, preview);
  if (preview) return h("div.map", chart("Map of where it may be", drawn));
  const onkeydown = (event) => {
    if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(event.currentTarget, KEYS[event.key]);
  };
  const button = (label, text, key) => {
    const onclick = ({ target }) => move(target.closest(".map").firstChild, KEYS[key]);
    return h("button", { "aria-label": label, title: label, onclick }, text);
  };
  return h(
    "div.map",
    chart("Map of where it may be. Arrow keys pan, plus and minus zoom.", drawn, { role: "application", tabindex: 0, onkeydown }),
    h("div.zoom", button("Zoom in", "+", "+"), button("Zoom out", "−", "-"), button("Show the whole grid", "□", 0)),
    h("div.scale"),
    view.tiles?.attribution && view.detail.grid.crs ? h("div.credit", view.tiles.attribution) : null,
  );
}

function extent({ x, y, cell, rows, columns }) {
  return { x0: x - cell / 2, x1: x + (columns - 0.5) * cell, y0: y - cell / 2, y1: y + (rows - 0.5) * cell };
}

/** The middle and the grid units a pixel: as the user left them, or else so that all of the grid fits. */
function camera(element, grid) {
  const { x0, x1, y0, y1 } = extent(grid);
  const [width, height] = [element.clientWidth, element.clientHeight];
  const scale = 1.04 * Math.max((x1 - x0) / width, (y1 - y0) / height);
  return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, scale, ...element.looking, width, height };
}

const span = (middle, pixels, scale) => [middle - (pixels * scale) / 2, middle + (pixels * scale) / 2];

function move(element, step) {
  if (!element.grid) return;
  const { x, y, scale, width, height } = camera(element, element.grid);
  look(element, step && { x: x + step[0] * width * scale, y: y + step[1] * height * scale, scale: scale * step[2] });
}

/** A large grid comes summed into blocks, so the service is asked for the part in view, more finely. */
function look(element, looking) {
  element.looking = looking;
  element.busyUntil = 0;
  element.draw(element);
  const { x, y, scale, width, height } = camera(element, element.grid);
  const box = looking && [...span(x, width, scale), ...span(y, height, scale)].map((edge) => edge.toPrecision(7)).join();
  if (Math.max(element.grid.rows, element.grid.columns) <= FINEST_SIDE) return;
  clearTimeout(element.settling);
  element.settling = setTimeout(() => element.isConnected && refine({ box }), SETTLE_MS);
}

function listen(element) {
  // Drawing in the middle of a drag would throw the map back.
  element.on("plotly_relayouting", () => (element.busyUntil = performance.now() + 3000));
  element.on("plotly_relayout", () => {
    const [[left, right], [bottom, top]] = [element.layout.xaxis.range, element.layout.yaxis.range];
    look(element, { x: (left + right) / 2, y: (bottom + top) / 2, scale: (right - left) / element.clientWidth });
  });
}

function draw(element, view, preview) {
  const { grid } = view.detail;
  const first = !element.grid;
  element.grid = grid;
  if (first && view.box) {
    const [left, right, bottom, top] = view.box;
    element.looking = { x: (left + right) / 2, y: (bottom + top) / 2, scale: Math.abs(right - left) / element.clientWidth || 1 };
  }
  const seen = camera(element, grid);
  if (!preview) showScale(element.parentNode.querySelector(".scale"), seen.scale, Boolean(grid.crs));
  if (performance.now() < element.busyUntil) return;
  const tiles = grid.crs && !preview && view.tiles;
  const ruled = (range) =>
    axis({ range, fixedrange: false, visible: !preview && !grid.crs, showgrid: false, ticklabelposition: "inside", nticks: 8 });
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    xaxis: ruled(span(seen.x, seen.width, seen.scale)),
    yaxis: ruled(span(seen.y, seen.height, seen.scale)),
    dragmode: "pan",
    hovermode: "closest",
    shapes: [{ type: "rect", ...extent(grid), layer: "below", line: { color: themed("state-other"), width: preview ? 0 : 1 } }],
    images: tiles ? tileImages(tiles.url, grid, seen) : [],
  };
  const traces = [heatTrace(view.heat, tiles), ...layers(view, preview).map((layer) => ({ name: layer.name, ...layer.trace() }))];
  plot(element, traces, layout, { staticPlot: preview, scrollZoom: true, showAxisDragHandles: false });
  if (first && !preview) listen(element);
}

function showScale(element, scale, onEarth) {
  const most = SCALE_PIXELS * scale;
  const decade = 10 ** Math.floor(Math.log10(most));
  const length = decade * [5, 2, 1].find((step) => step * decade <= most);
  element.textContent = distance(length, onEarth) + (onEarth ? " · north is up" : " units");
  element.style.setProperty("--length", `${length / scale}px`);
}

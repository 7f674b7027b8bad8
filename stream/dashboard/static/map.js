// The frame of a search map: where it looks, how it is panned and zoomed, and its scale.

import { h } from "./dom.js";
import { tileImages } from "./earth.js";
import { distance } from "./format.js";
import { heatTrace, layers, regionLabels, truthOnGrid } from "./layers.js";
import { axis, chart, plot } from "./plot.js";
import { refine } from "./route.js";
import { themed } from "./theme.js";

const FINEST_SIDE = 256;
const SCALE_PIXELS = 110;
const MARGIN = 1.12;
const LARGEST_CELL_PIXELS = 20;
const SETTLE_MS = 250;
// Each is a step right and up, as a share of the frame, and a factor on the scale.
const KEYS = {
  ArrowLeft: [-0.2, 0, 1],
  ArrowRight: [0.2, 0, 1],
  ArrowUp: [0, 0.2, 1],
  ArrowDown: [0, -0.2, 1],
  "+": [0, 0, 2 / 3],
  "=": [0, 0, 2 / 3],
  "-": [0, 0, 1.5],
  0: null,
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
    chart("Map of where it may be. Arrow keys pan, plus and minus zoom.", drawn, {
      role: "application",
      tabindex: 0,
      onkeydown,
    }),
    h("div.zoom", button("Zoom in", "+", "+"), button("Zoom out", "−", "-"), button("Follow the belief", "◎", 0)),
    h("div.scale"),
    view.tiles?.attribution && view.detail.grid.crs ? h("div.credit", view.tiles.attribution) : null,
  );
}

function extent({ x, y, cell, rows, columns }) {
  return { x0: x - cell / 2, x1: x + (columns - 0.5) * cell, y0: y - cell / 2, y1: y + (rows - 0.5) * cell };
}

/** The middle, and the grid units a pixel, at which a box just fits. */
function fitting(element, [left, right, bottom, top]) {
  const scale = Math.max((right - left) / element.clientWidth, (top - bottom) / element.clientHeight);
  return { x: (left + right) / 2, y: (bottom + top) / 2, scale: scale > 0 ? scale : 1 };
}

/** Until the user takes over, the map follows the belief; in rare jumps, since a creeping map is hard to read. */
function follow(element, view) {
  const [left, right, bottom, top] = view.heat.focus;
  const { x, y } = truthOnGrid(view) ?? { x: left, y: top };
  const box = [Math.min(left, x), Math.max(right, x), Math.min(bottom, y), Math.max(top, y)];
  const [wanted, home] = [fitting(element, box), element.home];
  const inside = (values, middle, pixels) =>
    values.every((value) => Math.abs(value - middle) <= (pixels * home.scale) / 2);
  const holds =
    home && inside(box.slice(0, 2), home.x, element.clientWidth) && inside(box.slice(2), home.y, element.clientHeight);
  if (holds && wanted.scale > home.scale / 2) return;
  element.home = { ...wanted, scale: Math.max(MARGIN * wanted.scale, view.detail.grid.cell / LARGEST_CELL_PIXELS) };
}

const camera = (element) => ({
  ...(element.looking ?? element.home),
  width: element.clientWidth,
  height: element.clientHeight,
});

const span = (middle, pixels, scale) => [middle - (pixels * scale) / 2, middle + (pixels * scale) / 2];

function move(element, step) {
  if (!element.grid) return;
  const { x, y, scale, width, height } = camera(element);
  look(element, step && { x: x + step[0] * width * scale, y: y + step[1] * height * scale, scale: scale * step[2] });
}

/** A large grid comes summed into blocks, so the service is asked for the part in view, more finely. */
function look(element, looking) {
  element.looking = looking;
  element.busyUntil = 0;
  element.draw(element);
  const { x, y, scale, width, height } = camera(element);
  const box =
    looking && [...span(x, width, scale), ...span(y, height, scale)].map((edge) => edge.toPrecision(7)).join();
  if (Math.max(element.grid.rows, element.grid.columns) <= FINEST_SIDE) return;
  clearTimeout(element.settling);
  element.settling = setTimeout(() => element.isConnected && refine({ box }), SETTLE_MS);
}

function listen(element) {
  // Drawing in the middle of a drag would throw the map back.
  element.on("plotly_relayouting", () => (element.busyUntil = performance.now() + 3000));
  element.on("plotly_relayout", () => {
    look(element, fitting(element, [...element.layout.xaxis.range, ...element.layout.yaxis.range]));
  });
}

function draw(element, view, preview) {
  const { grid } = view.detail;
  const first = !element.grid;
  element.grid = grid;
  if (first && view.box) element.looking = fitting(element, view.box);
  follow(element, view);
  const seen = camera(element);
  if (!preview) showScale(element.parentNode.querySelector(".scale"), seen.scale, Boolean(grid.crs));
  if (performance.now() < element.busyUntil) return;
  const tiles = grid.crs && !preview && view.tiles;
  const numbered = !preview && !grid.crs;
  const ticks = numbered ? { showgrid: false, anchor: "free", position: 0, nticks: 8 } : { visible: false };
  const ruled = (range, side) => axis({ range, side, fixedrange: false, ...ticks });
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    xaxis: ruled(span(seen.x, seen.width, seen.scale), "top"),
    yaxis: ruled(span(seen.y, seen.height, seen.scale), "right"),
    dragmode: "pan",
    hovermode: "closest",
    shapes: [
      { type: "rect", ...extent(grid), layer: "below", line: { color: themed("state-other"), width: preview ? 0 : 1 } },
    ],
    annotations: regionLabels(view),
    images: tiles ? tileImages(tiles.url, grid, seen) : [],
  };
  const traces = [
    heatTrace(view.heat, tiles),
    ...layers(view, preview).map((layer) => ({ name: layer.name, ...layer.trace() })),
  ];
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

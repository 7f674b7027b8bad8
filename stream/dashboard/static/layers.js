// What is drawn on a search map, bottom to top, each with its entry in the key.

import { h } from "./dom.js";
import { toGrid } from "./earth.js";
import { exactPercent, percent, words } from "./format.js";
import { plain } from "./plot.js";
import { themed, translucent } from "./theme.js";

const GLYPHS = {
  line: "M1 6h20",
  circle: "M11 2a4 4 0 1 0 0 8a4 4 0 0 0 0-8z",
  square: "M7 2h8v8H7z",
  diamond: "M11 1l5 5-5 5-5-5z",
  x: "M7 2l8 8M15 2l-8 8",
  star: "M11 1l1.5 3.4 3.7.4-2.8 2.4.8 3.7L11 9l-3.2 1.9.8-3.7-2.8-2.4 3.7-.4z",
};

/** `paths` are `{points, label}`. */
function lines(name, paths, colour, width, dash) {
  const spread = (pick) => paths.flatMap((path) => [...path.points.map((point) => pick(point, path)), null]);
  const trace = () => ({
    x: spread((point) => point[0]),
    y: spread((point) => point[1]),
    text: spread((_, path) => plain(path.label, 80)),
    mode: "lines",
    line: { color: themed(colour), width, dash: dash?.map((length) => `${length}px`).join() },
    hoverinfo: "text",
  });
  return { name, colour, dash, glyph: "line", present: paths.length > 0, trace };
}

/** `places` are `{x, y, label}`. */
function markers(name, places, colour, glyph, size, open) {
  const trace = () => ({
    x: places.map((place) => place.x),
    y: places.map((place) => place.y),
    text: places.map((place) => plain(place.label, 80)),
    mode: "markers",
    marker: {
      symbol: glyph + (open ? "-open" : ""),
      size,
      color: themed(colour),
      line: { color: themed("surface"), width: 1.2 },
    },
    hoverinfo: "text",
  });
  return { name, colour, glyph, solid: !open, present: places.length > 0, trace };
}

export const truthOnGrid = ({ truth, detail }) => (truth?.lat == null ? truth : toGrid(detail.grid, truth));

/** Each region's level, at its northern tip. */
export function regionLabels({ heat }) {
  return heat.regions
    .filter(({ rings }) => rings.length)
    .map(({ level, rings }) => {
      const points = rings.flat();
      const y = points.reduce((highest, point) => Math.max(highest, point[1]), -Infinity);
      const tip = points.filter((point) => point[1] === y);
      const look = { showarrow: false, bgcolor: translucent("surface", 0.8), font: { size: 10.5 } };
      return { x: (tip[0][0] + tip[Math.min(1, tip.length - 1)][0]) / 2, y, text: percent(level), ...look };
    });
}

export function layers(view, preview) {
  const { detail, estimate, heat, truth } = view;
  const labelled = (items, label) => items.map((item) => ({ ...item, label: label(item) }));
  const runs = detail.tracks.flatMap((track) =>
    labelled(track.runs, (run) => `${track.searcher}: ${words(run.status)}`),
  );
  const contacts = labelled(
    detail.contacts,
    (contact) => `Contact ${contact.id} by ${contact.searcher}: ${contact.status}`,
  );
  const regions = heat.regions.flatMap(({ level, rings }) =>
    rings.map((points) => ({ points, label: `${percent(level)} region` })),
  );
  const hidden = truth ? [{ ...truthOnGrid(view), label: "Where it really is" }] : [];
  const suggested = labelled(
    estimate.suggested ?? [],
    (cell) => `Suggested: ${exactPercent(cell.value)} chance of a find`,
  );
  const thin = preview ? 0.6 : 1;
  return [
    lines("Regions", regions, "muted", 0.7),
    markers(
      "Looks",
      labelled(detail.looks, (look) => `Look ${look.id} by ${look.searcher}`),
      "track",
      "circle",
      6 * thin,
      true,
    ),
    lines(
      "Not swept",
      runs.filter((run) => run.status !== "swept"),
      "muted",
      1.5 * thin,
      [5, 4],
    ),
    lines(
      "Planned routes",
      labelled(view.routes, (route) => `Route for ${route.searcher}`),
      "route",
      1.5 * thin,
      [2, 3],
    ),
    lines(
      "Swept",
      runs.filter((run) => run.status === "swept"),
      "track",
      2 * thin,
    ),
    markers("Suggested cells", preview ? [] : suggested, "route", "square", 8, true),
    markers(
      "Best next look",
      estimate.next && !preview ? [{ ...estimate.next, label: "Best next look" }] : [],
      "route",
      "square",
      11,
    ),
    markers(
      "Dismissed contacts",
      contacts.filter((contact) => contact.status === "dismissed"),
      "muted",
      "x",
      9,
    ),
    markers(
      "Contacts",
      contacts.filter((contact) => contact.status !== "dismissed"),
      "state-4",
      "diamond",
      17 * thin,
    ),
    markers(
      "Searchers",
      labelled(detail.tracks, (track) => track.searcher),
      "track",
      "circle",
      preview ? 9 : 12,
    ),
    markers("Truth", hidden, "ink", "star", preview ? 13 : 17),
  ].filter((layer) => layer.present);
}

export function heatTrace({ x, y, cell, shape, shades }, overTiles) {
  const opacity = overTiles ? 0.7 : 1;
  const stops = [0.12, 0.34, 0.56, 0.78, 1].map((stop, position) => [stop, translucent(`heat-${position}`, opacity)]);
  return {
    type: "heatmap",
    z: { dtype: "u1", bdata: shades, shape: shape.join() },
    ...{ x0: x, dx: cell, y0: y, dy: cell, zmin: 0, zmax: 255 },
    colorscale: [[0, translucent("heat-0", 0)], ...stops],
    zsmooth: Math.max(...shape) > 64 && "fast",
    showscale: false,
    hoverinfo: "skip",
  };
}

export function mapKey(view) {
  const entry = ({ name, colour, glyph, dash, solid }) => {
    const path = h("path", { d: GLYPHS[glyph], "stroke-dasharray": dash?.join(" "), fill: solid && "var(--colour)" });
    return h(
      "li",
      h("svg", { viewBox: "0 0 22 12", style: `--colour: var(--${colour})`, "aria-hidden": "true" }, path),
      name,
    );
  };
  return h("ul.key", layers(view, false).reverse().map(entry));
}

// A search: where it may be, what has been covered, and where to look next.

import { h } from "./dom.js";
import { ago, count, distance, exactPercent, percent, position, words } from "./format.js";
import { mapKey } from "./layers.js";
import { searchMap } from "./map.js";
import { empty, figures, panel, tag } from "./parts.js";
import { axis, chart, localDate, plot } from "./plot.js";
import { themed, translucent } from "./theme.js";

const MOST_LISTED = 5;
const SUCCESS = "The chance that the looks so far would have found it.";

const isFound = ({ estimate, truth }) => estimate.found || truth?.found;

export function searchPreview(view) {
  const answer = h("p.answer", percent(view.estimate.success), h("small", " chance of a find so far"));
  const found = isFound(view) ? tag("Found") : view.truth && tag("★ Truth");
  return [h("div.row", answer, found), searchMap(view, true)];
}

export function searchPage(view) {
  const { estimate, detail, health } = view;
  const now = health.time;
  return [
    figures(
      ["Success", percent(estimate.success), isFound(view) && [" ", tag("Found")]],
      ["Outside the grid", percent(estimate.outside)],
      ["Likeliest place", estimate.peak ? position(estimate.peak) : "Beyond the map"],
      estimate.next && ["Best next look", position(estimate.next)],
      ["Readings", count(estimate.readings)],
    ),
    h(
      "div.columns",
      panel("Where it may be", null, searchMap(view, false), ramp(view), mapKey(view)),
      h(
        "div.stack",
        panel(
          "Success",
          SUCCESS,
          detail.success.length ? successChart(detail.success) : empty("Nobody has looked yet"),
        ),
        list("Searchers", detail.tracks, (track) => [
          track.searcher,
          words(track.status),
          `${track.sensor} · ${ago(track.time, now)}`,
        ]),
        list("Contacts", [...detail.contacts].reverse(), (contact) => [
          position(contact),
          contact.status,
          `${contact.searcher} · ${percent(contact.probability)} likely real when reported · ${ago(contact.time, now)}`,
        ]),
        list("Suggested cells", estimate.suggested ?? [], (cell) => [position(cell), exactPercent(cell.value)]),
        list("Fixes that earned nothing", Object.entries(estimate.skipped ?? {}), ([why, fixes]) => [
          words(why),
          count(fixes),
        ]),
      ),
    ),
  ];
}

/** `describe` gives an item's name, its value, and perhaps a line to go beneath. */
function list(title, items, describe) {
  const entry = ([name, value, more]) =>
    h("li", h("span", name), h("span.muted", value), more && h("span.muted.small", more));
  const note = items.length > MOST_LISTED ? `${MOST_LISTED} of ${count(items.length)}` : null;
  return items.length > 0 && panel(title, note, h("ul.bars", items.slice(0, MOST_LISTED).map(describe).map(entry)));
}

function ramp({ heat, detail }) {
  const side = distance(heat.cell, Boolean(detail.grid.crs));
  const ticks = [0, heat.highest / 4, heat.highest].map((share) => h("span", exactPercent(share)));
  return h("div.ramp", h("span", `Probability in a square of ${side} by ${side}`), h("i"), h("div.row", ticks));
}

function successChart(curve) {
  const draw = (element) => {
    const trace = {
      x: curve.map(([time]) => localDate(time, curve[0][0])),
      y: curve.map(([, success]) => success),
      mode: curve.length > 1 ? "lines" : "markers",
      line: { color: themed("accent"), width: 2 },
      fill: "tozeroy",
      fillcolor: translucent("accent", 0.13),
      hovertemplate: "%{y:.1%} at %{x|%H:%M:%S}<extra></extra>",
    };
    plot(element, [trace], {
      margin: { l: 40, r: 4, t: 6, b: 22 },
      hovermode: "x",
      xaxis: axis({
        type: "date",
        showgrid: false,
        nticks: 4,
        tickformat: curve.at(-1)[0] - curve[0][0] > 600 ? "%H:%M" : "%H:%M:%S",
      }),
      yaxis: axis({ range: [0, 1.02], tickvals: [0, 0.5, 1], tickformat: ".0%", ticklabelstandoff: 6 }),
    });
  };
  return chart("Success over time", draw, { style: "height: 150px" });
}

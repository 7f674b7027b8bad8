// Everything on a search's map as lists, each complete, with what an operator can do to an item.

import { h } from "../dom.js";
import {
  ago,
  between,
  distance,
  duration,
  moment,
  percent,
  plural,
  quantity,
  sentence,
  velocity,
  words,
} from "../format.js";
import { command, confirmThen } from "../operator.js";
import { button, empty, meter, note, Paged, panel, scrollingTable, tag } from "../parts.js";
import { Plot } from "../states/plot.js";
import { ui } from "../store.js";
import { themed } from "../theme.js";
import { keptOut, leadName, whyNothing } from "./layers.js";
import { placeOf, plainly } from "./places.js";

const LEAD_ORDER = ["open", "confirmed", "clue", "dismissed", "ruled_out"];
const LOSING_NOTHING = ["standing", "not_searching", "withdrawn"];
const CERTAIN = 0.999;
const WITHDRAWN = "The map becomes what it would be without it.";

const items = (rows, show, size = 8) => h(Paged, { rows, size, show: (page) => h("ul.items", page.map(show)) });
const paged = (columns, layer) =>
  scrollingTable(
    columns,
    layer.map((each) => each.properties),
    10,
  );

/** A button for operators, which asks first. */
const asking = (label, what, consequence, target, verb, body) =>
  ui.session &&
  button(label, () => confirmThen(`${label} ${what}?`, consequence, label, () => command(target, verb, body)), {
    class: "slight",
    "aria-label": `${label} ${what}`,
  });

export function leadsPanel({ layers, earth }, target, now) {
  const rank = (feature) => LEAD_ORDER.indexOf(feature.properties.status);
  function item(feature) {
    const { id, status, note: text, searcher, probability, time } = feature.properties;
    const kind = status === "clue" || status === "ruled_out" ? "clue" : "contact";
    const [what, body] = [`${kind} ${id}`, { [kind]: id }];
    const standing = LEAD_ORDER.indexOf(status) < LEAD_ORDER.indexOf("dismissed");
    const certain = status === "confirmed" || (status === "clue" && probability >= CERTAIN);
    const taken = kind === "clue" ? "It is taken as true." : "It is taken as the find, and the search ends.";
    return h(
      "li",
      { key: id, class: !standing && "muted" },
      h(
        "div.row",
        h("b", leadName(feature.properties), status === "open" && tag("check it", "warning")),
        h("span.muted.small", ago(time, now)),
      ),
      h("code", placeOf(feature, earth)),
      text && h("p", text),
      h(
        "div.row",
        note(searcher && `${searcher} · `, certain ? "confirmed" : `${percent(probability)} likely when reported`),
        h(
          "div.tools",
          !certain && asking("Confirm", what, taken, target, "confirm", body),
          standing && asking("Dismiss", what, WITHDRAWN, target, "dismiss", body),
        ),
      ),
    );
  }
  const leads = [...layers.leads].sort((a, b) => rank(a) - rank(b));
  return leads.length > 0 && panel("Contacts and clues", null, items(leads, item));
}

export function searchersPanel({ layers, earth }, target, now) {
  function item(feature) {
    const { searcher, sensor, time } = feature.properties;
    const own = layers.tracks
      .map((each) => each.properties)
      .filter((each) => each.searcher === searcher && each.sensor === sensor);
    const lengths = new Map();
    for (const part of own.filter((each) => !LOSING_NOTHING.includes(each.status))) {
      const why = part.status === "swept" ? "" : whyNothing(part);
      lengths.set(why, (lengths.get(why) ?? 0) + part.length);
    }
    const loaded = [...new Map(own.filter((each) => each.track).map((each) => [each.track.split("/")[0], each]))];
    const all = `all that ${searcher} reported`;
    return h(
      "li",
      { key: JSON.stringify([sensor, searcher]) },
      h("div.row", h("span", h("b", searcher), h("small", ` ${sensor}`)), h("span.muted.small", ago(time, now))),
      h(
        "div.row",
        h("code", placeOf(feature, earth)),
        asking("Withdraw", all, `${WITHDRAWN} This cannot be undone.`, target, "withdraw", { searcher, sensor }),
      ),
      own.length > 0 && note(`${distance(lengths.get("") ?? 0, earth)} swept`),
      [...lengths].map(
        ([why, length]) => why && h("p.small.warning", `${distance(length, earth)} earned nothing: ${why}.`),
      ),
      loaded.map(([track, { start, end }]) =>
        h(
          "div.row",
          note(`Uploaded: ${between(start, end)}`),
          asking(
            "Withdraw",
            `the uploaded track of ${searcher}`,
            `${WITHDRAWN} It can be uploaded again.`,
            target,
            "withdraw",
            { track },
          ),
        ),
      ),
    );
  }
  return panel(
    "Searchers",
    null,
    layers.searchers.length ? items(layers.searchers, item, 12) : empty("Nobody has reported yet"),
  );
}

export function areasPanel({ layers, earth, rest, areas_named: named }, target) {
  const columns = [
    ["Area", (row) => row.area],
    ["POA", (row) => percent(row.poa), ".number"],
    ["POD", (row) => percent(row.pod), ".number"],
    [h("span.unseen", "Searched"), (row) => meter(row.pod, themed("track")), ".bar.wide"],
    ["Size", (row) => `${quantity(row.size)}${earth ? " km²" : ""}`, ".number"],
    ui.session &&
      named && [
        h("span.unseen", "Act"),
        (row) =>
          asking("Remove", `area ${row.area}`, "Its debriefs still count.", target, "remove_area", { name: row.area }),
        ".number",
      ],
  ];
  const about = `POA is the chance that it is there, and POD how well it has been searched. The likeliest for their size come first. ${percent(rest)} is in none of them.`;
  return layers.areas.length > 0 && panel("Areas", about, paged(columns, layers.areas));
}

function routeTask({ pattern, at }, earth) {
  const from = at ? `, from ${moment(at)}` : "";
  if (!pattern) return `Route${from}`;
  const size = pattern.radius
    ? `radius ${distance(pattern.radius, earth)}`
    : `${distance(pattern.spacing, earth)} apart`;
  const course = `heading ${Math.round(pattern.heading)}°, first turn ${pattern.first_turn}`;
  return sentence(`${words(pattern.name)} at ${plainly(pattern.commence, earth)}, ${course}, ${size}${from}`);
}

export function planPanel({ layers, earth, plan }) {
  const columns = [
    ["Searcher", (row) => [row.searcher, h("small", ` ${row.sensor ?? ""}`)]],
    [
      "Task",
      (row) =>
        row.area
          ? `${row.area}, ${distance(row.spacing, earth)} apart, to a POD of ${percent(row.pod)}`
          : routeTask(row, earth),
    ],
    [
      "Length",
      (row) => [distance(row.length, earth), row.duration != null && h("small", ` ${duration(row.duration)}`)],
      ".number",
    ],
    ["Chance", (row) => percent(row.success), ".number"],
  ];
  const about = plan && `Made ${moment(plan.time)}, with a ${percent(plan.success)} chance of a find in all.`;
  return plan && panel("Plan", about, paged(columns, layers.routes));
}

export function debriefsPanel({ debriefs }, target) {
  const item = ({ id, area, pod, searcher, time }) =>
    h(
      "li.row",
      { key: id },
      h("span", h("b", area), ` POD ${percent(pod)}`, note(searcher && `${searcher} · `, moment(time))),
      asking("Withdraw", `the debrief of ${area}`, WITHDRAWN, target, "withdraw", { look: id }),
    );
  return debriefs.length > 0 && panel("Debriefs", null, items([...debriefs].reverse(), item));
}

export function barriersPanel({ layers }, target) {
  const item = ({ properties: { name, sensors } }) =>
    h(
      "li.row",
      { key: name },
      h("span", h("b", name), note(`Keeps out ${keptOut(sensors)}`)),
      asking("Remove", `barrier ${name}`, "New plans may cross it.", target, "remove_barrier", { name }),
    );
  return layers.barriers.length > 0 && panel("Barriers", null, items(layers.barriers, item));
}

export function driftPanel({ earth, forecasts }, { drift }) {
  if (!drift) return null;
  const bearing = (Math.atan2(drift.east, drift.north) * 180) / Math.PI;
  const lines = [
    `It drifts at ${velocity(Math.hypot(drift.east, drift.north), bearing, earth)}.`,
    drift.left_grid >= 0.001 && `${percent(drift.left_grid)} has left the configured grid.`,
    drift.stranded >= 0.001 && `${percent(drift.stranded)} has stranded.`,
    ...Object.entries(drift.scenarios ?? {}).map(([name, share]) => `Scenario ${name}: ${percent(share)}.`),
    ...forecasts
      .filter((each) => !each.retired && each.end)
      .map((each) => sentence(`the ${each.cause} forecast runs until ${moment(each.end)}`)),
  ];
  const beyond = Object.entries(drift.beyond_forecast ?? {}).map(([cause, share]) =>
    h("p.warning", `${percent(share)} has drifted beyond the ${cause} forecast.`),
  );
  return panel(
    "Drift",
    null,
    lines.map((line) => line && h("p", line)),
    beyond,
  );
}

export function successPanel({ success }) {
  const [from, to] = [success[0]?.[0], success.at(-1)?.[0]];
  const lane = {
    data: [0, 1].map((column) => success.map((point) => point[column])),
    series: [{ stroke: themed("accent"), width: 2, fill: `${themed("accent")}22`, points: { show: false } }],
    range: [0, Math.min(1, Math.ceil(10 * Math.max(0.01, ...success.map((point) => point[1]))) / 10)],
    label: (share) => `${Number((100 * share).toFixed(1))}%`,
  };
  const about = "The chance that the looks so far would have found it.";
  return to > from && panel("Success", about, h(Plot, { lane, from, to, height: 130, gutter: 40, timed: true }));
}

export function logPanel({ events, events_total: total }) {
  const item = (event) => h("li", h("p", event.text), note(moment(event.time)));
  const about = total > events.length && `The newest ${events.length} of ${plural(total, "command")}.`;
  return events.length > 0 && panel("Log", about, items([...events].reverse(), item, 6));
}

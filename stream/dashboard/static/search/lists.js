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
import { button, empty, meter, note, paged, panel, scrollingTable, tag } from "../parts.js";
import { Plot } from "../states/plot.js";
import { ui } from "../store.js";
import { themed } from "../theme.js";
import { keptOut, leadName, whyNothing } from "./layers.js";
import { placeOf, plainly } from "./places.js";

const LEAD_ORDER = ["open", "confirmed", "clue", "dismissed", "ruled_out"];
const LOSING_NOTHING = ["standing", "not_searching", "withdrawn"];
const CERTAIN = 0.999;
const WITHDRAWN = "The map becomes what it would be without it.";

/** @template Row @param {Row[]} rows @param {(row: Row) => Child} show */
const items = (rows, show, size = 8) => paged(rows, size, (page) => h("ul.items", page.map(show)));

/**
 * A button for operators, which asks first.
 * @param {string} label
 * @param {string} what
 * @param {string} consequence
 * @param {Api.Target} target
 * @param {string} verb
 * @param {object} body
 */
const asking = (label, what, consequence, target, verb, body) =>
  ui.session &&
  button(label, () => confirmThen(`${label} ${what}?`, consequence, label, () => command(target, verb, body)), {
    class: "slight",
    "aria-label": `${label} ${what}`,
  });

/** @param {Api.SearchMap} picture @param {Api.Target} target @param {Api.Seconds} now */
export function leadsPanel({ layers, earth }, target, now) {
  /** @param {Api.Features["leads"]} feature */
  const rank = (feature) => LEAD_ORDER.indexOf(feature.properties.status);
  /** @param {Api.Features["leads"]} feature */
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

/** @param {Api.SearchMap} picture @param {Api.Target} target @param {Api.Seconds} now */
export function searchersPanel({ layers, earth }, target, now) {
  /** @param {Api.Features["searchers"]} feature */
  function item(feature) {
    const { searcher, sensor, time } = feature.properties;
    const own = layers.tracks
      .map((each) => each.properties)
      .filter((each) => each.searcher === searcher && each.sensor === sensor);
    /** @type {Map<string, number>} */
    const lengths = new Map();
    for (const part of own.filter((each) => !LOSING_NOTHING.includes(each.status))) {
      const why = part.status === "swept" ? "" : whyNothing(part);
      lengths.set(why, (lengths.get(why) ?? 0) + part.length);
    }
    const loaded = [...new Map(own.flatMap((each) => (each.track ? [[each.track.split("/")[0], each]] : [])))];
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

/** @param {Api.SearchMap} picture @param {Api.Target} target */
export function areasPanel({ layers, earth, rest, areas_named: named }, target) {
  /** @type {(Column<Api.Area> | Nothing)[]} */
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
  return (
    layers.areas.length > 0 &&
    panel(
      "Areas",
      about,
      scrollingTable(
        columns,
        layers.areas.map((each) => each.properties),
        10,
      ),
    )
  );
}

/** @param {Api.RouteTask} task @param {boolean} earth */
function routeTask({ pattern, at }, earth) {
  const from = at ? `, from ${moment(at)}` : "";
  if (!pattern) return `Route${from}`;
  const size =
    pattern.radius != null ? `radius ${distance(pattern.radius, earth)}` : `${distance(pattern.spacing, earth)} apart`;
  const course = `heading ${Math.round(pattern.heading)}°, first turn ${pattern.first_turn}`;
  return sentence(`${words(pattern.name)} at ${plainly(pattern.commence, earth)}, ${course}, ${size}${from}`);
}

/** @param {Api.SearchMap} picture */
export function planPanel({ layers, earth, plan }) {
  /** @param {Api.Features["routes"]} feature */
  const item = ({ properties: task }) =>
    h(
      "li",
      h(
        "div.row",
        h("span", h("b", task.searcher), h("small", ` ${task.sensor ?? ""}`)),
        h("span", percent(task.success), h("small", " chance of a find")),
      ),
      h(
        "p",
        "area" in task
          ? `${task.area}, ${distance(task.spacing, earth)} apart, to a POD of ${percent(task.pod)}`
          : routeTask(task, earth),
      ),
      note(distance(task.length, earth), task.duration != null && ` · ${duration(task.duration)}`),
    );
  const about = plan && `Made ${moment(plan.time)}, with a ${percent(plan.success)} chance of a find in all.`;
  return plan && panel("Plan", about, items(layers.routes, item));
}

/** @param {Api.SearchMap} picture @param {Api.Target} target */
export function debriefsPanel({ debriefs }, target) {
  /** @param {Api.SearchMap["debriefs"][number]} debrief */
  const item = ({ id, area, pod, searcher, time }) =>
    h(
      "li.row",
      { key: id },
      h("span", h("b", area), ` POD ${percent(pod)}`, note(searcher && `${searcher} · `, moment(time))),
      asking("Withdraw", `the debrief of ${area}`, WITHDRAWN, target, "withdraw", { look: id }),
    );
  return debriefs.length > 0 && panel("Debriefs", null, items([...debriefs].reverse(), item));
}

/** @param {Api.SearchMap} picture @param {Api.Target} target */
export function barriersPanel({ layers }, target) {
  /** @param {Api.Features["barriers"]} feature */
  const item = ({ properties: { name, sensors } }) =>
    h(
      "li.row",
      { key: name },
      h("span", h("b", name), note(`Keeps out ${keptOut(sensors)}`)),
      asking("Remove", `barrier ${name}`, "New plans may cross it.", target, "remove_barrier", { name }),
    );
  return layers.barriers.length > 0 && panel("Barriers", null, items(layers.barriers, item));
}

/** @param {Api.SearchMap} picture @param {Api.SearchEstimate} estimate */
export function driftPanel({ earth, forecasts }, { drift }) {
  if (!drift) return null;
  const bearing = (Math.atan2(drift.east, drift.north) * 180) / Math.PI;
  const lines = [
    `It drifts at ${velocity(Math.hypot(drift.east, drift.north), bearing, earth)}.`,
    drift.left_grid >= 0.001 && `${percent(drift.left_grid)} has left the configured grid.`,
    drift.stranded != null && drift.stranded >= 0.001 && `${percent(drift.stranded)} has stranded.`,
    ...Object.entries(drift.scenarios ?? {}).map(([name, share]) => `Scenario ${name}: ${percent(share)}.`),
    ...forecasts.map(
      (each) => !each.retired && !!each.end && sentence(`the ${each.cause} forecast runs until ${moment(each.end)}`),
    ),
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

/** @param {Api.SearchMap} picture */
export function successPanel({ success }) {
  const [from, to] = [success[0]?.[0], success.at(-1)?.[0] ?? 0];
  /** @type {Plotted} */
  const plotted = {
    data: [0, 1].map((column) => success.map((point) => point[column])),
    series: [{ stroke: themed("accent"), width: 2, fill: `${themed("accent")}22`, points: { show: false } }],
    range: [0, Math.min(1, Math.ceil(10 * Math.max(0.01, ...success.map((point) => point[1]))) / 10)],
    label: (share) => `${Number((100 * share).toFixed(1))}%`,
  };
  const about = "The chance that the looks so far would have found it.";
  return to > from && panel("Success", about, h(Plot, { plotted, from, to, height: 130, gutter: 40, timed: true }));
}

/** @param {Api.SearchMap} picture */
export function logPanel({ events, events_total: total }) {
  /** @param {Api.SearchMap["events"][number]} event */
  const item = (event) => h("li", h("p", event.text), note(moment(event.time)));
  const about = total > events.length && `The newest ${events.length} of ${plural(total, "command")}.`;
  return events.length > 0 && panel("Log", about, items([...events].reverse(), item, 6));
}

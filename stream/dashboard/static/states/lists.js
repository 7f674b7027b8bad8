// The runs, cycles and alerts of the period on screen, the newest first. Each leads to its own stretch of the chart.

import { h } from "../dom.js";
import { count, duration, moment, seconds } from "../format.js";
import { empty, named, note, pagedTable, panel, tag } from "../parts.js";
import { refined } from "../route.js";

const ROWS = 10;

/** @param {Api.Seconds} start @param {Api.Seconds} end */
function stretchLink(start, end) {
  const margin = Math.max((end - start) / 10, 1);
  const href = refined({ last: null, from: (start - margin).toFixed(3), to: (end + margin).toFixed(3) });
  return h("a", { href, title: "Zoom to it" }, moment(start));
}

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows */
const paged = (columns, rows) => pagedTable(columns, rows.toReversed(), ROWS);

/** @param {number} listed @param {number} total */
const cutShort = (listed, total) =>
  total > listed && note(`These are the newest of ${count(total)}. Choose an earlier period for the others.`);

/** @param {Api.Chart} picture @param {string[]} states */
export function runsPanel(picture, states) {
  const { runs, labels, now } = picture;
  /** @param {Api.Run} run */
  const labelled = ([, start, end]) => labels.some((label) => label[1] < end && label[2] > start);
  /** @type {Column<Api.Run>[]} */
  const columns = [
    ["State", (run) => [named(states, run[0]), labelled(run) && tag("labelled")]],
    ["From", ([, start, end]) => stretchLink(start, end)],
    ["To", ([, , end]) => (end >= now - 0.001 ? "now" : moment(end)), ".wide"],
    ["Length", ([, start, end]) => duration(end - start), ".number"],
  ];
  return panel(
    "Runs",
    null,
    runs.length ? paged(columns, runs) : empty("None in this period"),
    cutShort(runs.length, picture.runs_total),
  );
}

/** @param {Api.CycleEvent} cycle */
const unobserved = (cycle) => !!cycle.unobserved && h("small.below", `no data for ${duration(cycle.unobserved)}`);

/** @param {Api.Chart} picture */
export function eventPanels({ events, events_total: total }) {
  const cycles = events.filter((each) => each.event === "finished");
  const alerts = events.filter((each) => each.event === "alert");
  /** @type {Column<Api.CycleEvent>[]} */
  const cycleColumns = [
    ["Started", (cycle) => stretchLink(seconds(cycle.start), seconds(cycle.end))],
    ["Finished", (cycle) => moment(cycle.end)],
    ["Length", (cycle) => [duration(cycle.duration), unobserved(cycle)], ".number"],
  ];
  /** @type {Column<Api.AlertEvent>[]} */
  const alertColumns = [
    ["Alert", (alert) => alert.name],
    ["Was", (alert) => (alert.active ? tag("raised", "alarm") : tag("cleared"))],
    ["At", (alert) => moment(alert.time)],
  ];
  const more = total > events.length && note(`From the newest ${count(events.length)} of ${count(total)} events.`);
  return [
    cycles.length > 0 && panel("Cycles", null, paged(cycleColumns, cycles), more),
    alerts.length > 0 && panel("Alerts", null, paged(alertColumns, alerts), more),
  ];
}

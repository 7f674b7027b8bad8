// The alerts that are open now.

import { h } from "../dom.js";
import { elapsed, moment, plural } from "../format.js";
import { empty, heading, noData, pager, table, tag } from "../parts.js";
import { entityLink, refine } from "../route.js";

/** @param {ScreenProps<Api.AlertsView>} props */
export function Alerts({ view }) {
  const none = empty("No alert is open", "The config says when an estimator raises one.");
  return [
    heading("Alerts", `${plural(view.total, "alert")} open, the newest first.`),
    h(
      "section.panel",
      { "aria-label": "Open alerts" },
      view.total ? alertTable(view.alerts, view.health.time) : none,
      pager(view.page, view.pages, (page) => refine({ page })),
    ),
  ];
}

/** @param {Api.Alert[]} alerts @param {Api.Seconds} now */
export function alertTable(alerts, now) {
  /** @type {Column<Api.Alert>[]} */
  const columns = [
    ["Entity", (row) => h("a", { href: entityLink(row.estimator, row.entity) }, row.entity)],
    ["Estimator", (row) => row.estimator, ".muted.wide"],
    ["Alert", (row) => [tag(row.name, "alarm"), row.stale && [" ", noData()]]],
    ["Raised", (row) => moment(row.since), ".muted.wide"],
    ["Open for", (row) => elapsed(row.since, now), ".number"],
  ];
  return table(columns, alerts, { keyOf: (row) => JSON.stringify([row.estimator, row.entity, row.name]) });
}

// Rejected messages, inputs that have gone quiet, and trouble with the broker or the store.

import { h } from "../dom.js";
import { ago, count, plural, words } from "../format.js";
import { healthFigures, incidents } from "../health.js";
import { empty, heading, INPUT_TROUBLES, note, pagedTable, panel, tag } from "../parts.js";
import { entityLink } from "../route.js";

const ROWS = 15;

/** @param {ScreenProps<Api.ProblemsView>} props */
export function Problems({ view }) {
  const troubles = incidents(view.health).map((text) => h("p.warning", text));
  return [
    heading("Problems", "What could not be read, and what has stopped speaking, since the service started."),
    healthFigures(view.health),
    troubles.length > 0 && panel("The service", null, troubles),
    h("div.stack.prose", rejections(view), quietInputs(view), cautions(view)),
  ];
}

/** @param {Api.ProblemsView} view */
function rejections({ rejected, rejected_unlisted: unlisted, health }) {
  /** @type {Column<Api.Rejection>[]} */
  const columns = [
    ["Message", (row) => [h("code", row.topic), h("br"), h("code.muted", row.payload || "(empty)")]],
    ["Reason", (row) => [row.reason, note(words(row.code), row.estimator && ` · ${row.estimator}`)]],
    ["Times", (row) => plural(row.count, "time"), ".number"],
    ["Last", (row) => ago(row.time, health.time), ".number.muted"],
  ];
  return panel(
    "Rejected messages",
    "A rejected reading changes no belief. This is the latest for each topic and cause.",
    rejected.length ? pagedTable(columns, rejected, ROWS) : empty("Nothing has been rejected"),
    unlisted > 0 &&
      note(`${plural(unlisted, "older rejection")}, on other topics or for other causes, are no longer listed.`),
  );
}

/** @param {Api.ProblemsView} view */
function quietInputs(view) {
  const { unheard, quiet, silent, health } = view;
  /** @param {Api.Source} row */
  const input = (row) => [`${row.estimator} · ${row.input}`, h("br"), h("code.muted", row.topic)];
  /** @param {Api.Silent} row */
  const listed = (row) =>
    INPUT_TROUBLES.map((status) => row[status].length > 0 && h("p", row[status].join(", "), tag(status, "warning")));
  /** @param {Api.Target} row */
  const entity = (row) => h("a", { href: entityLink(row.estimator, row.entity) }, `${row.estimator} / ${row.entity}`);
  const rows = [
    ...unheard.map((row) => [input(row), `${row.entity ? "Not heard from one entity" : "Never heard"}: ${row.hint}`]),
    ...quiet.map((row) => [input(row), `Last heard ${ago(row.last, health.time)}, much longer than usual`]),
    ...silent.map((row) => [entity(row), listed(row)]),
  ];
  const unlisted = view.unheard_total + view.quiet_total + view.silent_total - rows.length;
  /** @type {Column<Child[]>[]} */
  const columns = ["Where", "What"].map((header, place) => [header, (row) => row[place]]);
  return panel(
    "Quiet inputs",
    "Inputs that have never matched, whose value has run out, whose device is offline, or whose readings are all rejected.",
    rows.length ? pagedTable(columns, rows, ROWS) : empty("Every input is being heard"),
    unlisted > 0 && note(`${count(unlisted)} more are not listed.`),
  );
}

/** @param {Api.ProblemsView} view */
function cautions({ at_qos_0: unqueued, no_field: fieldless }) {
  const inputs = unqueued.map((row) => `${row.estimator} · ${row.input}`).join(", ");
  const lines = [
    ...Object.entries(fieldless).map(
      ([estimator, times]) =>
        `${estimator}: ${plural(times, "message")} held none of an input's fields, and changed nothing. That is usual
        for a device that sends only what changed. An entity's page counts them by input.`,
    ),
    inputs &&
      `These inputs come at QoS 0, so readings sent while the service is stopped are lost unseen: ${inputs}.
      Publish at QoS 1 if the device can, or have the broker queue them.`,
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    panel(
      "Worth knowing",
      null,
      lines.map((text) => h("p", text)),
    )
  );
}

// Rejected messages, inputs that have gone quiet, and trouble with the broker or the store.

import { h } from "./dom.js";
import { ago, count, words } from "./format.js";
import { healthFigures } from "./health.js";
import { empty, heading, panel, table, tag } from "./parts.js";
import { entityLink } from "./route.js";

export const problemsScreen = {
  source: "api/problems",
  title: () => "Problems",
  render(view) {
    return [
      heading(
        "Problems",
        h("p.muted", "What could not be read, and what has stopped speaking, since the service started."),
      ),
      healthFigures(view.health),
      h("div.stack.prose", quietInputs(view), rejections(view)),
    ];
  },
};

function rejections({ rejected, health }) {
  const columns = [
    ["Message", (row) => [h("code", row.topic), h("br"), h("code.muted", row.payload || "(empty)")]],
    ["Reason", (row) => [row.reason, h("p.muted.small", words(row.code), row.estimator && ` · ${row.estimator}`)]],
    ["Times", (row) => count(row.count), ".number.wide"],
    ["Last", (row) => ago(row.time, health.time), ".number.muted"],
  ];
  return panel(
    "Rejected messages",
    "A rejected reading changes no belief. This is the latest for each topic and cause.",
    rejected.length ? table(columns, rejected) : empty("Nothing has been rejected"),
  );
}

function quietInputs({ unheard, quiet, silent, silent_total: total, health }) {
  const input = (row) => [`${row.estimator} · ${row.input}`, h("br"), h("code.muted", row.topic)];
  const named = (status, inputs) => inputs.length > 0 && h("p", inputs.join(", "), tag(status, true));
  const rows = [
    ...unheard.map((row) => [input(row), `Never heard: ${row.hint}`]),
    ...quiet.map((row) => [input(row), `Last heard ${ago(row.last, health.time)}, much longer than usual`]),
    ...silent.map((row) => [
      h("a", { href: entityLink(row.estimator, row.entity) }, `${row.estimator} / ${row.entity}`),
      [named("offline", row.offline), named("quiet", row.quiet)],
    ]),
  ];
  return panel(
    "Quiet inputs",
    "Inputs that have never matched a message, whose value has run out, or whose device is offline.",
    rows.length
      ? table(
          [
            ["Where", (row) => row[0]],
            ["What", (row) => row[1]],
          ],
          rows,
        )
      : empty("Every input is being heard"),
    total > silent.length && h("p.muted.small", `And ${count(total - silent.length)} more entities.`),
  );
}

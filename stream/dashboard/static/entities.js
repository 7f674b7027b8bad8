// The searchable, paged list of entities. The service sorts and cuts it, so its length does not matter here.

import { h } from "./dom.js";
import { ago, count, percent, plural } from "./format.js";
import { empty, heading, meter, pager, table, tag } from "./parts.js";
import { entityLink, refine } from "./route.js";

const ORDERS = [
  ["changed", "Last changed"],
  ["uncertain", "Most uncertain"],
  ["name", "By name"],
];
const TYPING_MS = 150;
let typing;

export const entitiesScreen = {
  source: "api/estimates",
  title: (query) => query.estimator || "Entities",
  render: (view, query) => [
    heading(query.estimator || "Entities", h("p.muted", "Everything that a belief is kept about.")),
    entityList(view, query),
  ],
};

export function entityList(view, query) {
  const columns = [
    ["Entity", (row) => h("a", { href: entityLink(row.estimator, row.entity) }, row.entity)],
    ["Estimator", (row) => row.estimator, ".muted"],
    ["Estimate", summary, ".estimate"],
    [
      "Uncertainty",
      (row) => h("span", { title: percent(row.uncertainty) }, meter(row.uncertainty, "state-other")),
      ".wide",
    ],
    ["Readings", (row) => count(row.readings), ".number.wide"],
    ["Changed", (row) => ago(row.changed, view.health.time), ".number.muted.wide"],
  ];
  const held = h("span.held.muted.small.wide", "The rows hold still while you are on them.");
  const none = query.q
    ? empty("Nothing matches", `No entity has “${query.q}” in its name.`)
    : empty("No entities yet", "Each one appears with its first reading.");
  return h(
    "section.panel",
    { "aria-label": "Entities" },
    h("div.row", h("h2", plural(view.total, "entity", "entities")), held, filters(view, query)),
    view.total ? h("div.holds", { "data-query": JSON.stringify(query) }, table(columns, view.entities)) : none,
    pager(view.page, view.pages, (page) => refine({ page })),
  );
}

function summary(row) {
  if (row.state == null) return [percent(row.success), h("span.muted", " success")];
  return [
    row.state,
    h("span.muted", ` ${percent(row.probability)}`),
    row.decision === row.state && tag("decided"),
    row.offline && tag("offline", true),
    row.quiet && tag("quiet"),
  ];
}

function filters(view, query) {
  const choice = (key, label, options) =>
    h(
      "select",
      { "aria-label": label, onchange: (event) => refine({ [key]: event.target.value, page: null }) },
      options.map(([value, text]) => h("option", { value, selected: value === query[key] }, text)),
    );
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && refine({ q: target.value, page: null }), TYPING_MS);
  };
  return h(
    "div.filters",
    h("input", { type: "search", placeholder: "Search by name", "aria-label": "Search", value: query.q, oninput }),
    choice("estimator", "Estimator", [["", "All estimators"], ...view.estimators.map((name) => [name, name])]),
    choice("sort", "Order", ORDERS),
  );
}

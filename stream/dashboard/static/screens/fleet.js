// Every entity, with its timeline. The service filters, sorts and pages the list, so its length does not matter here.

import { h, useKept } from "../dom.js";
import { between, duration, entities } from "../format.js";
import { aboutOf, empty, heading, note, pager, select, table } from "../parts.js";
import { entityLink, link, refine, refined } from "../route.js";
import { Band } from "../states/band.js";
import { periodControls, periodOf, spanOf } from "../states/period.js";
import { TimeAxis } from "../states/plot.js";
import { change, ui } from "../store.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { counts, NO_FILTER } from "./counts.js";
import { answer, flags, stay, timeLeft } from "./standing.js";

const ORDERS = [
  ["", "By name"],
  ["state", "By state"],
  ["longest", "Longest in its state"],
  ["changed", "Latest change of state"],
  ["uncertain", "Most uncertain"],
  ["alerts", "Alerts first"],
  ["stale", "No data first"],
];
const STAYS = [60, 600, 3600, 8 * 3600, 86400].map((span) => [`${span}`, `For over ${duration(span)}`]);
const SIZES = [25, 50, 100, 250].map((size) => [size === 25 ? "" : `${size}`, `${size} a page`]);
const TYPING_MS = 150;
const LONGEST_ADDRESS = 6000;
const keyOf = (row) => JSON.stringify([row.estimator, row.entity]);
const release = () => ui.held && change({ held: null });

export function Fleet({ view, query, setup, current }) {
  const only = setup.estimators.length === 1 ? setup.estimators[0] : aboutOf(setup, query.estimator);
  const span = spanOf(view);
  // Rows that have all gone get no event to release them.
  useEffect(() => {
    if (!view.entities.length) release();
  }, [view]);
  const summary = only && view.counts[only.name];
  const filtered = Object.keys({ ...NO_FILTER, q: null, for: null }).some((key) => key !== "page" && query[key]);
  const none = filtered
    ? empty("Nothing matches", h("a", { href: link("entities", { estimator: query.estimator }) }, "Show all"))
    : empty("No entities yet", "Each one appears with its first reading.");
  return [
    heading(only?.name ?? "Entities", only?.description, span && periodControls(query, span, view.health.time)),
    h(
      "section.panel.fleet",
      { "aria-label": "Entities" },
      filters(query, setup),
      h(
        "div.row",
        h("h2", entities(view.total)),
        summary && counts(only.states, summary, (filter) => refined({ ...NO_FILTER, ...filter }), query),
      ),
      view.entities.length ? rows({ view, query, setup, current }, !only, span) : none,
      h(
        "div.row",
        note(
          span && between(span.from, span.to, true),
          ui.held && " · The rows keep their order while you are on them.",
        ),
        h(
          "div.tools",
          view.total > 25 && select("Rows", query.size, SIZES, (size) => refine({ size, page: null })),
          pager(view.page, view.pages, (page) => refine({ page })),
        ),
      ),
    ),
  ];
}

function rows({ view, query, setup, current }, mixed, span) {
  const now = view.health.time;
  const about = (row) => aboutOf(setup, row.estimator);
  const href = (row) => entityLink(row.estimator, row.entity, about(row).map ? {} : periodOf(query));
  const left = (row) => timeLeft(row, now) && h("small", ` ${timeLeft(row, now)?.brief}`);
  const band = (row) =>
    about(row).states.length > 0 &&
    h(
      "a",
      { href: href(row), tabindex: -1, "aria-hidden": "true" },
      h(Band, { timeline: row.timeline, states: about(row).states, ...span, height: 18 }),
    );
  const columns = [
    ["Entity", (row) => [h("a", { href: href(row) }, row.entity), mixed && h("small", ` ${row.estimator}`)], ".name"],
    ["State", (row) => [answer(about(row), row), flags(row)], ".said"],
    ["For", (row) => [stay(row, now), left(row)], ".stay"],
    span && [h(TimeAxis, span), band, ".timeline"],
  ];
  // Rows that keep changing places cannot be clicked or tabbed through. Their values stay live.
  const hold = () => {
    const held = `[${view.entities.map(keyOf)}]`;
    if (current && !ui.held && !ui.paused && encodeURIComponent(held).length < LONGEST_ADDRESS) change({ held });
  };
  const body = {
    onPointerMove: (event) => event.pointerType === "mouse" && hold(),
    onPointerLeave: release,
    onFocusIn: hold,
    onFocusOut: (event) => event.currentTarget.contains(event.relatedTarget) || release(),
  };
  return table(columns, view.entities, { keyOf, body });
}

function filters(query, setup) {
  const choose = (key) => (value) => refine({ [key]: value, page: null });
  const estimators = [["", "All estimators"], ...setup.estimators.map(({ name }) => name)];
  return h(
    "div.filters",
    h(NameSearch, { text: query.q ?? "", search: choose("q") }),
    setup.estimators.length > 1 &&
      select("Estimator", query.estimator, estimators, (estimator) => refine({ ...NO_FILTER, estimator })),
    select("Time in state", query.for, [["", "For any time"], ...STAYS], choose("for")),
    select("Order", query.sort === "name" ? "" : query.sort, ORDERS, choose("sort")),
  );
}

function NameSearch({ text, search }) {
  const [typed, setTyped] = useState(text);
  const box = useKept();
  useEffect(() => {
    if (box.current !== document.activeElement) setTyped(text);
  }, [text]);
  useEffect(() => {
    const timer = setTimeout(() => typed !== text && search(typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const onInput = (event) => setTyped(event.target.value);
  return h("input", {
    type: "search",
    placeholder: "Search by name",
    "aria-label": "Search",
    value: typed,
    onInput,
    ref: box,
  });
}

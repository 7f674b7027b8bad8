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
/** @param {Api.Target} row */
const keyOf = (row) => JSON.stringify([row.estimator, row.entity]);
const release = () => ui.held && change({ held: null });

/** @param {ScreenProps<Api.FleetView>} props */
export function Fleet({ view, query, setup, current }) {
  const only = setup.estimators.find(({ name }) => name === query.estimator || setup.estimators.length === 1);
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

/** @param {ScreenProps<Api.FleetView>} props @param {boolean} mixed @param {Span | null} span */
function rows({ view, query, setup, current }, mixed, span) {
  const now = view.health.time;
  /** @param {Api.Row} row */
  const about = (row) => aboutOf(setup, row.estimator);
  /** @param {Api.Row} row */
  const href = (row) => entityLink(row.estimator, row.entity, about(row).map ? {} : periodOf(query));
  /** @param {Api.Row} row */
  const left = (row) => timeLeft(row, now) && h("small", ` · ${timeLeft(row, now)?.brief}`);
  /** @param {Api.Row} row */
  const band = (row) =>
    span &&
    row.timeline &&
    about(row).states.length > 0 &&
    h(
      "a",
      { href: href(row), tabindex: -1, "aria-hidden": "true" },
      h(Band, { timeline: row.timeline, states: about(row).states, ...span, height: 18 }),
    );
  /** @type {(Column<Api.Row> | null)[]} */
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
  /** @type {Attributes} */
  const body = {
    onPointerMove: (event) => event.pointerType === "mouse" && hold(),
    onPointerLeave: release,
    onFocusIn: hold,
    onFocusOut: (event) => event.currentTarget.contains(event.relatedTarget) || release(),
  };
  return table(columns, view.entities, { keyOf, body });
}

/** @param {Query} query @param {Api.Setup} setup */
function filters(query, setup) {
  /** @type {(key: string) => (value: string) => void} */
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

/** @param {{text: string, search: (text: string) => void}} props */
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
  return h("input", {
    type: "search",
    placeholder: "Search by name",
    "aria-label": "Search",
    value: typed,
    onInput: (event) => setTyped(event.currentTarget.value),
    ref: box,
  });
}

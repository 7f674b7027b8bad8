// Small pieces that several screens share.

import { h } from "./dom.js";
import { count } from "./format.js";
import { NO_DATA, stateColour } from "./theme.js";
import { useState } from "./vendor/hooks.js";

/** @param {string} text */
export const tag = (text, tone = "") => h("span.tag", { class: tone }, text);
/** @param {...Child} text */
export const note = (...text) => h("p.muted.small", ...text);
/** @param {Child} label @param {() => unknown} onClick @param {Attributes} more */
export const button = (label, onClick, more = {}) => h("button", { type: "button", onClick, ...more }, label);
/**
 * A view comes with its setup, so any estimator that it names is there.
 * @param {Api.Setup} setup @param {string | undefined} estimator
 */
export const aboutOf = (setup, estimator) =>
  /** @type {Api.About} */ (setup.estimators.find((each) => each.name === estimator));

/** The ways in which an estimate lists an input that is in trouble. */
export const INPUT_TROUBLES = /** @type {const} */ (["offline", "quiet", "rejecting"]);

/** @param {Child} title @param {Child} [below] @param {...Child} tools */
export const heading = (title, below, ...tools) =>
  h("div.heading", h("div", h("h1", title), below && h("p.muted", below)), h("div.tools", tools));

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) =>
  h(
    "div.empty",
    h("strong", title),
    advice.map((line) => h("p", line)),
  );

/** @param {string[]} states @param {string} state */
export const swatch = (states, state) =>
  state === NO_DATA ? h("span.swatch.unknown") : h("span.swatch", { style: `--colour: ${stateColour(states, state)}` });

/** @param {string[]} states @param {string} state */
export const named = (states, state) => h("span.named", swatch(states, state), state);

/** @param {string} [was] */
export const noData = (was) => [named([], NO_DATA), was != null && h("small", ` was ${was}`)];

/** @param {string} title @param {Child} explanation @param {...Child} content */
export const panel = (title, explanation, ...content) =>
  h("section.panel", { "aria-label": title }, h("h2", title), explanation && note(explanation), ...content);

/** A strip of `[label, ...value]`. @param {...([string, ...Child[]] | Nothing)} entries */
export const figures = (...entries) =>
  h(
    "dl.figures",
    entries
      .filter((each) => !!each)
      .map(([label, ...value]) => h("div", { key: label }, h("dt", label), h("dd", value))),
  );

/** A bar from 0 to 1; or, centred, from -1 to 1. @param {number} share @param {string} colour */
export function meter(share, colour, centred = false) {
  const [left, width] = centred ? [50 + 50 * Math.min(share, 0), 50 * Math.abs(share)] : [0, 100 * share];
  const bar = h("i", { style: `left: ${left}%; width: ${width}%; --colour: ${colour}` });
  return h(centred ? "span.meter.centred" : "span.meter", { "aria-hidden": "true" }, bar);
}

/**
 * One bar, with a part for each state that is `shown`.
 * @param {string[]} states @param {string[]} shown @param {(state: string) => number} amountOf
 */
export function shares(states, shown, amountOf) {
  const total = shown.reduce((sum, state) => sum + amountOf(state), 0);
  const parts = shown.filter(amountOf).map((state) => {
    const style = `flex: ${(100 * amountOf(state)) / total}; --colour: ${stateColour(states, state)}`;
    return h(state === NO_DATA ? "i.unknown" : "i", { style });
  });
  return h("span.shares", { "aria-hidden": "true" }, parts);
}

/**
 * @template Row
 * @param {(Column<Row> | Nothing)[]} columns
 * @param {Row[]} rows
 * @param {{keyOf?: (row: Row, place: number) => string | number, body?: Attributes}} [options]
 */
export function table(columns, rows, { keyOf = (_row, place) => place, body = {} } = {}) {
  const shown = columns.filter((each) => !!each);
  const head = shown.map(([header, , classes = ""]) => h(`th${classes}`, { scope: "col" }, header));
  /** @param {Row} row */
  const cells = (row) => shown.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row)));
  const lines = rows.map((row, place) => h("tr", { key: keyOf(row, place) }, cells(row)));
  return h("table", h("thead", h("tr", head)), h("tbody", body, lines));
}

/** @param {number} page @param {number} pages @param {(page: number) => void} turn */
export function pager(page, pages, turn) {
  // A button that is disabled under the keyboard's focus would lose it.
  /** @param {string} label @param {number} next */
  const to = (label, next) =>
    button(label, () => next >= 1 && next <= pages && turn(next), { "aria-disabled": next < 1 || next > pages });
  const where = h("span.muted.small", `Page ${count(page)} of ${count(pages)}`);
  return pages > 1 && h("div.pager", to("Previous", page - 1), where, to("Next", page + 1));
}

/** @param {{total: number, size: number, show: (start: number, end: number) => Child}} props */
function Paged({ total, size, show }) {
  const [wanted, turn] = useState(1);
  const pages = Math.max(1, Math.ceil(total / size));
  const page = Math.min(wanted, pages);
  return [show((page - 1) * size, page * size), pager(page, pages, turn)];
}

/**
 * Shows `rows` a page at a time.
 * @template Row @param {Row[]} rows @param {number} size @param {(page: Row[]) => Child} show
 */
export const paged = (rows, size, show) =>
  h(Paged, { total: rows.length, size, show: (start, end) => show(rows.slice(start, end)) });

/** @template Row @param {(Column<Row> | Nothing)[]} columns @param {Row[]} rows @param {number} size */
export const pagedTable = (columns, rows, size) => paged(rows, size, (page) => table(columns, page));

/**
 * For a table that may be wider than the screen.
 * @template Row @param {(Column<Row> | Nothing)[]} columns @param {Row[]} rows @param {number} size
 */
export const scrollingTable = (columns, rows, size) =>
  paged(rows, size, (page) => h("div.scrolls", { tabindex: 0 }, table(columns, page)));

/** @param {Choice[]} choices */
export const options = (choices) =>
  choices
    .map((each) => (typeof each === "string" ? [each, each] : each))
    .map(([value, text]) => h("option", { value, key: value }, text));

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {Choice[]} choices
 * @param {(value: string) => void} choose
 */
export const select = (label, value, choices, choose) =>
  h(
    "select",
    { "aria-label": label, value: value ?? "", onChange: (e) => choose(e.currentTarget.value) },
    options(choices),
  );

/** @param {string} label @param {Child} control */
export const field = (label, control, hint = "") =>
  h("label.field", h("span", label), control, hint && h("small.muted", hint));

/**
 * A button that opens a list of links, buttons or a form beneath it.
 * @param {string} label @param {...Child} content
 */
export function menu(label, ...content) {
  /** @param {EventOn<Event>} event */
  const close = (event) => event.currentTarget.removeAttribute("open");
  /** @type {Attributes} */
  const attributes = {
    onKeyDown: (event) => event.key === "Escape" && close(event),
    onClick: (event) => event.target.matches(".menu-list > :is(a, button)") && close(event),
    onSubmit: close,
  };
  return h("details.menu", attributes, h("summary.button", label), h("div.menu-list", content));
}

addEventListener("pointerdown", ({ target }) => {
  for (const open of document.querySelectorAll(".menu[open]"))
    if (!(target instanceof Node && open.contains(target))) open.removeAttribute("open");
});

/** @param {string[]} topics */
export const waitingFor = (topics) => [
  "Listening on ",
  topics.slice(0, 4).map((topic, place) => [place ? ", " : "", h("code", topic)]),
];

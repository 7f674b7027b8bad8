// Small pieces that several screens share.

import { h } from "./dom.js";
import { count } from "./format.js";
import { NO_DATA, stateColour } from "./theme.js";
import { useState } from "./vendor/hooks.js";

export const tag = (text, tone = "") => h("span.tag", { class: tone }, text);
export const note = (...text) => h("p.muted.small", ...text);
export const button = (label, onClick, more = {}) => h("button", { type: "button", onClick, ...more }, label);
export const aboutOf = (setup, estimator) => setup.estimators.find((each) => each.name === estimator);

/** The ways in which an estimate lists an input that is in trouble. */
export const INPUT_TROUBLES = /** @type {const} */ (["offline", "quiet", "rejecting"]);

export const heading = (title, below, ...tools) =>
  h("div.heading", h("div", h("h1", title), below && h("p.muted", below)), h("div.tools", tools));

export const empty = (title, ...advice) =>
  h(
    "div.empty",
    h("strong", title),
    advice.map((line) => h("p", line)),
  );

export const swatch = (states, state) =>
  state === NO_DATA ? h("span.swatch.unknown") : h("span.swatch", { style: `--colour: ${stateColour(states, state)}` });

export const named = (states, state) => h("span.named", swatch(states, state), state);

export const noData = (was) => [named([], NO_DATA), was != null && h("small", ` was ${was}`)];

export const panel = (title, explanation, ...content) =>
  h("section.panel", { "aria-label": title }, h("h2", title), explanation && note(explanation), ...content);

/** A strip of `[label, ...value]`. */
export const figures = (...entries) =>
  h(
    "dl.figures",
    entries.filter(Boolean).map(([label, ...value]) => h("div", { key: label }, h("dt", label), h("dd", value))),
  );

/** A bar from 0 to 1; or, centred, from -1 to 1. */
export function meter(share, colour, centred = false) {
  const [left, width] = centred ? [50 + 50 * Math.min(share, 0), 50 * Math.abs(share)] : [0, 100 * share];
  const bar = h("i", { style: `left: ${left}%; width: ${width}%; --colour: ${colour}` });
  return h(centred ? "span.meter.centred" : "span.meter", { "aria-hidden": "true" }, bar);
}

/** One bar of `[state, amount]`. */
export function shares(states, amounts) {
  const part = ([state, amount]) =>
    h(state === NO_DATA ? "i.unknown" : "i", { style: `flex: ${amount}; --colour: ${stateColour(states, state)}` });
  const total = amounts.reduce((sum, [, amount]) => sum + amount, 0);
  const parts = amounts.filter(([, amount]) => amount > 0).map(([state, amount]) => [state, (100 * amount) / total]);
  return h("span.shares", { "aria-hidden": "true" }, parts.map(part));
}

/** Each column is `[header, cell(row), classes]`. */
export function table(columns, rows, { keyOf = (_row, place) => place, body = {} } = {}) {
  const shown = columns.filter(Boolean);
  const head = shown.map(([header, , classes = ""]) => h(`th${classes}`, { scope: "col" }, header));
  const cells = (row) => shown.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row)));
  const lines = rows.map((row, place) => h("tr", { key: keyOf(row, place) }, cells(row)));
  return h("table", h("thead", h("tr", head)), h("tbody", body, lines));
}

export function pager(page, pages, turn) {
  // A button that is disabled under the keyboard's focus would lose it.
  const to = (label, next) =>
    button(label, () => next >= 1 && next <= pages && turn(next), { "aria-disabled": next < 1 || next > pages });
  const where = h("span.muted.small", `Page ${count(page)} of ${count(pages)}`);
  return pages > 1 && h("div.pager", to("Previous", page - 1), where, to("Next", page + 1));
}

/** Shows `rows` a page at a time, through `show(rows)`. */
export function Paged({ rows, size, show }) {
  const [wanted, turn] = useState(1);
  const pages = Math.max(1, Math.ceil(rows.length / size));
  const page = Math.min(wanted, pages);
  return [show(rows.slice((page - 1) * size, page * size)), pager(page, pages, turn)];
}

export const pagedTable = (columns, rows, size) => h(Paged, { rows, size, show: (page) => table(columns, page) });

/** For a table that may be wider than the screen. */
export const scrollingTable = (columns, rows, size) =>
  h(Paged, { rows, size, show: (page) => h("div.scrolls", { tabindex: 0 }, table(columns, page)) });

/** Each option is `[value, text]`, or one string for both. */
export const options = (choices) =>
  choices
    .map((each) => (typeof each === "string" ? [each, each] : each))
    .map(([value, text]) => h("option", { value, key: value }, text));

export const select = (label, value, choices, choose) =>
  h("select", { "aria-label": label, value: value ?? "", onChange: (e) => choose(e.target.value) }, options(choices));

export const field = (label, control, hint = "") =>
  h("label.field", h("span", label), control, hint && h("small.muted", hint));

/** A button that opens a list of links, buttons or a form beneath it. */
export function menu(label, ...content) {
  const close = (event) => event.currentTarget.removeAttribute("open");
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

export const waitingFor = (topics) => [
  "Listening on ",
  topics.slice(0, 4).map((topic, place) => [place ? ", " : "", h("code", topic)]),
];

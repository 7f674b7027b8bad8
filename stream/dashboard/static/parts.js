// Small pieces that several screens share.

import { h } from "./dom.js";
import { count } from "./format.js";

export const heading = (title, ...below) => h("div.heading", h("h1", title), below);
export const empty = (title, ...advice) =>
  h(
    "div.empty",
    h("strong", title),
    advice.map((line) => h("p", line)),
  );
export const swatch = (colour) => h("span.swatch", { style: `--colour: var(--${colour})` });
export const tag = (text, warning) => h(warning ? "span.tag.warning" : "span.tag", text);

export function panel(title, explanation, ...content) {
  return h(
    "section.panel",
    { "aria-label": title },
    h("h2", title),
    explanation && h("p.muted.small", explanation),
    content,
  );
}

/** A strip of `[label, ...value]`. */
export function figures(...entries) {
  return h(
    "dl.figures",
    entries.filter(Boolean).map(([label, ...value]) => h("div", h("dt", label), h("dd", value))),
  );
}

/** A bar from 0 to 1; or, centred, from -1 to 1. */
export function meter(share, colour, centred) {
  const [left, width] = centred ? [50 + 50 * Math.min(share, 0), 50 * Math.abs(share)] : [0, 100 * share];
  const bar = h("i", { style: `left: ${left}%; width: ${width}%; --colour: var(--${colour})` });
  return h(centred ? "span.meter.centred" : "span.meter", { "aria-hidden": "true" }, bar);
}

/** Each column is `[header, cell(row), classes]`. */
export function table(columns, rows) {
  const head = columns.map(([header, , classes = ""]) => h(`th${classes}`, { scope: "col" }, header));
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row))),
    );
  return h("table", h("thead", h("tr", head)), h("tbody", rows.map(line)));
}

export function pager(page, pages, turn) {
  const button = (label, to) => h("button", { disabled: to < 1 || to > pages, onclick: () => turn(to) }, label);
  const where = h("span.muted.small", `Page ${count(page)} of ${count(pages)}`);
  return pages > 1 && h("div.pager", button("Previous", page - 1), where, button("Next", page + 1));
}

export function waitingFor(topics) {
  return ["Listening on ", topics.slice(0, 4).map((topic, position) => [position ? ", " : "", h("code", topic)])];
}
